# The configuration in force. `belfry train config.yaml --resume` goes on with this run.
version: 1
model: classifier
create_twice: false
steps: 7
steps_per_epoch: 0
batch_size: 4
seed: 3
devices: []
towers: 2
dtype: f32
gpu:
  tf32: false
  deterministic: true
  graphs: true
  devices_per_card: 1
  timeout_seconds: 300
mpi:
  reduction: auto
  wire: f32
  timeout_seconds: 600
trainer:
  replication: shared
  aggregation: costs
  schedule: simultaneous
  threads_per_device: 0
data:
  path: /example/pictures
  dataset: none
  fit: crop
  holdout: 0.25
  cache_mib: 0
  flip: true
  workers: 1
validation:
  enabled: true
  every: 0
  batch_size: 4
  limit: 0
optimization:
  optimizer: adam
  learning_rate: 0.01
  decay:
    kind: none
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-08
  period: 1
  accumulate: 2
  weight_decay: 0
  weight_decay_pattern: "/W$"
  clip_value: 0
  clip_norm: 0
  clip_weights: 0
  clip_weights_pattern: ""
  rate_multipliers: {}
  average_decay: 0.9
  plateau:
    metric: test/cost
    goal: min
    min_change: 10
    patience: 1
    factor: 0.5
    min_rate: 0
fine_tune:
  path: ""
  scope: ""
  exclude: ""
checkpoint:
  every: 5
  keep: 3
  best:
    metric: test/cost
    goal: min
    min_change: 0
early_stopping:
  metric: ""
  goal: min
  min_change: 0
  patience: 5
samples:
  count: 64
  every: 0
  averaged_weights: true
log:
  every: 1
  average_decay: 0.95
  histograms: false
