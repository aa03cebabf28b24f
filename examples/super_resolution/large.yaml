# 4x upscaling with the depth and width of EDSR's baseline (Lim et al., 2017). It needs many more
# photographs than the default twelve: --data FOLDER
model: super_resolution
scale: 4
width: 64
blocks: 16
window: 48

photograph_size: 1024
patch_size: 192
test_size: 384

steps: 300000
steps_per_epoch: 2000
batch_size: 16
towers: 2

trainer:
  aggregation: gradients

data:
  holdout: 0.05
  cache_mib: 4096  # Holds about 900 photographs.
  workers: 2

validation:
  enabled: true
  batch_size: 2
  limit: 64

optimization:
  optimizer: adam
  learning_rate: 0.0004
  beta2: 0.99
  decay: {kind: polynomial, warmup_steps: 2000, steps: 300000, end: 0.000001, power: 1.5}
  weight_decay: 0.000001
  rate_multipliers: {"^tail/": 0.2}

checkpoint:
  every: 2000
  best: {metric: test/psnr, goal: max}

samples:
  count: 4
