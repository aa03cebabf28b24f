# StyleGAN2-ADA as published for 256x256, on your own pictures. Name their folder with --data.
model: stylegan2
image_size: 256
channels: 3
widths: [512, 512, 512, 512, 256, 128, 64]
latent_size: 512
mapping_layers: 8
gamma: 1

steps: 390_625  # 25 million pictures.
steps_per_epoch: 1000
batch_size: 64
towers: 2

trainer:
  schedule: alternating

data:
  flip: true
  cache_mib: 1024

ada:
  enabled: true

# The paper's rate of 0.0025 and beta2 of 0.99, corrected for the lazy regularizers' steps.
losses:
  g: {learning_rate: 0.002, beta1: 0, beta2: 0.992, average_decay: 0.9978}
  d: {learning_rate: 0.00235, beta1: 0, beta2: 0.9906}
