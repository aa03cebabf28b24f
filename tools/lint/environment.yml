# The formatters, linters and type checker of `./run lint`.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - buildifier=8.5.1
  - clang-22=22.1.0 # For the built-in headers that clang-tidy needs.
  - clang-format=22.1.0
  - clang-tools=22.1.0
  - mypy=1.20.0
  - python=3.13
  - ruff=0.16.9
  - shellcheck=0.11.0
