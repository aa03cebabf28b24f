# A Transformer on the Jargon File, which is fetched on first use; --data takes any text file.
model: language_model
context: 128
width: 128
layers: 4
heads: 4

steps: 2500
steps_per_epoch: 500  # Between validations and previews.
batch_size: 16
towers: 2

data:
  dataset: jargon-file
  holdout: 0.05

optimization:
  optimizer: adamw
  learning_rate: 0.003
  beta2: 0.99
  clip_norm: 1
  decay: {kind: cosine, steps: 2500, warmup_steps: 100, end: 0.0001}

validation:
  enabled: true
  limit: 256

samples:
  count: 200  # Bytes.

log:
  every: 100
