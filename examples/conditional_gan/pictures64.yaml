# The same at 64x64, on your own pictures in a folder for each class. Name the folder that holds
# those with --data, and their number with --set classes=N.
model: conditional_gan
image_size: 64
channels: 3
classes: 10
width: 64
embedding_size: 128

steps: 100_000
steps_per_epoch: 500
batch_size: 64
towers: 2

data:
  flip: true
  cache_mib: 1024

generator:
  learning_rate: 0.0001
  beta1: 0
  beta2: 0.9
  average_decay: 0.999

discriminator:
  learning_rate: 0.0004
  beta1: 0
  beta2: 0.9

samples:
  count: 100
