# A small SRGAN on photographs that are fetched on first use, or on your own with --data.
model: srgan
width: 32
blocks: 4
discriminator_width: 16
sync_batch_norm: false  # Each tower normalizes its own part of the batch.
vgg19:
  layer: conv2_2  # Of VGG16, whose weights are fetched on first use (550 MB).

pretrain_steps: 3000
steps: 3500
steps_per_epoch: 500  # Between validations and grids.
batch_size: 8
towers: 2

data:
  holdout: 0.25

validation:
  enabled: true
  batch_size: 2
  limit: 16

generator:
  optimizer: adam
  learning_rate: 0.001
  beta1: 0.9
  decay:
    kind: piecewise
    rates: {2000: 0.0003, 2700: 0.0001, 3350: 0.00003}

discriminator:
  optimizer: adam
  learning_rate: 0.0001
  beta1: 0.9
  decay:
    kind: piecewise
    rates: {3350: 0.00003}

samples:
  count: 3

log:
  every: 100
