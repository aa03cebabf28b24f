# A classifier for the folder of classes that --data names, on a ResNet-18 that ImageNet has taught.
model: transfer
backbone:
  path: hf://timm/resnet18.a1_in1k  # Or any ONNX file.
image_size: 160

steps: 300
steps_per_epoch: 100  # Between validations.
batch_size: 16
towers: 2

fine_tune:
  freeze: ^backbone/
  freeze_until: 200  # The head learns first, so that its first errors do not reach the backbone.

data:
  holdout: 0.1
  cache_mib: 1024
  augment:
    - random_resized_crop: {min_area: 0.6}
    - flip
    - jitter: {brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.03}

optimization:
  optimizer: adam
  learning_rate: 0.005
  decay: {kind: cosine, steps: 300, end: 0.0005}
  rate_multipliers: {^backbone/: 0.02}

validation:
  enabled: true

log:
  histograms: false
