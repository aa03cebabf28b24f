#!/usr/bin/env bash
# Packs the GPU check, and runs it on the simulated device.
set -euo pipefail

pack="$TEST_TMPDIR/the check"
report=$TEST_TMPDIR/report
tests/gpu/pack.sh "$pack"
(($(du -sm "$pack" | cut -f1) < 50))
[[ $(ls "$pack/lib") != *dnnl* && $(ldd "$pack"/bin/*) != *dnnl* ]]
if tests/gpu/pack.sh "$pack"; then exit 1; fi

# Every library that is not the system's is in the pack.
loader=/lib64/ld-linux-x86-64.so.2
[[ $("$loader" --inhibit-rpath "" --library-path "$pack/lib" --list "$pack/bin/device_test") != *"not found"* ]]

# Without a GPU nothing passes.
if CUDA_VISIBLE_DEVICES="" "$pack/check.sh" "$report"; then exit 1; fi
grep -q "^skipped  OpTable: There is no GPU" "$report"
grep -q "^0 passed and 0 failed" "$report"

# It goes on past a failure, and runs every test that there is.
rm "$pack/tests/reference/cases/gan_one_tower/case.json"
if "$pack/check.sh" --simulated "$report"; then exit 1; fi
grep -q "^FAILED   ReferenceCases" "$report"
grep -q "^timed    mlp" "$report"
tests=$(tests/gpu/device_test --gtest_list_tests | grep -c /sim)
grep -q "^$((tests - 1)) passed and 1 failed" "$report"
