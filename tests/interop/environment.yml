# The real readers and writers of our file formats, for the tests alone.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - numpy=2
  - pillow
  - python=3.12
  - safetensors
  - setuptools<81
  - tensorboard=2
