# DoReFa's AlexNet. --data names a folder with train/<class>/ and val/<class>/, as ImageNet has.
model: dorefa
network: alexnet
bits: 1,2,6  # Of weights, activations and gradients.
image_size: 224
crop_margin: 32  # Cut from 256x256.
channels: 3
classes: 1000

steps: 450_000  # 90 epochs of ImageNet.
batch_size: 256
towers: 2

trainer:
  aggregation: gradients

data:
  flip: true
  workers: 8

optimization:
  optimizer: adam
  learning_rate: 0.0002
  epsilon: 0.00001
  decay:
    kind: piecewise
    rates: {300000: 0.00004, 375000: 0.000008}
  weight_decay: 0.000005
  weight_decay_pattern: ^(fc.|last)/W$

validation:
  enabled: true

checkpoint:
  every: 5000

log:
  histograms: false
