# A DCGAN on Fashion-MNIST, which is fetched on first use. docs/command-line.md lists all keys.
model: dcgan
image_size: 28
channels: 1
width: 32  # Many cheap steps do better than a few dear ones.

steps: 12000
batch_size: 64
towers: 2

data:
  dataset: fashion-mnist

# The discriminator wins easily here, so the generator learns four times as fast.
generator:
  optimizer: adam
  learning_rate: 0.002
  beta1: 0.5
  beta2: 0.99
  decay: {kind: polynomial, flat_steps: 6000, steps: 12000, end: 0.0001}
  average_decay: 0.999

discriminator:
  optimizer: adam
  learning_rate: 0.0005
  beta1: 0.5
  beta2: 0.99
  decay: {kind: polynomial, flat_steps: 6000, steps: 12000, end: 0.000025}

log:
  every: 250
