#!/usr/bin/env bash
# check.sh [--simulated] [REPORT]: tests and times Belfry on this machine's GPUs, within eight
# minutes and the most important things first. It goes on past failures, and exits with 1 after any,
# or if nothing could run.
set -uo pipefail

kind=gpu
if [[ ${1:-} == --simulated ]]; then
  kind=sim
  shift
fi
report=$(realpath -m -- "${1:-gpu-report.txt}")
cd "$(dirname "${BASH_SOURCE[0]}")" || exit
pack=$PWD
: >"$report" || exit
readonly deadline=460
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# A cache of its own, so that every kernel is compiled and checks itself.
ours=(env NCCL_DEBUG=WARN "BELFRY_CACHE=$scratch/cache" "LD_LIBRARY_PATH=$pack/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")
out=$scratch/out

say() { printf '%s\n' "$*" | tee -a "$report"; }

# Runs "$2..." for at most $1 seconds, and not past the deadline. Its output is in $out.
limited() {
  local seconds=$(($1 < deadline - SECONDS ? $1 : deadline - SECONDS))
  shift
  timeout --kill-after=5 "$((seconds > 0 ? seconds : 1))" "$@" >"$out" 2>&1 && return
  local status=$?
  ((status != 124 && status != 137)) || echo "It ran out of its $seconds seconds." >>"$out"
  return "$status"
}

# Whether it is worth starting $1, which takes some $2 seconds.
has_time() {
  ((deadline - SECONDS >= ${2:-15})) && return
  say "skipped  $1: no time was left"
  return 1
}

fail() { say "FAILED   $1"$'\n'"$(tail -n 60 "$out" | cut -c1-400 | sed 's/^/    /')"; }
note_warnings() { grep -E '^(Warning|Passing over)' "$out" | sort -u | head -n 10 >>"$report"; }

# Runs the test $2 for at most $1 seconds, under the tool "$3..." if there is one.
check() {
  local start=$SECONDS name=$2${3:+ under ${*:3}} out=$scratch/$2.out
  has_time "$name" || return
  if ! limited "$1" "${ours[@]}" "${@:3}" bin/device_test --gtest_brief=0 "--gtest_filter=DeviceTest.$2/$kind"; then
    fail "$name"
  elif grep -q '^\[       OK' "$out"; then
    say "passed   $name ($((SECONDS - start)) s)"
    note_warnings
  else
    say "skipped  $name: $(grep -m1 '^There ' "$out")"
  fi
}

# The DCGAN example on the packed pictures. A run that is killed and resumed must end with the
# checkpoint of one that ran through.
main_job() {
  local start=$SECONDS steps=600 every=100 devices=$kind:0 size=() process
  if [[ $kind == sim ]]; then
    steps=12 every=2 size=(--set width=2 --set batch_size=4 --set samples.count=1)
  fi
  ((cards < 2)) || devices+=,$kind:1
  local train=("${ours[@]}" bin/belfry train fashion.yaml --data pictures.npz --devices "$devices" --towers 2
    --steps "$steps" --set "checkpoint.every=$every" --set checkpoint.keep=0 "${size[@]}")
  limited 100 "${train[@]}" --logdir "$scratch/whole" || { fail "the main job" && return; }
  note_warnings
  head -n 1 "$out" >>"$report"
  tail -n 4 "$out" >>"$report"
  cp "$(find "$scratch/whole/samples" -name '*.png' | sort -V | tail -n 1)" "${report%.txt}.png"

  "${train[@]}" --logdir "$scratch/killed" >"$out" 2>&1 &
  process=$!
  while kill -0 "$process" && [[ ! -e $scratch/killed/checkpoint-$every.safetensors ]] && ((SECONDS < start + 160)); do
    sleep 0.01
  done 2>/dev/null
  { kill -KILL "$process" && wait "$process"; } 2>/dev/null
  if limited 60 "${train[@]}" --logdir "$scratch/killed" --resume && grep -q '^Resuming from' "$out" &&
    cmp "$scratch"/{whole,killed}/"checkpoint-$steps.safetensors" >>"$out" 2>&1 &&
    limited 40 "${ours[@]}" bin/belfry sample "$scratch/killed" --devices "$kind:0" --count 4 --out "$scratch/grid.png"; then
    say "passed   the main job, with a kill and a resume ($((SECONDS - start)) s)"
  else
    fail "the main job, with a kill and a resume"
  fi
}

rate() { sed -n 's/.*"images_per_s": \([0-9.e+]*\).*/\1/p' "$out"; }
declare -A rates

