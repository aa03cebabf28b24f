# The published DCGAN's rates and batch, on Fashion-MNIST. Its step is the workload dcgan28.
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
