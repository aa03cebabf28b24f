# The two networks take turns, each on a fresh batch: the generator in every step, and the
# discriminator in every second. Both losses are also measured on the test set.
model: dcgan
image_size: 28
channels: 1
width: 32

steps: 2000
steps_per_epoch: 250
batch_size: 64  # In all, however many towers share it.
towers: 2

trainer:
  schedule: alternating

data:
  dataset: fashion-mnist

generator:
  period: 1
  learning_rate: 0.0005

discriminator:
  period: 2
  learning_rate: 0.001

validation:
  enabled: true
  limit: 2000

checkpoint:
  every: 250
