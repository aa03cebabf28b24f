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

# Prints a folder with clang's flags for the pinned libraries, and the preludes compiled with them.
# It is outside Bazel, whose cache would carry a precompiled header away from the files it names.
clang_preludes() {
  local prefix folder
  prefix=$(environment "$root/environment.yml")
  folder=$cache/preludes-$({ echo "$prefix $bin" && cat tools/*prelude.h; } | sha256sum | cut -c1-12)
  if [[ ! -e $folder/.complete ]]; then
    mkdir -p "$folder"
    printf '"%s"\n' -std=c++20 -DNDEBUG -w --target=x86_64-conda-linux-gnu "--gcc-toolchain=$prefix" \
      "--sysroot=$prefix/x86_64-conda-linux-gnu/sysroot" "-isystem$prefix/include" \
      -Xclang -fno-validate-pch >"$folder/flags.cfg"
    cat tools/prelude.h >"$folder/sources.h"
    cat tools/prelude.h tools/test_prelude.h >"$folder/tests.h"
    for name in sources tests; do
      "$bin/clang++-22" "--config=$folder/flags.cfg" -fpch-instantiate-templates -xc++-header \
        "$folder/$name.h" -o "$folder/$name.pch" || return
    done
    touch "$folder/.complete"
  fi
  echo "$folder"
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
  -warnings=-native-cc-binary,-native-cc-library,-native-cc-test,-native-cc-import,-native-cc-toolchain,-native-cc-toolchain-suite,-native-cc-info,-native-cc-common,-native-sh-binary,-native-sh-test ||
  status=1
on_files '(\.sh|^run|^\.ci/run)$' "$bin/shellcheck" --external-sources || status=1
on_files '\.py$' "$bin/ruff" format --check --quiet --no-cache || status=1
on_files '\.py$' "$bin/ruff" check --quiet --no-cache || status=1
on_files '^(tools|bench)/.*\.py$' "$bin/mypy" --cache-dir=/dev/null --no-error-summary || status=1
(($#)) || set -- //...
preludes=$(clang_preludes)
bazel build --config=tidy "--aspects_parameters=clang_tidy=$bin/clang-tidy" \
  "--aspects_parameters=preludes=$preludes" "$@" || status=1
exit "$status"
