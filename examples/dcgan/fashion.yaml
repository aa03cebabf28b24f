# A DCGAN on Fashion-MNIST, which is fetched on first use. docs/command-line.md lists all keys.
model: dcgan
image_size: 28
channels: 1

steps: 1500
batch_size: 128
towers: 2

data:
  dataset: fashion-mnist

generator:
  optimizer: adam
  learning_rate: 0.0002
  beta1: 0.5

discriminator:
  optimizer: adam
  learning_rate: 0.0002
  beta1: 0.5
