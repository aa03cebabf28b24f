#!/usr/bin/env bash
# `./run fuzz [TARGET...] [OPTION VALUE...]`: fuzzes the parsers in turn. See docs/testing.md.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

targets=()
while (($#)) && [[ $1 != -* ]]; do
  targets+=("$1")
  shift
done

# The links have a prefix of their own, so that .build/bin stays the default configuration's.
bazel build --config=fuzz --show_result=0 --symlink_prefix=.build/fuzz/ //tests/fuzz >&2 ||
  fail "The build failed."
program=$root/.build/fuzz/bin/tests/fuzz/fuzz
((${#targets[@]})) || mapfile -t targets < <("$program" --list)

status=0
for target in "${targets[@]}"; do
  "$program" "$target" --findings "$root/.build/findings" "$@" || status=$?
done
exit "$status"
