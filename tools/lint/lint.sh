#!/usr/bin/env bash
# `./run lint [TARGET...]` checks the tree, with clang-tidy on the targets only if any are named.
# `./run format [FILE...]` rewrites what the formatters can mend.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/../environment.sh"

mode=$1
shift
bin=$(environment "$root/tools/lint/environment.yml")/bin
cd "$root"
paths=()
[[ $mode == check ]] || paths=("$@")

# Runs the command "$2..." on the project's files whose paths match the pattern $1.
on_files() {
  local pattern=$1 file
  shift
  git ls-files --cached --others --exclude-standard -- "${paths[@]}" | { grep -E "$pattern" || true; } |
    while read -r file; do [[ ! -e $file ]] || printf '%s\0' "$file"; done | xargs -0 -r "$@"
}

cpp='\.(h|cc|proto)$'
starlark='(BUILD\.bazel|WORKSPACE|\.bzl)$'
if [[ $mode == format ]]; then
  on_files "$cpp" "$bin/clang-format" -i
  on_files "$starlark" "$bin/buildifier"
  on_files '\.py$' "$bin/ruff" format --quiet --no-cache
  exit
fi

status=0
on_files "$cpp" "$bin/clang-format" --dry-run --Werror || status=1
# The native rules are deliberate: loading them from rules_cc would need a download.
on_files "$starlark" "$bin/buildifier" -mode=check -lint=warn \
  -warnings=-native-cc-binary,-native-cc-library,-native-cc-test,-native-cc-import,-native-cc-toolchain,-native-cc-toolchain-suite,-native-cc-info,-native-cc-common,-native-sh-test ||
  status=1
on_files '(\.sh|^run|^\.ci/run)$' "$bin/shellcheck" --external-sources || status=1
on_files '\.py$' "$bin/ruff" format --check --quiet --no-cache || status=1
on_files '\.py$' "$bin/ruff" check --quiet --no-cache || status=1
on_files '^(tools|bench)/.*\.py$' "$bin/mypy" --cache-dir=/dev/null --no-error-summary || status=1
(($#)) || set -- //...
bazel build --config=tidy "--aspects_parameters=clang_tidy=$bin/clang-tidy" "$@" || status=1
exit "$status"
