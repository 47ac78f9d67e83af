"""Sends scaled_dot_product_attention and its backward to the ready operators.

It rewrites Dynamo's graph, since by the time of ATen's PyTorch has already chosen one of its own kernels."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.fx.node import map_arg

import tandem as td

from ._graph import dynamo_example_of, is_plain

NAMESPACE = "tandem"
HOPPER = 9, 0
NARROW_HEAD, WIDE_HEAD, WIDEST_MASKED_HEAD, MASKED_HEAD_STEP = 64, 128, 256, 16
_DTYPES = torch.float16, torch.bfloat16, torch.float32
_PARAMETERS = "q", "k", "v", "attn_mask", "dropout_p", "is_causal"
_RENAMED = {"query": "q", "key": "k", "value": "v"}
# What models do between repeating their keys and attending. None of it changes a tensor.
_PURE = "getitem size unsqueeze expand reshape view flatten transpose repeat_interleave contiguous to add mul"
_NUMBERS = torch.SymInt, torch.SymFloat, torch.SymBool
_SCHEMA = "Tensor q, Tensor k, Tensor v, Tensor? mask, bool causal, float? scale, str options"


@functools.cache
def _operator(name: str, options: str) -> td.Kernel:
    """An op's arguments cannot hold a dict, so the options come as its text."""
    kernel: td.Kernel = getattr(td.ops, name)
    return kernel.options(**ast.literal_eval(options))


