#!/usr/bin/env bash
# pack.sh DIR [DATA]: fills a new folder with the GPU check, and pictures of Fashion-MNIST or of DATA.
# Runs among Bazel's runfiles.
set -euo pipefail

folder=$1
if [[ -e $folder && -n $(ls -A "$folder") ]]; then
  echo "$folder is not empty; name a new folder." >&2
  exit 2
fi
mkdir -p "$folder/bin" "$folder/lib" "$folder/tests/reference"
programs=(tests/gpu/device_test tests/gpu/belfry)
install "${programs[@]}" "$folder/bin"
install tests/gpu/check.sh bench/race/pytorch_step.py "$folder"
install -m 644 examples/dcgan/fashion.yaml "$folder"
tests/gpu/pack_pictures "$folder/pictures.npz" "${@:2}"
cp -RL --no-preserve=mode tests/reference/cases "$folder/tests/reference"

# All libraries but the system's are in one folder.
libraries=$(ldd "${programs[@]}" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | sort -u)
ours=$(realpath "$(dirname "$(grep -m1 libabsl <<<"$libraries")")")
while read -r library; do
  [[ ! $(dirname "$library") -ef $ours ]] || install "$library" "$folder/lib"
done <<<"$libraries"
"$ours/../bin/x86_64-conda-linux-gnu-strip" "$folder"/bin/* "$folder"/lib/*
echo "Packed $(du -sm "$folder" | cut -f1) MiB. On a machine with a GPU, run $folder/check.sh."
