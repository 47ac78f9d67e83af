"""Kernels that several files of tests use."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tandem as td

ROOT = Path(__file__).parents[2]
X = np.arange(1, 9, dtype=np.float32)


def add_kernel(x_ref: td.Ref, y_ref: td.Ref, out_ref: td.Ref) -> None:
    out_ref[...] = x_ref[...] + y_ref[...]


@td.jit
def add(x: td.Operand, y: td.Operand, *, block: int = 128) -> Any:
    spec = td.BlockSpec((block,), lambda i: i)
    return td.pallas_call(add_kernel, x, grid=td.cdiv(x.shape[0], block), in_specs=[spec, spec], out_specs=spec)(x, y)


@td.jit
def increment(x: td.Operand) -> None:
    i = td.parallel(td.cdiv(x.shape[0], 128))
    before = td.window(x, block=(128,), index=i)
    td.output(x.shape, x.dtype, block=(128,), index=i, alias=x)[...] = before[...] + 1


histogram = td.pallas_call(
    lambda keys, out: td.atomic_add(out, keys[...], 1),
    td.ShapeDtypeStruct((64,), td.int32),
    out_specs=td.BlockSpec(partial=True),
)


def run(function: Callable[..., Any], *arrays: Any, like: Any = X) -> Any:
    """The value of a function of whole arrays."""

    def kernel(*refs: td.Ref) -> None:
        refs[-1][...] = function(*(ref[...] for ref in refs[:-1]))

    return td.pallas_call(kernel, like, interpret="checked")(*arrays)


def run_examples(page: str) -> dict[str, Any]:
    """Runs the Python code of a page of the docs, and gives the names that it defines."""
    names: dict[str, Any] = {}
    for code in re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE):
        if "torch.compile" in code:
            pytest.importorskip("tandem.torch")  # a checkout has no entry point to register the backend
        exec(code, names)
    return names
