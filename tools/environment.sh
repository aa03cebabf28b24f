# shellcheck shell=bash
# Sourced by the project's scripts: creates conda environments and runs Bazel in one.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cache=${BELFRY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/belfry}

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

unpack_package() {
  local tool
  rm -rf "$2"
  tool=$(command -v micromamba || command -v mamba || command -v conda) || fail "Install micromamba, mamba or conda."
  "$tool" create --yes --quiet --no-deps --override-channels --channel conda-forge --prefix "$2" "$1"
}

# Prints the folder $3, once the function $1 has made it from $2.
made_once() {
  local prefix=$3
  if [[ ! -e $prefix/.complete ]]; then
    mkdir -p "$cache" || return
    (
      flock 9
      [[ -e $prefix/.complete ]] || { "$1" "$2" "$prefix" && touch "$prefix/.complete"; }
    ) >&2 9>"$prefix.lock" || return
  fi
  echo "$prefix"
}

# Prints the folder of the environment that the file $1 describes.
environment() {
  made_once create_environment "$1" "$cache/env-$(sha256sum <"$1" | cut -c1-12)"
}

# Prints the path of ONNX's schema. Its package comes without the Python that it would need to run.
onnx_schema() {
  local prefix
  prefix=$(made_once unpack_package onnx=1.21.0 "$cache/onnx-1.21.0") || return
  find "$prefix/lib" -name onnx.proto -print -quit
}

# Prints the release of CUDA that this machine's driver can run, or nothing if it has no driver.
cuda_of_driver() {
  local version
  version=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) ||
    version=$(grep -m1 -oE ' [0-9]{3,}\.[0-9]+' /proc/driver/nvidia/version 2>/dev/null) || return 0
  if ((${version%%.*} >= 580)); then echo 13; else echo 12; fi
}

has_cuda_headers() {
  local header include=$1/targets/x86_64-linux/include
  [[ -e $include/cuda.h ]] || include=$1/include
  grep -qsE '#define CUDA_VERSION 1[23]' "$include/cuda.h" || return
  for header in nvrtc.h cublasLt.h cudnn_graph.h nccl.h; do
    [[ -e $include/$header || -e $1/include/$header ||
      -e /usr/include/$header || -e /usr/include/x86_64-linux-gnu/$header ]] || return
  done
}

# Prints the CUDA toolkit's folder: CUDA_HOME, or that of nvcc. If neither has all that Belfry needs,
# and the machine has a driver, it adds CUDA from conda-forge. BELFRY_CUDA=12 or 13 asks for that
# without a driver too, and CUDA_HOME=none for a build without CUDA.
find_cuda_home() {
  local home release nvcc
  home=${CUDA_HOME:-$(nvcc=$(command -v nvcc) && dirname "$(dirname "$(readlink -f "$nvcc")")" || true)}
  if [[ $home == none ]] || has_cuda_headers "$home"; then
    echo "$home"
    return
  fi
  release=${BELFRY_CUDA:-$(cuda_of_driver)}
  if [[ -n $release ]]; then environment "$root/tools/cuda/$release.yml"; else echo "$home"; fi
}

# Runs the Bazel command $1 in the project's root with the pinned toolchain.
bazel() {
  local prefix cuda_home command=$1 options=()
  shift
  prefix=$(environment "$root/environment.yml") || return
  cuda_home=$(find_cuda_home) || return
  onnx_schema >/dev/null || return # Bazel's narrow PATH has no conda.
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
