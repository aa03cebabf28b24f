# ResNet-18 in full. --data names a folder with train/<class>/ and val/<class>/, as ImageNet has.
# README.md says how to start from published weights.
model: resnet
width: 64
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
  optimizer: momentum
  learning_rate: 0.1
  decay:
    kind: piecewise
    rates: {150000: 0.01, 300000: 0.001}
  weight_decay: 0.0001

validation:
  enabled: true

checkpoint:
  every: 5000
