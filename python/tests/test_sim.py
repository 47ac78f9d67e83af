"""The simulator as a mode."""

from typing import Any

import numpy as np
import pytest
from kernels import add

import tandem as td


@td.jit
def matmul(a: td.Operand, b: td.Operand) -> Any:
    def kernel(a_ref: td.Ref, b_ref: td.Ref, out_ref: td.Ref) -> None:
        out_ref[...] = td.dot(a_ref[...], b_ref[...])

    return td.pallas_call(kernel, td.ShapeDtypeStruct((64, 64), td.float32))(a, b)


@pytest.mark.parametrize("mode", ["sim:sm_90a", "sim:sm_80", "sim:sm_86", "sim:sm_89", "sim:sm_100", "sim:sm_120"])
def test_it_runs_every_cuda_target(mode: str) -> None:
    x = np.arange(1000, dtype=np.float32)
    np.testing.assert_array_equal(add(x, x[::-1], on=mode), np.full(1000, 999))
    a, b = np.random.default_rng(1).integers(-3, 4, (2, 64, 64)).astype(np.float16)
    np.testing.assert_array_equal(matmul(a, b, on=mode), a.astype(np.float32) @ b.astype(np.float32))


def test_it_refuses_other_targets() -> None:
    with pytest.raises(td.ArgumentError, match="sim:sm_90a"):
        add.options(on="sim:opencl")
