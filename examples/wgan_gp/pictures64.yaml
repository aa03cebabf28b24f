# WGAN-GP at its published size and rates, on your own pictures. Name their folder with --data.
model: wgan_gp
image_size: 64
channels: 3
width: 64
noise_size: 128
gradient_penalty: 10

steps: 1_000_000  # 200,000 of the generator.
steps_per_epoch: 1000
batch_size: 64
towers: 2

trainer:
  schedule: alternating

data:
  flip: true
  cache_mib: 1024

generator:
  period: 5
  learning_rate: 0.0001
  beta1: 0
  beta2: 0.9

discriminator:
  learning_rate: 0.0001
  beta1: 0
  beta2: 0.9
