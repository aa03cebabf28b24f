# Colours grey photographs, which are fetched on first use; --data takes your own.
model: pix2pix
pairs: grey
width: 32
depth: 5

steps: 1500
steps_per_epoch: 250  # Between validations and grids.
batch_size: 16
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
