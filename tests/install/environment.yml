# The user's build tools in `./run install-check`. The compiler is the system's, on purpose.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmake=4.4.4
  - ninja=1.13.2
