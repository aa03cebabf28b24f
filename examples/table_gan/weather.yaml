# Rows like those of Seattle's daily weather, which is fetched on first use; --data takes any CSV file.
model: table_gan
categories: []  # Columns of numbers that are really categories.

steps: 20000
steps_per_epoch: 5000  # Between files of samples.
batch_size: 256
towers: 2

data:
  dataset: seattle-weather
  holdout: 0.2

trainer:
  schedule: alternating

generator:
  learning_rate: 0.0005
  beta2: 0.9
  period: 2
  average_decay: 0.998
  decay: {kind: cosine, steps: 20000, end: 0.00005}

discriminator:
  learning_rate: 0.001
  beta2: 0.9
  decay: {kind: cosine, steps: 20000, end: 0.0001}

checkpoint:
  every: 5000

log:
  every: 1000
