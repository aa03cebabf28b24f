# WGAN-GP on Fashion-MNIST. A step is one of the critic; the generator follows in every fifth.
model: wgan_gp
image_size: 28
channels: 1
width: 32
gradient_penalty: 10

steps: 4000
batch_size: 64
towers: 2

trainer:
  schedule: alternating

data:
  dataset: fashion-mnist

generator:
  period: 5
  learning_rate: 0.001
  beta1: 0.5
  beta2: 0.9

discriminator:
  learning_rate: 0.001
  beta1: 0.5
  beta2: 0.9
