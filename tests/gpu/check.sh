#!/usr/bin/env bash
# check.sh [--simulated] [REPORT]: tests and times Belfry on this machine's GPUs, within eight
# minutes. It goes on past failures, and exits with 1 after any, or if no test could run.
set -uo pipefail

kind=gpu
if [[ ${1:-} == --simulated ]]; then
  kind=sim
  shift
fi
report=$(realpath -m -- "${1:-gpu-report.txt}")
cd "$(dirname "${BASH_SOURCE[0]}")" || exit
: >"$report" || exit
readonly deadline=460
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0
failed=0

say() { printf '%s\n' "$*" | tee -a "$report"; }

# The folders of NVIDIA's wheels, and of a toolkit.
library_folders() {
  local site folder
  while read -r site; do
    for folder in "$site"/nvidia/*/lib; do [[ ! -d $folder ]] || printf ':%s' "$folder"; done
  done < <(python3 -c 'import sys; print(*filter(None, sys.path), sep="\n")' 2>/dev/null)
  printf ':%s' "${CUDA_HOME:-/usr/local/cuda}/lib64"
}
our_libraries=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}$(library_folders)

# Runs "$2..." for at most $1 seconds, and not past the deadline. Its output is in $scratch/out.
limited() {
  local seconds=$(($1 < deadline - SECONDS ? $1 : deadline - SECONDS))
  shift
  timeout --kill-after=5 "$((seconds > 0 ? seconds : 1))" "$@" >"$scratch/out" 2>&1 && return
  local status=$?
  ((status != 124 && status != 137)) || echo "It ran out of its $seconds seconds." >>"$scratch/out"
  return "$status"
}

# Whether it is worth starting $1.
has_time() {
  ((deadline - SECONDS >= 15)) && return
  say "skipped  $1: no time was left"
  return 1
}

ours() { limited "$1" env NCCL_DEBUG=WARN LD_LIBRARY_PATH="$our_libraries" "bin/$2" "${@:3}"; }

fail() {
  say "FAILED   $1"
  tail -n 60 "$scratch/out" | cut -c1-400 | sed 's/^/    /' >>"$report"
  ((++failed))
}

# Runs the test $2 for at most $1 seconds.
check() {
  local start=$SECONDS
  has_time "$2" || return
  if ! ours "$1" device_test --gtest_brief=0 "--gtest_filter=DeviceTest.$2/$kind"; then
    fail "$2"
  elif grep -q '^\[       OK' "$scratch/out"; then
    say "passed   $2 ($((SECONDS - start)) s)"
    grep '^Warning' "$scratch/out" | sort -u | head -n 10 >>"$report"
    ((++passed))
  else
    say "skipped  $2: $(grep -m1 '^There ' "$scratch/out")"
  fi
}

rate() { sed -n 's/.*"images_per_s": \([0-9.e+]*\).*/\1/p' "$scratch/out"; }

# Times the workload $1 at the batch $2, and PyTorch in the modes "$3...".
race() {
  local workload=$1 batch=$2 line mode own
  shift 2
  has_time "$workload at batch $batch" || return
  if ! ours 60 time_workload "$workload" "$batch" "$kind:0" "$steps"; then
    fail "$workload at batch $batch"
    return
  fi
  own=$(rate)
  line="timed    $workload at batch $batch: $own images/s"
  grep '^Warning' "$scratch/out" | sort -u | head -n 10 >>"$report"
  for mode in "$@"; do
    if [[ $has_pytorch == no ]] || ! has_time "PyTorch $mode"; then break; fi
    if limited 90 python3 pytorch_step.py "$workload" --device cuda --batch "$batch" --mode "$mode"; then
      line+=$(awk -v own="$own" -v peer="$(rate)" -v mode="$mode" \
        'BEGIN { printf "; %.2fx PyTorch %s", own / peer, mode }')
    else
      line+="; PyTorch $mode gave no time ($(tail -n 1 "$scratch/out" | cut -c1-200))"
    fi
  done
  say "$line"
}

say "Belfry's check of the devices $kind:*"
[[ $kind == sim ]] ||
  say "$(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null || echo "nvidia-smi does not run.")"
check 120 OpTable
check 30 OpsOnLargeEmptyAndIntegerTensors
check 30 OpsDrawTheCpusRandomNumbersInEveryReplay
check 30 OpsRefuseTheirDataInAReplayAndWriteNothing
check 90 ReferenceCases
check 40 ReplayGivesTheBitsOfPlainLaunches
check 40 TwoLogicalDevicesOnOneCard
check 60 CollectivesOnTwoCards
check 120 CollectivesOnAllCards

has_pytorch=no
if [[ $kind == sim ]]; then
  steps=1
  race mlp 2
elif ((passed + failed > 0)); then
  steps=30
  limited 40 python3 -c 'import torch; assert torch.cuda.is_available()' && has_pytorch=yes
  [[ $has_pytorch == yes ]] || say "skipped  PyTorch: it is not installed for a GPU"
  for size in "dcgan64 64" "mlp 64" "dcgan28 128" "wgan_gp28 64" "srgan 8" \
    "dcgan64 512" "mlp 4096" "dcgan28 2048" "wgan_gp28 1024" "srgan 64"; do
    race "${size% *}" "${size#* }" eager channels_last
  done
  # Compiling takes PyTorch a minute or so, so it gets what time is left.
  for workload in dcgan64 mlp; do
    [[ $has_pytorch == no ]] || ((deadline - SECONDS < 60)) || race "$workload" 64 compiled
  done
fi
say "$passed passed and $failed failed in $SECONDS s. The report is $report."
((passed > 0 && failed == 0))
