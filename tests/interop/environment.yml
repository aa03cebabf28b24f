# The real readers and writers of our file formats, and PyTorch, for the tests alone.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - graphviz=14.1.2
  - numpy=2.5.4
  - onnx=1.21.0
  - onnxruntime=1.24.2=*cpu*
  - pillow=12.3.0
  - protobuf=6.33.5
  - python=3.12.15
  - pytorch=2.10.0=cpu_generic*
  - safetensors=0.8.0
  - setuptools=80.10.2 # TensorBoard imports its pkg_resources.
  - tensorboard=2.20.0
