# A small StyleGAN2 on Fashion-MNIST, for two cores. On so many pictures it needs no augmentation.
model: stylegan2
image_size: 28
channels: 1
widths: [64, 32, 16]  # At 7, 14 and 28 pixels.
latent_size: 64
gamma: 0.1

steps: 12000
batch_size: 32
towers: 2

trainer:
  schedule: alternating

data:
  dataset: fashion-mnist

losses:
  g: {learning_rate: 0.005, beta1: 0, beta2: 0.99, average_decay: 0.998}
  d: {learning_rate: 0.005, beta1: 0, beta2: 0.99}

log:
  every: 250
