#!/usr/bin/env bash
# `./run compile-commands`: writes compile_commands.json, for clangd and other tools.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

python=$(environment "$root/tools/lint/environment.yml")/bin/python
# The commands name generated headers, which a build makes.
bazel build --show_result=0 //... >&2 || fail "The build failed."
execution_root=$(bazel info execution_root)
bazel aquery --output=jsonproto --noinclude_artifacts 'mnemonic(CppCompile, //...)' |
  "$python" "$root/tools/compile_commands.py" "$execution_root" "$root" >"$root/compile_commands.json"
echo "Wrote compile_commands.json." >&2
