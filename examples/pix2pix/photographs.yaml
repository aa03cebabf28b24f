# Restores photographs from dots in eight colours. They are fetched on first use, or --data takes
# your own.
model: pix2pix
pairs: dithered
width: 32
depth: 3
normalization: batch  # Instance norm would forget how bright each colour is.

photograph_size: 144
patch_size: 64
test_size: 128

pretrain_steps: 3500  # On the L1 loss alone.
steps: 4000
steps_per_epoch: 500  # Between validations and grids.
batch_size: 8
towers: 2

data:
  holdout: 0.25

validation:
  enabled: true
  batch_size: 2
  limit: 16

generator:
  optimizer: adam
  learning_rate: 0.002
  decay: {kind: polynomial, steps: 4000, end: 0.00001}

discriminator:
  optimizer: adam
  learning_rate: 0.0002
  decay: {kind: polynomial, steps: 4000, end: 0.00001}

samples:
  count: 3
