#!/usr/bin/env bash
# `./run test [TARGET or Bazel option...]`: runs the tests and counts their cases.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

(($#)) || set -- //...
# What the tests compare with: NumPy, Pillow, safetensors and TensorBoard; and PyTorch.
python=$(environment "$root/tests/interop/environment.yml")/bin/python
events=$(mktemp)
trap 'rm -f "$events"' EXIT
status=0
bazel test --keep_going "--test_env=BELFRY_TEST_PYTHON=$python" "--build_event_json_file=$events" "$@" >&2 ||
  status=$?
"$python" "$root/tools/count_tests.py" "$events" "$status"
