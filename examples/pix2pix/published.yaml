# pix2pix at its published size, with one picture of 256x256 for each tower. For a data set whose
# files hold the target on the left and the input on the right:
#   --data FOLDER --set pairs=halves --set reverse=true
model: pix2pix
width: 64
depth: 8
normalization: instance  # What batch norm is for a single picture.

photograph_size: 286
patch_size: 256
test_size: 256

steps: 40000
steps_per_epoch: 1000
batch_size: 2
towers: 2

data:
  holdout: 0.05  # Unless the folder has its own parts, train and val.

validation:
  enabled: true
  limit: 32

generator:
  optimizer: adam
  learning_rate: 0.0002
  beta1: 0.5

discriminator:
  optimizer: adam
  learning_rate: 0.0002
  beta1: 0.5

checkpoint:
  every: 1000

samples:
  count: 4
