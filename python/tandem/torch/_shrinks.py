"""softshrink and hardshrink as eager mode computes them.

PyTorch spells both out ahead of autograd, with another rounding and other gradients, so this edits Dynamo's graph."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph

from ._graph import dynamo_example_of, is_plain
from ._terms import constant, number_of, working_dtype

_IS_SOFT = {torch.nn.functional.softshrink: True, torch.hardshrink: False, "hardshrink": False}
_CPU_ROUNDS_BOUND = torch.__version__ >= "2.14"


class _Shrink(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bound: float, is_soft: bool) -> Tensor:
        ctx.save_for_backward(x)
        ctx.bound, ctx.is_soft = bound, is_soft
        if not is_soft:
            return torch.where(x.abs() <= bound, 0, x)
        if _CPU_ROUNDS_BOUND or not x.is_cpu:
            bound = number_of(constant(bound, x.dtype).detail, x.dtype)
        wide = x.to(working_dtype(x.dtype))
        return torch.where(wide.abs() <= bound, 0, wide - wide.sign() * bound).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        op = torch.ops.aten.softshrink_backward if ctx.is_soft else torch.ops.aten.hardshrink_backward
        return op(gradient, *ctx.saved_tensors, ctx.bound), None, None


def _shrink(x: Tensor, bound: float, is_soft: bool) -> Any:
    return _Shrink.apply(x, bound, is_soft)


def respell_shrinks(graph: Graph) -> None:
    for node in list(graph.nodes):
        if node.op in ("call_function", "call_method") and node.target in _IS_SOFT:
            given = {"lambd": 0.5} | dict(zip(("input", "lambd"), node.args, strict=False)) | dict(node.kwargs)
            if given.keys() != {"input", "lambd"} or not is_plain(result := dynamo_example_of(node)):
                continue
            bound = given["lambd"]
            if (
                result.is_floating_point()
                and isinstance(bound, int | float)
                and 0 <= bound <= torch.finfo(result.dtype).max
            ):
                with graph.inserting_before(node):
                    ours = graph.call_function(_shrink, (given["input"], bound, _IS_SOFT[node.target]))
                node.replace_all_uses_with(ours, propagate_meta=True)
                graph.erase_node(node)
