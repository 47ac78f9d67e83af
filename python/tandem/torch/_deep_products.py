"""Keeps a long matrix product on the CPU as accurate as eager's.

The interpreter adds a dot's products one by one, and a large sum drops what small ones add. The gradient of a language
model's head has 50,000 of those, and would be a hundred times as far off as with a BLAS, which sums in parts too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

import tandem as td

from ._steps import Launch
from ._terms import NARROW_FLOATS

PART = 1024


def may_be_deep(launch: Launch, options: td.Options) -> bool:
    """Devices, and the interpreter where it predicts one, keep their own order. Narrow floats hide the error."""
    if launch.depth is None or options.get("on") not in ("interp", "checked") or options.get("like"):
        return False
    is_shallow = isinstance(launch.depth, int) and launch.depth <= PART
    return not is_shallow and launch.inputs["a"].view.memory.dtype not in NARROW_FLOATS


def in_parts(gemm: td.Kernel, options: td.Options) -> Callable[..., Any]:
    """Each part's sum is the next one's bias. They start at fixed places, so this is as invariant as `gemm` is."""
    plain = td.ops.gemm.options(**options)

    def run(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None = None, **rest: Any) -> Any:
        *first, last = zip(a.split(PART, -1), b.split(PART, -1), strict=True)
        for part in first:
            bias = plain(*part, bias=bias)
        return gemm(*last, bias=bias, **rest)

    return run
