# A conditional GAN on Fashion-MNIST's ten classes.
model: conditional_gan
image_size: 28
channels: 1
classes: 10
width: 32

steps: 3000
batch_size: 64
towers: 2

data:
  dataset: fashion-mnist

generator:
  learning_rate: 0.0005
  beta1: 0
  beta2: 0.99
  average_decay: 0.99

discriminator:
  learning_rate: 0.001
  beta1: 0
  beta2: 0.99

samples:
  count: 100
