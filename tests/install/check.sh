#!/usr/bin/env bash
# `./run install-check [--full [STEPS]]`: uses an install as a user would. See docs/install.md.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/environment.sh"
# shellcheck source=tests/install/contents.sh
source "$root/tests/install/contents.sh"
# shellcheck source=tests/install/projects.sh
source "$root/tests/install/projects.sh"
# shellcheck source=tests/install/by_git_url.sh
source "$root/tests/install/by_git_url.sh"

if [[ ! $* =~ ^(--full( [1-9][0-9]*)?)?$ ]]; then
  echo "Usage: ./run install-check [--full [STEPS]]" >&2
  exit 2
fi
python=$(environment "$root/tools/install/environment.yml")/bin/python
build_tools=$(environment "$root/tests/install/environment.yml")/bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Runs the function $1 in a new folder, and shows its output only if it fails.
check() {
  local start=$SECONDS status
  mkdir "$work/$1"
  set +e # Not `||`, which would switch -e off inside the function.
  (
    set -eE
    trap 'echo "${BASH_SOURCE[0]}:$LINENO: $BASH_COMMAND" >&2' ERR
    cd "$work/$1"
    "$@"
  ) >"$work/log" 2>&1
  status=$?
  set -e
  ((status == 0)) || fail "$(tail -n 60 "$work/log")"$'\n'"FAILED: $1"
  echo "ok: $1 ($((SECONDS - start)) s)"
}

# Unpacks the archive $1 as the new folder $2.
unpack() {
  mkdir "$2"
  tar -xzf "$1" -C "$2" --strip-components=1
}

installed="$work/unpacked here"
pictures=$work/pictures
"$python" "$root/tests/install/pictures.py" "$pictures"
"$root/run" archive belfry.tar.gz
unpack belfry.tar.gz "$installed"

check stands_alone
check names_its_bundled_libraries
check has_the_listed_headers
check headers_need_only_abseil
check docs_show_installed_names
check docs_compile
check reinstalls_and_spares_other_files
check program_trains
check c_api_from_c_and_python
check cmake_compares_versions
check starter_with_cmake
check tutorial_with_cmake
if (($#)); then
  check main_job_from_a_fresh_clone "${2:-}"
  check starter_with_bazel
fi
