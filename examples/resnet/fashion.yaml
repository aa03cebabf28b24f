# A ResNet-18 of half the width, on Fashion-MNIST.
model: resnet
width: 32
image_size: 28
channels: 1
classes: 10

steps: 936  # Two epochs.
batch_size: 128
towers: 2

data:
  dataset: fashion-mnist

optimization:
  optimizer: adam
  learning_rate: 0.002
  decay: {kind: cosine, steps: 936, warmup_steps: 50}

validation:
  enabled: true
