# CUDA's headers and libraries, for a driver of CUDA 13. ./run adds them where it finds no toolkit.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.2
  - cuda-crt-dev_linux-64
  - cuda-cudart-dev
  - cuda-driver-dev
  - cuda-nvrtc-dev
  - cudnn=9.20
  - libcublas-dev
  - nccl
