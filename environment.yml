# The compiler, Bazel and every library, all prebuilt. ./run creates this environment.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
  - benchmark=1.9.5
  - cli11=2.7.2
  - eigen=5.0.1
  - giflib=6.1.3
  - gtest=1.18.0
  - gxx_linux-64=14.4.0
  - icu=78.3
  - libabseil=20260107.1
  - libarchive=3.8.7=lgpl*
  - libarrow=24.0.0=*cpu
  - libcurl=8.23.0
  - libhwy=1.4.0
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - libprotobuf=6.33.5
  - libtiff=4.7.2
  - libwebp-base=1.6.0
  - libzip=1.12.1
  - nlohmann_json=3.12.0
  - onednn=3.13.4=threadpool*
  - openmpi=5.0.11
  - re2=2025.11.05
  - yaml-cpp=0.8.0
  - zlib=1.3.2
