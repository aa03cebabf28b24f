# 3x upscaling, on photographs that are fetched on first use, or on your own with --data.
model: super_resolution
scale: 3
width: 32
blocks: 6

steps: 3000
steps_per_epoch: 500  # Between validations and grids.
batch_size: 16
towers: 2

trainer:
  aggregation: gradients

data:
  holdout: 0.25

validation:
  enabled: true
  batch_size: 2
  limit: 16

optimization:
  optimizer: adam
  learning_rate: 0.002
  beta2: 0.99
  decay: {kind: polynomial, warmup_steps: 100, steps: 3000, end: 0.00001, power: 1.5}
  weight_decay: 0.000001
  rate_multipliers: {"^tail/": 0.2}  # Its steps go straight into the picture.

samples:
  count: 3

log:
  every: 100
