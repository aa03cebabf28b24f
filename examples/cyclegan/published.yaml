# The published networks for 128x128, on your own two folders: give the one around them with --data.
model: cyclegan
image_size: 128
width: 64
blocks: 6

steps: 100000
steps_per_epoch: 1000
batch_size: 2

data:
  flip: true

losses:
  g:
    decay: {kind: polynomial, flat_steps: 50000, steps: 100000}
  d_a:
    decay: {kind: polynomial, flat_steps: 50000, steps: 100000}

samples:
  count: 4
