#!/usr/bin/env bash
# Packs the GPU check, and runs it on the simulated device.
set -euo pipefail

pack="$TEST_TMPDIR/the check"
report=$TEST_TMPDIR/report
{ # An IDX file of 12 pictures.
  printf '\0\0\10\3\0\0\0\14\0\0\0\34\0\0\0\34'
  head -c $((12 * 784)) tests/gpu/belfry
} >"$TEST_TMPDIR/train-images-idx3-ubyte"
tests/gpu/pack.sh "$pack" "$TEST_TMPDIR/train-images-idx3-ubyte"
# The real pictures take 8 MiB.
(($(du -sm "$pack" | cut -f1) + 8 < 50))
[[ $(ls "$pack/lib") != *dnnl* && $(ldd "$pack"/bin/*) != *dnnl* ]]
if tests/gpu/pack.sh "$pack"; then exit 1; fi

# Every library that is not the system's is in the pack.
loader=/lib64/ld-linux-x86-64.so.2
for program in "$pack"/bin/*; do
  found=$("$loader" --inhibit-rpath "" --library-path "$pack/lib" --list "$program")
  if grep " => " <<<"$found" | grep -vF -e "=> $pack/lib/" -e "=> /lib" -e "=> /usr/lib"; then exit 1; fi
done

# Without a GPU nothing passes.
if CUDA_VISIBLE_DEVICES="" "$pack/check.sh" "$report"; then exit 1; fi
grep -q "^skipped  .*: There is no GPU" "$report"
grep -q "^0 passed and 0 failed" "$report"

# It goes on past a failure, and runs every test that there is.
rm "$pack/tests/reference/cases/gan_one_tower/case.json"
if "$pack/check.sh" --simulated "$report"; then exit 1; fi
grep -q "^FAILED   ReferenceCases" "$report"
grep -q "^passed   the main job, with a kill" "$report"
grep -q "^timed    mlp at batch 2, our best" "$report"
grep -q "MatMul" "$report"
tests=$(tests/gpu/device_test --gtest_list_tests | grep -c /sim)
grep -q "^$tests passed and 1 failed" "$report"
