#!/bin/sh
# Installs the package twice, from the wheel in build/dist and from git, into clean environments outside the checkout,
# and runs the README's examples in each. Those that need PyTorch or Triton borrow the ones that $PYTHON has.
set -eu
python=${PYTHON:-python3}
checkout=$(pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH TANDEM_NVRTC MAKEFLAGS MAKELEVEL
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 TANDEM_CACHE_DIR="$work/cache"
borrowed=$("$python" -c 'import site; print(*site.getsitepackages(), sep="\n")')
awk '/^```/ { inside = $0 == "```python"; count += inside; next } inside { print > ("readme" count ".py") }' \
  "$checkout/README.md"

cat >triton_program.py <<'END'
import torch, triton, triton.language as tl

@triton.jit
def double(x, out):
    tl.store(out + tl.arange(0, 4), 2 * tl.load(x + tl.arange(0, 4)))

double[(1,)](torch.arange(4), out := torch.empty(4, dtype=torch.int64))
print(out.tolist())  # prints [0, 2, 4, 6]
END

cat >beside_torch.py <<'END'
import importlib, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
import tandem, torch

model, x = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU()), torch.randn(512, 512)
torch.testing.assert_close(torch.compile(model, backend="tandem")(x), model(x))
print(len({line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}), "OpenMP")  # prints 1 OpenMP
END

# check SCRIPT COMMAND...: the command succeeds, and prints what the script's comments say that it does.
check() {
  wanted=$(sed -n 's/.*# prints //p' "$1")
  shift
  printed=$("$@")
  [ -z "$wanted" ] || [ "$printed" = "$wanted" ] || { echo "$*: printed '$printed', not '$wanted'" >&2; exit 1; }
}

"$python" -m venv from-wheel
from-wheel/bin/pip install "$(echo "$checkout"/build/dist/*manylinux*.whl)[cuda13]"
from-wheel/bin/python - <<'END'
import sys, tandem as td
td.ops.softmax.compile(td.ShapeDtypeStruct((8, 8), td.float32), target="sm_90a")
for library in "libnvrtc", "libgomp":
    loaded = [line for line in open("/proc/self/maps") if library in line]
    assert loaded and all(sys.prefix in line for line in loaded), (library, loaded)
END
echo "from-wheel: it brings its own OpenMP, and NVIDIA's wheel compiles a kernel"

# This one compiles the whole library afresh, and its speed is not in question.
"$python" -m venv from-git
CFLAGS=-O0 from-git/bin/pip install "git+file://$checkout"

for environment in from-wheel from-git; do
  run=$environment/bin/python
  packages=$(echo "$environment"/lib/python*/site-packages)
  [ -f "$packages/tandem/py.typed" ]
  for script in $(grep -LE 'import (torch|triton)' readme*.py); do check "$script" "$run" "$script"; done
  echo "$borrowed" >"$packages/borrowed.pth"
  for script in $(grep -lE 'import (torch|triton)' readme*.py); do check "$script" "$run" "$script"; done
  check triton_program.py "$run" -m tandem --on checked triton_program.py
  check beside_torch.py "$run" beside_torch.py tandem torch
  check beside_torch.py "$run" beside_torch.py torch tandem
  echo "$environment: the README's examples run, and share one OpenMP with PyTorch in either order of import"
done
