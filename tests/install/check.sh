#!/bin/sh
# Installs under a temporary prefix. There it builds the README's program as C with pkg-config and as C++20 with CMake,
# against both libraries, and holds each one's output against the README's. Then it runs the README's commands.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
prefix=$work/prefix
checkout=$PWD
fail() { echo "install-check: $*" >&2; exit 1; }

$MAKE install PREFIX="$prefix" >/dev/null
sed -n '/^```c$/,/^```$/{/^```/!p}' README.md | tee "$work/readme.c" >"$work/readme.cc"
expected=$(sed -n 's|.*/\* prints \(.*\) \*/|\1|p' "$work/readme.c")
[ -n "$expected" ] || fail "the README's program does not say what it prints"
cp tests/install/CMakeLists.txt "$work"
cd "$work"

nm -D --defined-only "$prefix/lib/libtandem.so" | awk '{ print $3 }' | sort >exported
echo '#include <tandem.h>' | cc -E -P -I"$prefix/include" - | tr '\n;' ' \n' |
  sed -n 's/.*visibility("default")))[^(]*\<\(td_[a-z0-9_]*\) *(.*/\1/p' | sort -u >declared
diff declared exported >&2 || fail "the library must export what tandem.h declares (<), and nothing else (>)"
nm -g --defined-only "$prefix/lib/libtandem.a" | awk 'NF == 3 && $3 !~ /^td_/ { print; found = 1 } END { exit found }' ||
  fail "every global name of the static library must start with td_"
readelf -d "$prefix/lib/libtandem.so" | grep NEEDED | grep -Ev 'lib(c|m|dl|pthread|g?omp)\.so|ld-linux' &&
  fail "the library must need only libc, libm and OpenMP"
for header in "$prefix"/include/tandem/*.h; do
  echo "#include <tandem/${header##*/}>" | cc -std=c11 -I"$prefix/include" -fsyntax-only -xc -
done

export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
strict="-std=c11 -Wall -Wextra -pedantic -Wshadow -Werror"
cc $strict readme.c $(pkg-config --cflags --libs tandem) -Wl,-rpath,"$prefix/lib" -o c-shared
cc $strict readme.c $(pkg-config --static --cflags --libs tandem | sed 's/-ltandem/-l:libtandem.a/') -o c-static
{ cmake -S . -B cxx -DCMAKE_PREFIX_PATH="$prefix" && MAKEFLAGS='' cmake --build cxx; } >cmake.log 2>&1 ||
  fail "$(cat cmake.log)"
for program in c-shared c-static cxx/shared cxx/static; do
  printed=$(TANDEM_MODE=checked "./$program")
  [ "$printed" = "$expected" ] || fail "$program printed '$printed', and the README says '$expected'"
done
sed -n 's|^build/tandem |prefix/bin/tandem |p' "$checkout/README.md" >commands.sh
sh -e commands.sh >run.log 2>&1 || fail "$(tail run.log)"
[ -s gemm.html ] || fail "the README's commands wrote no page"

$MAKE -C "$checkout" uninstall PREFIX="$prefix" >/dev/null
[ -z "$(find "$prefix" ! -type d)" ] || fail "make uninstall left files"
echo "install-check: C and C++20 programs run against the installed libraries"
