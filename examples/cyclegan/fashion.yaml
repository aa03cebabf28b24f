# Turns Fashion-MNIST's sneakers into ankle boots, and back.
model: cyclegan
labels: [7, 9]
image_size: 28
channels: 1
width: 16
blocks: 3
discriminator_halvings: 2
cycle_weight: 5
identity_weight: 0

steps: 3000
steps_per_epoch: 500  # Between validations and grids.
batch_size: 8
towers: 2

data:
  dataset: fashion-mnist

validation:
  enabled: true
  batch_size: 64
  limit: 256

losses:
  g:
    learning_rate: 0.0005
    decay: {kind: polynomial, flat_steps: 1500, steps: 3000, end: 0.00001}
  d_a:
    learning_rate: 0.0005
    decay: {kind: polynomial, flat_steps: 1500, steps: 3000, end: 0.00001}

samples:
  count: 16
