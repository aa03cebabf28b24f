# Restores photographs from dots in eight colours. They are fetched on first use, or --data takes
# your own.
model: pix2pix
pairs: dithered
width: 32
depth: 5
normalization: instance

# The network uses the borders as cues, so it is tested at the size that it trains on.
photograph_size: 144
patch_size: 128
test_size: 128

steps: 1500
steps_per_epoch: 250  # Between validations and grids.
batch_size: 4
towers: 2

data:
  holdout: 0.25

validation:
  enabled: true
  batch_size: 2
  limit: 16

generator:
  optimizer: adam
  learning_rate: 0.0005
  decay: {kind: polynomial, steps: 1500, end: 0.00001}

discriminator:
  optimizer: adam
  learning_rate: 0.0002
  decay: {kind: polynomial, steps: 1500, end: 0.00001}

samples:
  count: 3
