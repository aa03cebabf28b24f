#!/usr/bin/env bash
# `./run install PREFIX` and `./run archive FILE.tar.gz`. See docs/install.md.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/../environment.sh"

case $#:$1:${2:-} in
  2:install:[!-]* | 2:archive:[!-]*.tar.gz | 2:archive:[!-]*.tgz) ;;
  *) echo "Usage: ./run install PREFIX, or ./run archive FILE.tar.gz" >&2 && exit 2 ;;
esac
# An archive is for other machines, which may have GPUs though this one has none.
[[ $1 == install ]] || export BELFRY_CUDA=${BELFRY_CUDA:-13}
tools=$(environment "$root/tools/install/environment.yml")
libraries=$(environment "$root/environment.yml")
bazel build --show_result=0 //examples:belfry //tools/install:all >&2 || fail "The build failed."
PATH=$tools/bin:$PATH exec "$tools/bin/python" -B -E -s "$root/tools/install/main.py" "$@" "$libraries"
