# SRGAN at its published size and length. It needs many more photographs than the default twelve:
# --data FOLDER. VGG19's weights are fetched on first use.
model: srgan
design: published
width: 64
blocks: 16
discriminator_width: 64
sync_batch_norm: true  # Over all towers' 16 patches, as on one device.
vgg19:
  layer: conv5_4

photograph_size: 1024
patch_size: 96
test_size: 192

pretrain_steps: 1000000
steps: 1200000
steps_per_epoch: 2000
batch_size: 16
towers: 2

data:
  holdout: 0.05
  cache_mib: 4096  # Holds about 900 photographs.
  workers: 2

validation:
  enabled: true
  batch_size: 2
  limit: 64

generator:
  optimizer: adam
  learning_rate: 0.0001
  beta1: 0.9
  decay:
    kind: piecewise
    rates: {1100000: 0.00001}

discriminator:
  optimizer: adam
  learning_rate: 0.0001
  beta1: 0.9
  decay:
    kind: piecewise
    rates: {1100000: 0.00001}

checkpoint:
  every: 2000

samples:
  count: 4
