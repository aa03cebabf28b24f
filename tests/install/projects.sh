# shellcheck shell=bash disable=SC2154 # check.sh sets the variables.
# Checks that build and run programs with $installed, on the generated $pictures.

# Runs a program without the user's variables, hence without a cache folder.
bare() { env -i CUDA_VISIBLE_DEVICES= "$@"; }

# Configures the project in the current folder for the system's compiler.
configure() {
  PATH=$build_tools:$PATH cmake -B build -G Ninja -DCMAKE_CXX_COMPILER=g++ "-DCMAKE_PREFIX_PATH=$installed"
}

build_with_cmake() {
  configure
  "$build_tools/cmake" --build build
}

# Trains the GAN of the program $1 and the configuration $2, and uses the run.
gan_has_the_subcommands() {
  bare "$1" train "$2" --logdir run --data "$pictures" --steps 3 --set batch_size=16 --set width=8
  grep -x 'width: 8' run/config.yaml
  bare "$1" train run --resume --steps 4
  bare "$1" inspect run/checkpoint-4.safetensors | grep -F gen/out/W
  bare "$1" sample run --count 4 --out samples.png
  grep -a IEND samples.png >/dev/null
  bare "$1" eval run --features pixels | grep -F '"frechet_distance"'
}

program_trains() {
  gan_has_the_subcommands "$installed/bin/belfry" "$installed/share/belfry/examples/dcgan/fashion.yaml"
}

# The page's program must draw what `predict` does from the same noise.
c_api_from_c_and_python() {
  local numpy belfry=$installed/bin/belfry
  numpy=$(environment "$root/tests/interop/environment.yml")/bin/python
  gcc -std=c99 -pedantic -Wall -Wextra -Werror -fsyntax-only "$installed/include/belfry/serving/c_api.h"
  bare "$belfry" train "$installed/share/belfry/examples/dcgan/fashion.yaml" --logdir run --data "$pictures" \
    --steps 1 --set batch_size=16 --set width=8
  bare "$belfry" export run --out gan.belfry
  # shellcheck disable=SC2016 # These are the fences of a block of code.
  sed -n '/^```python$/,/^```$/{/^```/!p}' "$installed/share/belfry/docs/c-api.md" >draw.py
  bare "$numpy" draw.py "$installed/lib/libbelfry.so" gan.belfry
  "$numpy" -c 'import numpy; numpy.save("z", numpy.load("drawn.npz")["z"])'
  bare "$belfry" predict gan.belfry z.npy --out predicted.npz
  "$numpy" -c 'import numpy, sys
drawn, predicted = (numpy.load(name)["samples"] for name in ("drawn.npz", "predicted.npz"))
sys.exit(drawn.shape != (4, 28, 28, 1) or not numpy.array_equal(drawn, predicted))'
}

# Whether find_package(Belfry $1) succeeds.
cmake_finds() {
  printf 'cmake_minimum_required(VERSION 3.19)\nproject(P CXX)\nfind_package(Belfry %s REQUIRED)\n' "$1" >CMakeLists.txt
  configure
}

cmake_compares_versions() {
  local version major minor wanted
  version=$(grep -oE '[0-9]+\.[0-9]+\.[0-9]+' "$installed/include/belfry/version.h")
  IFS=. read -r major minor _ <<<"$version"
  for wanted in "" "$major" "$version EXACT"; do cmake_finds "$wanted"; done
  for wanted in "$((major - 1)).9" "$major.$((minor + 1))" "$((major + 1))"; do
    if cmake_finds "$wanted"; then fail "$version passes for $wanted."; fi
  done
}

starter_with_cmake() {
  cp -R "$installed/share/belfry/starter/." .
  build_with_cmake
  loads_only_the_install build/small_gan
  gan_has_the_subcommands build/small_gan small_gan.yaml
}

# Prints the tutorial's blocks in the language $1.
tutorial_code() {
  awk -v fence="\`\`\`$1" '/^```/ { code = ($0 == fence); next } code' "$installed/share/belfry/docs/tutorial.md"
}

tutorial_with_cmake() {
  tutorial_code cpp >main.cc
  tutorial_code cmake >CMakeLists.txt
  tutorial_code yaml >clothes.yaml
  build_with_cmake
  bare build/classifier train clothes.yaml --data "$pictures" --steps 40 --set classes=2
  bare build/classifier eval train_log/clothes | tail -n 1 | grep -E '"accuracy": ?1(\.0*)?[,}]'
  bare build/classifier predict train_log/clothes "$pictures/test/dark/0.png" --top 1 | sed 's/.*\.png//' | grep -w dark
  bare build/classifier export train_log/clothes --out model.onnx
  test -s model.onnx
}
