# The first WGAN: no penalty, but the critic's weights are clipped after each of its steps.
model: wgan_gp
image_size: 28
channels: 1
width: 32
gradient_penalty: 0

steps: 4000
batch_size: 64
towers: 2

trainer:
  schedule: alternating

data:
  dataset: fashion-mnist

generator:
  period: 5
  optimizer: rmsprop
  learning_rate: 0.001

discriminator:
  optimizer: rmsprop
  learning_rate: 0.0005
  clip_weights: 0.01
