# shellcheck shell=bash disable=SC2154 # check.sh sets the variables.
# The slow checks, which start from the git URL of this checkout and so see only what is committed.

# Trains for $1 steps, or to the end if that is empty.
main_job_from_a_fresh_clone() {
  local prefix
  git clone "file://$root" clone
  trap '[[ ! -d clone ]] || clone/run bazel clean --expunge' EXIT
  clone/run install prefix
  clone/run archive belfry.tar.gz
  clone/run bazel clean --expunge
  rm -rf clone
  unpack belfry.tar.gz unpacked
  for prefix in prefix unpacked; do
    "$prefix/bin/belfry" train "$prefix/share/belfry/examples/dcgan/fashion.yaml" --logdir "$prefix.run" ${1:+--steps "$1"}
    "$prefix/bin/belfry" sample "$prefix.run" --out "$prefix.npy"
  done
  cmp prefix.npy unpacked.npy
}

# Bazel as a user calls it, with none of the variables that ./run sets. The stub spares the downloads.
users_bazel() {
  local prefix stub=$root/third_party/rules_stub
  prefix=$(environment "$root/environment.yml")
  JAVA_HOME=$prefix/lib/jvm "$prefix/bin/bazel-real" --output_user_root="$prefix/share/bazel" "$@" \
    "--override_repository=rules_cc=$stub" "--override_repository=rules_java_builtin=$stub"
}

starter_with_bazel() {
  cp -R "$installed/share/belfry/starter/." .
  sed -i -e "s|remote = .*|remote = \"file://$root\",|" \
    -e "s|branch = .*|commit = \"$(git -C "$root" rev-parse HEAD)\",|" WORKSPACE
  echo 'build -c dbg --copt=-Werror --copt=-ffast-math --cxxopt=-std=c++17 --per_file_copt=.*@-ffp-contract=fast' >>.bazelrc
  trap 'users_bazel clean --expunge' EXIT

  users_bazel aquery 'inputs(".*/belfry/base/base_joined.cc", deps(@belfry))' >compile.txt
  grep -F -- -O2 compile.txt
  grep -F -- -ffp-contract=off compile.txt
  if grep -E -- '-ffast-math|=fast|c\+\+17' compile.txt; then fail "The workspace's options reach Belfry's sources."; fi

  users_bazel build "--disk_cache=$cache/disk-cache" //:small_gan
  gan_has_the_subcommands bazel-bin/small_gan small_gan.yaml
}
