#!/bin/sh
# Installs the package twice, from a wheel and from git, into clean environments outside the checkout, and runs the
# README's example in each.
set -eu
python=${PYTHON:-python3}
checkout=$(pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
sed -n '/^```python$/,/^```$/{/^```/!p;/^```$/q}' README.md > "$work/example.py"
cd "$work"
unset PYTHONPATH TANDEM_NVRTC MAKEFLAGS MAKELEVEL
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

"$python" -m venv from-wheel
from-wheel/bin/pip wheel --no-deps "$checkout"
from-wheel/bin/pip install "$(echo ./tandem_kernels-*-cp311-abi3-*.whl)[cuda13]"
# This one compiles the whole library afresh, and its speed is not in question.
"$python" -m venv from-git
CFLAGS=-O0 from-git/bin/pip install "git+file://$checkout"

for environment in from-wheel from-git; do
  [ "$("$environment/bin/python" example.py)" = "[[ 4. 32.]]" ]
  "$environment/bin/python" - <<'END'
import importlib.metadata, importlib.resources
assert importlib.resources.files("tandem").joinpath("py.typed").is_file()
assert importlib.metadata.entry_points(group="torch_dynamo_backends")["tandem"].value == "tandem.torch:backend"
END
  echo "$environment: the README's example runs"
done

TANDEM_CACHE_DIR=$work/cache from-wheel/bin/python - <<'END'
import sys, tandem as td
td.ops.softmax.compile(td.ShapeDtypeStruct((8, 8), td.float32), target="sm_90a")
loaded = [line for line in open("/proc/self/maps") if "libnvrtc" in line]
assert loaded and all(sys.prefix in line for line in loaded), loaded
END
echo "from-wheel: NVIDIA's wheel compiles a kernel"
