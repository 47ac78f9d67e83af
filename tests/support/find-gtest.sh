#!/bin/sh
# Finds GoogleTest, and writes the flags that use it to FOLDER/includes and FOLDER/libs. It tries GTEST_DIR (sources or
# an installed prefix), then the system's copy, then the distribution's package, which unpacks without root.
set -eu
folder=$1
mkdir -p "$folder"

# Succeeds, and ends the script, if a program builds with the flags $1 and the libraries $2.
try() {
  printf '#include <gtest/gtest.h>\nint main() { testing::InitGoogleTest(); }\n' |
    $CXX -std=c++17 $1 -xc++ - -xnone $2 -pthread -o "$folder/probe" 2>>"$folder/log" || return 0
  echo "$1" >"$folder/includes"
  echo "$2" >"$folder/libs"
  exit 0
}

try_prefix() {
  for library in "$1"/lib*/libgtest.a "$1"/lib/*/libgtest.a "$1"/lib*/libgtest.so; do
    if [ -f "$library" ]; then try "-isystem $1/include" "$library"; fi
  done
  for sources in "$1" "$1/googletest"; do
    if [ -f "$sources/src/gtest-all.cc" ]; then
      $CXX -std=c++17 -I"$sources" -I"$sources/include" -c "$sources/src/gtest-all.cc" -o "$folder/gtest.o"
      try "-isystem $sources/include" "$folder/gtest.o"
    fi
  done
}

if [ -n "$GTEST_DIR" ]; then
  try_prefix "$GTEST_DIR"
  echo "GTEST_DIR=$GTEST_DIR holds neither GoogleTest's sources nor an installed copy; see $folder/log" >&2
  exit 1
fi

try "" -lgtest

if command -v apt-get >/dev/null; then
  echo "GoogleTest is not installed: unpacking libgtest-dev under $folder"
  # A fresh machine has no package lists, and only root may write the system's.
  private="-o Dir::State::Lists=$(cd "$folder" && pwd)/lists -o Dir::Cache=$(cd "$folder" && pwd)/cache"
  mkdir -p "$folder/lists/partial" "$folder/cache"
  (cd "$folder" && { apt-get download libgtest-dev ||
    { apt-get $private update && apt-get $private download libgtest-dev; }; } &&
    dpkg -x libgtest-dev*.deb package) >>"$folder/log" 2>&1 || true
  try_prefix "$folder/package/usr"
fi

cat >&2 <<END
The tests need a C++ compiler and GoogleTest. Install it (libgtest-dev on Debian and Ubuntu, gtest-devel on Fedora,
gtest on Arch), or name its sources or prefix: make test GTEST_DIR=/path/to/googletest. Details are in $folder/log.
END
exit 1
