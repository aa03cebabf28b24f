# shellcheck shell=bash disable=SC2154 # check.sh sets the variables.
# Checks of the files in $installed.

# Fails unless the binary $1 loads nothing but glibc from outside the install.
loads_only_the_install() {
  local libraries
  libraries=$(env -i /usr/bin/ldd "$1")
  if grep ' => ' <<<"$libraries" | grep -vF "=> $installed/" |
    grep -vE '^\s*lib(c|m|dl|rt|pthread|resolv)\.so\.[0-9] => /'; then
    fail "$1 needs the above from outside the install."
  fi
}

stands_alone() {
  local binary run_path
  for binary in "$installed"/{bin/*,lib/*.so,lib/belfry/*}; do
    run_path=$(readelf -d "$binary" | sed -n 's/.*PATH).*\[\(.*\)\]/\1/p')
    [[ $run_path =~ ^\$ORIGIN[^:]*$ ]] || fail "$binary has the run path $run_path."
    loads_only_the_install "$binary"
  done
  [[ -z $(find "$installed" -type l) ]] || fail "The install holds links."
  # Only text counts: conda writes its prefix into some libraries, for files that Belfry never opens.
  if grep -rlIF -e "$root/" -e "$cache/" "$installed"; then fail "The above name the checkout or the cache."; fi
  test -f "$installed/share/belfry/proto/graph.proto"
}

names_its_bundled_libraries() {
  local library
  for library in "$installed"/lib/belfry/*; do
    grep -qF "${library##*/}" "$installed/share/belfry/third-party/README.md" || fail "$library is not listed."
  done
}

installed_headers() { (cd "$installed/include" && find belfry -type f | LC_ALL=C sort); }

has_the_listed_headers() {
  diff "$root/tests/install/public_headers.txt" <(installed_headers) ||
    fail "What is public is a promise. If the change is meant, edit tests/install/public_headers.txt."
}

headers_need_only_abseil() {
  installed_headers | sed 's/.*/#include "&"/' >all.cc
  g++ -std=c++20 -Wall -Wextra -Werror -I"$installed/include" -isystem "$installed/include/belfry-abseil" \
    -fsyntax-only -MD -MF included all.cc
  # The system may have such headers, so that compiling alone would not tell.
  if grep -E '/(google/protobuf/|oneapi/|dnnl|cuda|cublas|cudnn|nccl|nvrtc|mpi\.h)' included; then
    fail "A public header includes the above."
  fi
}

docs_show_installed_names() { "$python" "$root/tests/docs/check.py" names "$installed"; }

docs_compile() { "$python" "$root/tests/docs/check.py" code "$installed"; }

reinstalls_and_spares_other_files() {
  local prefix="$PWD/a prefix" status=0
  mkdir -p "$prefix/bin"
  echo theirs >"$prefix/bin/belfry"
  "$root/run" install "$prefix" || status=$?
  [[ $status == 2 && $(cat "$prefix/bin/belfry") == theirs && $(ls "$prefix") == bin ]] ||
    fail "A file that is not ours did not stop the install."

  # An older install, with one file that differs, one that is gone since, and one of the user's.
  cp -R "$installed/." "$prefix"
  echo old >"$prefix/lib/libbelfry.so"
  install -D /dev/null "$prefix/include/belfry/gone/gone.h"
  echo include/belfry/gone/gone.h >>"$prefix/share/belfry/installed-files.txt"
  echo theirs >"$prefix/share/belfry/examples/mine.yaml"
  "$root/run" install "a prefix"
  rm "$prefix/share/belfry/examples/mine.yaml"
  diff -r "$installed" "$prefix"
}
