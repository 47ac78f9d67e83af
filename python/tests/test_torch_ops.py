"""PyTorch's own cases: its sweep of layouts, and the samples of its OpInfo database."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import os
import sys
import types
import unittest
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch.utils._pytree import tree_leaves
from torch_support import compiled, needs_cuda, on_each_device, randn, runs_in_tandem

import tandem.torch

KINDS: dict[str, Callable[[str, torch.dtype], torch.Tensor]] = {
    "dense": lambda device, dtype: randn(10, 10, device=device, dtype=dtype),
    "transposed": lambda device, dtype: randn(10, 10, device=device, dtype=dtype).t(),
    "strided": lambda device, dtype: randn(20, 30, device=device, dtype=dtype)[10:, 10::2],
    "broadcast1": lambda device, dtype: randn(10, device=device, dtype=dtype),
    "broadcast2": lambda device, dtype: randn(1, 10, 1, device=device, dtype=dtype),
    "broadcast3": lambda device, dtype: randn(1, device=device, dtype=dtype),
    "double": lambda device, dtype: randn(10, 10, device=device, dtype=torch.float64),
    "int": lambda device, dtype: torch.arange(10, device=device, dtype=torch.int32),
}


@pytest.mark.parametrize(("first", "second"), list(itertools.product(KINDS, KINDS)))
@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        pytest.param("cpu", torch.float32, id="cpu"),
        pytest.param("cuda", torch.float32, id="cuda", marks=needs_cuda),
        pytest.param("cuda", torch.float16, id="cuda-f16", marks=needs_cuda),
    ],
)
def test_sweep(device: str, dtype: torch.dtype, first: str, second: str) -> None:
    a, b = KINDS[first](device, dtype), KINDS[second](device, dtype)
    before = a.clone(), b.clone()
    runs_in_tandem(lambda a, b: a + b, a, b, kernels=1, rtol=0, atol=0)
    torch.testing.assert_close((a, b), before, rtol=0, atol=0)


OPS = """
    abs acos add addcdiv addcmul addmm addmv addr all amax amin aminmax any argmax argmin asin atan atan2 atanh baddbmm
    bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm ceil clamp clamp_max
    clamp_min copysign cos cosh count_nonzero cumprod cumsum deg2rad div.floor_rounding div.no_rounding_mode
    div.trunc_rounding dot eq erf erfc exp exp2 expm1 floor floor_divide fmax fmin fmod frac full_like ge gt heaviside
    isfinite isinf isnan isneginf isposinf le lerp linalg.vector_norm log log10 log1p log2 log_softmax logaddexp
    logical_and logical_not logical_or logical_xor logit logsumexp lt masked_fill max.reduction_with_dim maximum mean
    min.reduction_no_dim minimum mm mul mv nan_to_num nansum ne neg nn.functional.elu nn.functional.gelu
    nn.functional.glu nn.functional.group_norm nn.functional.hardsigmoid nn.functional.hardswish nn.functional.hardtanh
    nn.functional.huber_loss nn.functional.layer_norm nn.functional.leaky_relu nn.functional.linear
    nn.functional.logsigmoid nn.functional.mish nn.functional.mse_loss nn.functional.prelu nn.functional.relu
    nn.functional.rms_norm nn.functional.silu nn.functional.softplus outer pow prod rad2deg reciprocal remainder round
    rsqrt rsub sigmoid sign signbit sin sinc sinh softmax sqrt square std sub sum tan tanh tril triu trunc var var_mean
    where xlogy
    cat constant_pad_nd gather index_add index_copy index_fill index_select nn.functional.cross_entropy
    nn.functional.pad.reflect nn.functional.pad.replicate scatter_add select_scatter slice_scatter stack
"""
SUMS_OF_PRODUCTS = ("addmm", "addmv", "baddbmm", "bmm", "dot", "mm", "mv", "nn.functional.linear")
# TEST_TORCH_SAMPLES=1000 takes them all.
SAMPLES = int(os.environ.get("TEST_TORCH_SAMPLES", 3))


@functools.cache
def database() -> dict[str, Any]:
    if "expecttest" not in sys.modules and not importlib.util.find_spec("expecttest"):
        # PyTorch's test utilities import it only for a base class.
        sys.modules["expecttest"] = stand_in = types.ModuleType("expecttest")
        vars(stand_in).update(TestCase=unittest.TestCase, ACCEPT=False)
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db}


def is_for_tandem(name: str, sample: Any, device: str) -> bool:
    """Empty tensors, results on another device, and indexing where there is no axis are PyTorch's."""
    arguments = tree_leaves((sample.input, sample.args, sample.kwargs))
    is_empty = any(isinstance(x, torch.Tensor) and x.numel() == 0 for x in arguments)
    has_no_axis = name.startswith(("gather", "index", "scatter")) and sample.input.dim() == 0
    return not is_empty and not has_no_axis and sample.kwargs.get("device", device) == device


@on_each_device
@pytest.mark.parametrize("name", OPS.split())
def test_opinfo(name: str, device: str) -> None:
    op = database()[name]
    dtype = torch.float32 if torch.float32 in op.supported_dtypes(device) else torch.int32
    samples = [sample for sample in op.sample_inputs(device, dtype) if is_for_tandem(name, sample, device)]
    samples = samples[::-1][:: -(-len(samples) // SAMPLES)]
    function = op.get_op()

    def run_all(calls: list[tuple[Any, ...]]) -> list[Any]:
        return [function(first, *args, **kwargs) for first, args, kwargs in calls]

    calls = [(sample.input, sample.args, sample.kwargs) for sample in samples]
    with tandem.torch.report() as report:
        actual = compiled(run_all)(calls)
    assert report.fused
    assert not report.fallbacks, report
    # The samples are up to 9 in size, and a sum of their products that cancels shows its order in the last bits of 81.
    tolerances: dict[str, Any] = {"rtol": 1e-5, "atol": 1e-4} if name in SUMS_OF_PRODUCTS else {}
    torch.testing.assert_close(actual, run_all(calls), equal_nan=True, **tolerances)


def test_there_are_a_hundred_ops() -> None:
    assert len(set(OPS.split()) & database().keys()) >= 100
