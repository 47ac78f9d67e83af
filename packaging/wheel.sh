#!/bin/sh
# Builds build/dist/*.whl for glibc 2.28 and later, as PyTorch's wheels are, and the source archive that it is made from.
# The compiler, that glibc and the packaging tools come from conda-forge.
set -eu
glibc=2.28
most_bytes=2000000
tools=$PWD/build/manylinux
dist=$PWD/build/dist
machine=$(uname -m)
case $machine in x86_64) subdir=linux-64 ;; *) subdir=linux-$machine ;; esac

if [ ! -d "$tools" ]; then
  command -v micromamba >/dev/null || {
    echo "make wheel needs micromamba. 'pip wheel .' needs none, but its wheel is for this system alone." >&2
    exit 1
  }
  micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
    "gcc_$subdir=14" "sysroot_$subdir=$glibc" python=3.11 python-build wheel auditwheel patchelf
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH MAKEFLAGS MAKELEVEL CPPFLAGS LDFLAGS
export PATH="$tools/bin:$PATH" CC="$machine-conda-linux-gnu-gcc" CFLAGS=-O2
pyproject-build --outdir "$work" >"$work/log" 2>&1 || { cat "$work/log" >&2; exit 1; }

# OpenMP's library keeps its name, as PyTorch's copy does, so whichever is loaded first serves both. Under the new name
# that auditwheel would give it, two pools of threads would spin on the same cores.
cd "$work"
wheel unpack ./*.whl --dest unpacked >/dev/null
package=$(echo unpacked/*/tandem)
cp "$tools/lib/libgomp.so.1" "$package"
"$machine-conda-linux-gnu-strip" "$package"/*.so*
patchelf --set-rpath '$ORIGIN' "$package/_native.abi3.so"
wheel pack unpacked/* >/dev/null

rm -rf "$dist"
auditwheel repair --plat "manylinux_$(echo $glibc | tr . _)_$machine" --only-plat --wheel-dir "$dist" ./*.whl
cp ./*.tar.gz "$dist"
bytes=$(wc -c <"$(echo "$dist"/*.whl)")
echo "$(echo "$dist"/*.whl): $bytes bytes"
[ "$bytes" -lt $most_bytes ] || { echo "that is over $most_bytes" >&2; exit 1; }