# Times the workload $1 at the batch $2 with our `defaults` or our `best`, which is $3, and profiles it.
time_ours() {
  local name="$1 at batch $2, our $3" options=()
  [[ $3 == defaults ]] || options=(--dtype bf16 --autotune)
  has_time "$name" || return
  if ! (cd "$scratch" && limited 90 "${ours[@]}" "$pack/bin/belfry" bench "$1" --batch "$2" --devices "$kind:0" \
    --steps "$timed_steps" --profile "${options[@]}"); then
    fail "$name"
    return
  fi
  rates[$1 $2 $3]=$(rate)
  say "timed    $name: $(rate) images/s"
  note_warnings
  { echo "$name:" && sed -n '/^The mean of/,/^Perfetto/p' "$out" | head -n 40; } >>"$scratch/profiles"
}

# Times PyTorch with the options "$5...", for about $4 seconds, against what time_ours $1 $2 $3 found.
time_pytorch() {
  local name="$1 at batch $2, PyTorch ${*:5}" own=${rates[$1 $2 $3]:-}
  if [[ $has_pytorch == no || -z $own ]] || ! has_time "$name" "$4"; then return; fi
  if limited "$((2 * $4))" python3 pytorch_step.py "$1" --device cuda --batch "$2" --steps "$timed_steps" "${@:5}"; then
    say "timed    $name: $(rate) images/s; our $3: $(awk -v a="$own" -v b="$(rate)" 'BEGIN { printf "%.2fx", a / b }')"
  else
    say "skipped  $name: $(tail -n 1 "$out" | cut -c1-200)"
  fi
}

finish() {
  local passed failed
  passed=$(grep -c '^passed ' "$report")
  failed=$(grep -c '^FAILED ' "$report")
  [[ ! -e $scratch/profiles ]] || cat "$scratch/profiles" >>"$report"
  say "$passed passed and $failed failed in $SECONDS s. The report is $report."
  ((passed > 0 && failed == 0))
  exit
}

say "Belfry's check of the devices $kind:*"
cards=2
if [[ $kind == gpu ]]; then
  say "$(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null || echo "nvidia-smi does not run.")"
  cards=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU')
  [[ -z ${CUDA_VISIBLE_DEVICES:-} ]] || cards=$(tr ',' '\n' <<<"$CUDA_VISIBLE_DEVICES" | wc -l)
fi
check 40 PixelsBecomeTheHostsFloatsAStepAhead
! grep -q 'There is no GPU' "$report" || finish
main_job

# These spend their time compiling, so they run side by side.
for test in OpTable ReferenceCases ProductsInEveryPrecision ReductionsOfEveryTiling TwoLogicalDevicesOnOneCard; do
  check 150 "$test" &
done
for test in TransposesAndJoins ScattersAndRankings IntegersAreExactAndSaturate LoopsReadBytesWithoutACast OpsOnLargeEmptyAndIntegerTensors \
  OpsDrawTheCpusRandomNumbersInEveryReplay OpsRefuseTheirDataInAReplayAndWriteNothing ReplayGivesTheBitsOfPlainLaunches; do
  check 40 "$test"
done
wait
check 40 AnAbortFreesAWaitingCard
check 60 CollectivesOnTwoCards

has_pytorch=no
timed_steps=1
sizes=("mlp 2")
if [[ $kind == gpu ]]; then
  timed_steps=50
  sizes=("dcgan64 128" "dcgan64 512" "mlp 64")
  limited 40 python3 -c 'import torch; assert torch.cuda.is_available()' && has_pytorch=yes
  [[ $has_pytorch == yes ]] || say "skipped  PyTorch: it is not installed for a GPU"
fi
for size in "${sizes[@]}"; do
  time_ours "${size% *}" "${size#* }" defaults
  time_pytorch "${size% *}" "${size#* }" defaults 20 --mode eager
done
for size in "${sizes[@]:0:2}"; do
  time_ours "${size% *}" "${size#* }" best
  time_pytorch "${size% *}" "${size#* }" best 60 --mode compiled --bf16 --graphs
done

check 90 CollectivesOnAllCards
if [[ $kind == gpu ]]; then
  sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer)
  [[ -n $sanitizer ]] || say "skipped  compute-sanitizer: it is not installed"
  for tool in ${sanitizer:+memcheck racecheck}; do
    for test in ReductionsOfEveryTiling TransposesAndJoins ScattersAndRankings; do
      check 40 "$test" "$sanitizer" --error-exitcode=1 "--tool=$tool"
    done
  done
  for size in "dcgan28 128" "wgan_gp28 64" "srgan 8"; do
    time_ours "${size% *}" "${size#* }" defaults
    time_pytorch "${size% *}" "${size#* }" defaults 20 --mode eager
  done
fi
finish
