"""What the tests of tandem.torch share."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch.utils._pytree import tree_leaves

import tandem.torch

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
# TEST_TORCH_ON=opencl runs the CPU cases through the generator.
CPU_MODE = os.environ.get("TEST_TORCH_ON", "checked")


def compiled(function: Callable[..., Any], *, dynamic: bool | None = False, on: str = CPU_MODE, **options: Any) -> Any:
    torch.compiler.reset()
    return torch.compile(function, backend="tandem", fullgraph=True, dynamic=dynamic, options={"on": on, **options})


def randn(*shape: int, device: str, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape).to(device, dtype)


def widened(x: Any) -> Any:
    return x.double() if isinstance(x, torch.Tensor) and x.is_floating_point() else x


def layouts(results: Any) -> list[tuple[int, ...]]:
    """The strides that matter: those along axes longer than 1."""
    return [x.squeeze().stride() for x in tree_leaves(results)]


def matches_eager(function: Callable[..., Any], *args: Any, **tolerances: Any) -> tandem.torch.Report:
    """Compares values, dtypes and strides."""
    with tandem.torch.report() as report:
        actual = compiled(function)(*args)
    expected = function(*args)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)
    assert layouts(actual) == layouts(expected)
    return report


def runs_in_tandem(function: Callable[..., Any], *args: Any, kernels: int, **tolerances: Any) -> tandem.torch.Report:
    report = matches_eager(function, *args, **tolerances)
    assert not report.fallbacks, report
    assert len(report.fused) == kernels, report
    return report
