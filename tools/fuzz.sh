#!/usr/bin/env bash
# `./run fuzz [TARGET...] [-FLAG=VALUE...]`: fuzzes the parsers in turn. See docs/testing.md.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

targets=()
while (($#)) && [[ $1 != -* ]]; do
  targets+=("$1")
  shift
done

# The links have a prefix of their own, so that .build/bin stays the default configuration's.
bazel build --config=fuzz --keep_going --show_result=0 --symlink_prefix=.build/fuzz/ //tests/fuzz >&2 ||
  fail "The build failed."
program=$root/.build/fuzz/bin/tests/fuzz/fuzz
((${#targets[@]})) || mapfile -t targets < <("$program")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
findings=$root/.build/findings
mkdir -p "$findings"
status=0
for target in "${targets[@]}"; do
  "$program" "--target=$target" "--write-start=$work/$target" >&2 || fail "The target $target does not start."
  # The inputs are small enough that what they may rightly unpack to is under the limit on memory.
  if TMPDIR=$work "$program" "--target=$target" "$work/$target/seeds" "-dict=$work/$target/dictionary" \
    "-artifact_prefix=$findings/$target-" -max_total_time=600 -max_len=32768 -timeout=30 \
    -malloc_limit_mb=512 -rss_limit_mb=2048 -reload=0 "$@" 2>"$work/log"; then
    echo "$target: $(grep DONE "$work/log")"
  else
    status=1
    tail -n 80 "$work/log" >&2
    echo "To replay it: $program --target=$target FILE" >&2
  fi
done
exit "$status"