def _result(q: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    return torch.empty_permuted(q.shape, order, dtype=q.dtype, device=q.device)


def _result_and_lse(q: torch.Tensor, order: Sequence[int]) -> tuple[torch.Tensor, ...]:
    return _result(q, order), q.new_empty(q.shape[:3], dtype=torch.float32)


def _define(name: str, more: str, results: str, allocate: Any, by_name: Sequence[str] = ()) -> Any:
    """`allocate` gets q, k, v and the `more` arguments, of which those in `by_name` go to the operator."""

    def fake(q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float | None, options: str, *rest: Any) -> Any:
        return allocate(q, k, v, *rest)

    def run(q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float | None, options: str, *rest: Any) -> Any:
        out, arrays = allocate(q, k, v, *rest), dict(zip(by_name, rest, strict=False))
        return _operator(name, options)(q, k, v, mask=mask, causal=causal, scale=scale, out=out, **arrays)

    op = torch.library.custom_op(
        f"{NAMESPACE}::{name}", run, mutates_args=(), schema=f"({_SCHEMA}, {more}) -> {results}"
    )
    op.register_fake(fake)
    return op


_forward = _define("attention", "int[] order", "Tensor", lambda q, k, v, order: _result(q, order))
_with_lse = _define(
    "attention_with_lse", "int[] order", "(Tensor, Tensor)", lambda q, k, v, order: _result_and_lse(q, order)
)
_backward = _define(
    "attention_backward",
    "Tensor o, Tensor lse, Tensor grad",
    "(Tensor, Tensor, Tensor)",
    lambda q, k, v, *_: tuple(map(torch.empty_like, (q, k, v))),
    ("o", "lse", "grad"),
)


def _remember(ctx: Any, inputs: Sequence[Any], output: Sequence[torch.Tensor]) -> None:
    ctx.save_for_backward(*inputs[:4], *output)
    ctx.settings = inputs[4:7]
    ctx.mark_non_differentiable(output[1])


def _differentiate(ctx: Any, grad: torch.Tensor, _: Any) -> tuple[torch.Tensor | None, ...]:
    *inputs, o, lse = ctx.saved_tensors
    return *_backward(*inputs, *ctx.settings, o, lse, grad), *[None] * 5


_with_lse.register_autograd(_differentiate, setup_context=_remember)


def _attend(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    mask: torch.Tensor | None,
    causal: bool,
    scale: float | None,
    options: str,
    order: Sequence[int],
    dtype: torch.dtype,
) -> Any:
    """Under autocast, `dtype` is not the inputs'. PyTorch's causal mask starts at the first key, and not the last."""
    q, k, v = (x.to(dtype).squeeze(2) if x.dim() == 5 else x.to(dtype) for x in (q, k, v))
    if mask is not None and mask.is_floating_point() and torch.is_autocast_enabled(q.device.type):
        mask = mask.to(dtype)  # f32's least number becomes minus infinity
    if causal and k.shape[2] != q.shape[2]:
        k, v = k[:, :, : q.shape[2]], v[:, :, : q.shape[2]]
    if torch.is_grad_enabled() and any(x.requires_grad for x in (q, k, v)):
        return _with_lse(q, k, v, mask, causal, scale, options, order)[0]
    return _forward(q, k, v, mask, causal, scale, options, order)


def _suits(given: dict[str, Any], result: torch.Tensor) -> bool:
    q, k, v, mask, scale = (given.get(name) for name in ("q", "k", "v", "attn_mask", "scale"))
    tensors: list[Any] = [q, k, v, result]
    if not all(is_plain(x) and x.dim() == 4 for x in tensors) or result.dtype not in _DTYPES:
        return False
    if mask is not None and (not is_plain(mask) or mask.requires_grad or given.get("is_causal")):
        return False
    numbers = given.get("dropout_p", 0), given.get("is_causal", False), 1 if scale is None else scale
    if not all(isinstance(x, int | float) for x in numbers) or numbers[0] or not numbers[2] > 0:
        return False
    q, k, v = (x.shape for x in tensors[:3])
    conditions = [q[0] == k[0], q[1] == result.shape[1], *(ours == theirs for ours, theirs in zip(k, v, strict=True))]
    return all(map(guard_or_false, [*conditions, not numbers[1] or q[2] <= k[2]]))


def _is_quicker(given: dict[str, Any], result: torch.Tensor) -> bool:
    """Than cuDNN's, which PyTorch takes. That one is slow with a mask, and only its backward of wide heads is ahead."""
    if not result.is_cuda or result.dtype == torch.float32 or torch.cuda.get_device_capability(result.device) != HOPPER:
        return False
    size = result.shape[-1]
    if given.get("attn_mask") is not None:
        return all(map(guard_or_false, (size % MASKED_HEAD_STEP == 0, size <= WIDEST_MASKED_HEAD)))
    is_ahead_when_wide = given.get("is_causal") is True or not result.requires_grad
    return any(map(guard_or_false, (size == NARROW_HEAD, is_ahead_when_wide and size == WIDE_HEAD)))


def _op_name(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def _unrepeated(x: Node, attention: Node) -> Node | None:
    """The tensor whose heads x repeats, if it is still as it was. It may have an axis of 1 after the heads."""
    if _op_name(x) not in ("reshape", "flatten", "repeat_interleave") or not x.args:
        return None
    source, shape = x.all_input_nodes[0], dynamo_example_of(x).shape
    if _op_name(x) == "repeat_interleave":
        given = dict(zip(("input", "repeats", "dim"), x.args, strict=False)) | x.kwargs
        if not isinstance(given.get("repeats"), int) or given.get("dim") not in (1, -3):
            return None
    else:
        if _op_name(source) != "expand" or dynamo_example_of(source).dim() != 5:
            return None
        batch, heads, repeats, *rest = dynamo_example_of(source).shape
        source = source.all_input_nodes[0]
        wanted = [*zip(shape, (batch, heads * repeats, *rest), strict=True)]
        wanted += zip(dynamo_example_of(source).shape, (batch, heads, 1, *rest), strict=False)
        if dynamo_example_of(source).dim() != 5 or not all(guard_or_false(ours == theirs) for ours, theirs in wanted):
            return None
    between = itertools.takewhile(lambda node: node is not attention, _nodes_after(x))
    return source if all(map(_changes_no_tensor, between)) else None


def _changes_no_tensor(node: Node) -> bool:
    return isinstance(dynamo_example_of(node), _NUMBERS) or (
        _op_name(node) in _PURE.split() and "out" not in node.kwargs
    )


def _nodes_after(node: Node) -> Iterator[Node]:
    while True:
        yield (node := node.next)


def _with_grouped_heads(given: dict[str, Any], attention: Node) -> dict[str, Any]:
    """Models repeat their keys and values for each head of a group, which the operator does as it reads them."""
    k, v = (_unrepeated(given[name], attention) for name in "kv")
    if k and v and guard_or_false(dynamo_example_of(k).shape[1] == dynamo_example_of(v).shape[1]):
        return given | {"k": k, "v": v}
    return given


def lower_attention(graph: Graph, options: td.Options) -> None:
    for node in graph.find_nodes(op="call_function", target=torch.nn.functional.scaled_dot_product_attention):
        given = dict(zip(_PARAMETERS, node.args, strict=False))
        given |= {_RENAMED.get(name, name): x for name, x in node.kwargs.items()}
        examples: Any = map_arg(given, dynamo_example_of)
        result = dynamo_example_of(node)
        is_wanted = is_plain(result) and (options.get("invariant") or _is_quicker(examples, result))
        if not (is_wanted and _suits(examples, result)):
            continue
        given = _with_grouped_heads(given, node)
        # Views of the result were traced with PyTorch's strides.
        order = list(result.dim_order())
        placed = {"on": "interp", **options} if result.is_cpu else {**options, "on": None}
        settings = bool(given.get("is_causal")), given.get("scale"), repr(placed), order, result.dtype
        node.target, node.kwargs = _attend, {}
        node.args = (given["q"], given["k"], given["v"], given.get("attn_mask"), *settings)
