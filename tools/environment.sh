# shellcheck shell=bash
# Sourced by the project's scripts: creates conda environments and runs Bazel in one.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cache=${BELFRY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/belfry}

# Empty without a toolkit. CUDA_HOME=none builds without one.
cuda_home=${CUDA_HOME:-$(nvcc=$(command -v nvcc) && dirname "$(dirname "$(readlink -f "$nvcc")")" || true)}

fail() {
  echo "$*" >&2
  exit 1
}

create_environment() {
  local spec=$1 prefix=$2
  echo "Installing the packages of ${spec#"$root"/} into $prefix (once)." >&2
  rm -rf "$prefix" # Left by an interrupted attempt.
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$prefix" --file "$spec"
  elif command -v mamba >/dev/null; then
    mamba env create --yes --quiet --prefix "$prefix" --file "$spec"
  elif command -v conda >/dev/null; then
    conda env create --quiet --prefix "$prefix" --file "$spec"
  else
    fail "Belfry gets its compiler and libraries from conda-forge: install micromamba, mamba or conda, then run this again."
  fi
}

# Prints the folder of the environment that the file $1 describes, creating it if need be.
environment() {
  local prefix
  prefix=$cache/env-$(sha256sum <"$1" | cut -c1-12)
  if [[ ! -e $prefix/.complete ]]; then
    mkdir -p "$cache" || return
    (
      flock 9
      [[ -e $prefix/.complete ]] || { create_environment "$1" "$prefix" && touch "$prefix/.complete"; }
    ) >&2 9>"$prefix.lock" || return
  fi
  echo "$prefix"
}

# Runs the Bazel command $1 in the project's root with the pinned toolchain.
bazel() {
  local prefix command=$1 options=()
  shift
  prefix=$(environment "$root/environment.yml") || return
  local tools=$prefix/bin/x86_64-conda-linux-gnu
  case $command in
    build | test | run) options=("--disk_cache=$cache/disk-cache" --experimental_disk_cache_gc_max_size=5G) ;;
  esac
  # Bazel's own helpers find their libraries only from an output root at this place in the prefix.
  (
    cd "$root" &&
      CONDA_PREFIX=$prefix JAVA_HOME=$prefix/lib/jvm CC=$tools-gcc AR=$tools-ar LD=$tools-ld \
        BELFRY_CUDA_HOME=$cuda_home PATH=$prefix/bin:/usr/bin:/bin \
        "$prefix/bin/bazel-real" --output_user_root="$prefix/share/bazel" --max_idle_secs=900 \
        "$command" "${options[@]}" "$@"
  )
}
