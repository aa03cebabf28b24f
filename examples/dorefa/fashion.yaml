# A small DoReFa-Net on Fashion-MNIST. --set bits=32,32,32 trains it in float.
model: dorefa
network: small
bits: 1,2,4  # Of weights, activations and gradients.
image_size: 28
channels: 1
classes: 10

steps: 1872  # Four epochs.
batch_size: 128
towers: 2

data:
  dataset: fashion-mnist

optimization:
  optimizer: adam
  learning_rate: 0.003
  decay: {kind: cosine, steps: 1872, warmup_steps: 50}

validation:
  enabled: true
