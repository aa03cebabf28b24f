# What `./run install` and `./run archive` need beyond the build.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - patchelf=0.19.2
  - python=3.13
