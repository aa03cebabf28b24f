# An LSTM on the Jargon File, which is fetched on first use; --data takes any text file.
model: language_model
network: lstm
context: 64
width: 384
layers: 1

steps: 2000
steps_per_epoch: 500  # Between validations and previews.
batch_size: 32
towers: 2

data:
  dataset: jargon-file
  holdout: 0.05

optimization:
  optimizer: adamw
  learning_rate: 0.005
  beta2: 0.99
  clip_norm: 1
  decay: {kind: cosine, steps: 2000, warmup_steps: 100, end: 0.0001}

validation:
  enabled: true
  limit: 256

samples:
  count: 200  # Bytes.

log:
  every: 100
