# A conditional GAN on Fashion-MNIST's ten classes.
model: conditional_gan
image_size: 28
channels: 1
classes: 10
width: 32
embedding_size: 8  # A longer one drowns the noise, and all pictures of a class come out alike.

steps: 5000
batch_size: 64
towers: 2

data:
  dataset: fashion-mnist

generator:
  learning_rate: 0.0002
  beta1: 0
  beta2: 0.99
  average_decay: 0.99

discriminator:
  learning_rate: 0.002
  beta1: 0
  beta2: 0.99

samples:
  count: 100
