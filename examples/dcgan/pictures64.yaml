# A DCGAN on your own pictures, cut to squares of 64x64. Name their folder with --data.
model: dcgan
image_size: 64
channels: 3

steps: 20000
steps_per_epoch: 250  # Between grids of samples, however many pictures there are.
batch_size: 64
towers: 2

data:
  flip: true
  cache_mib: 1024  # Holds 87,000 decoded pictures.

generator:
  optimizer: adam
  learning_rate: 0.0002
  beta1: 0.5

discriminator:
  optimizer: adam
  learning_rate: 0.0002
  beta1: 0.5

checkpoint:
  every: 250

log:
  every: 25
