"""Turns groups and products into launches: a recipe for the kernel, and the arrays and numbers of its call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

import tandem as td

from ._kernels import (
    Instruction,
    Recipe,
    Table,
    Window,
    fused_kernel,
    gemm_kernel,
    input_names,
    name_of_fused,
    name_of_kernel,
)
from ._sizes import Hint, Size, Sizes, canonical
from ._steps import Array, Group, Launch, Product, device_of
from ._terms import Term, View, cast, in_order, rewrite, size_term, term, unwidened, working_dtype
from ._tiling import choose_block


def _array(view: View, sizes: Sizes) -> Array:
    """With a size of 1 along each axis that repeats."""
    return Array(tuple(1 if stride == 0 else size for size, stride in zip(sizes, view.strides, strict=True)), view)


def _operand(view: View, sizes: Sizes, hint: Hint) -> tuple[Window | Table, Array]:
    if not view.indexed:
        return Window(view.memory.dtype, tuple(stride != 0 for stride in view.strides)), _array(view, sizes)
    spans = {n: span for n, span in enumerate(zip(sizes, view.strides, strict=True)) if span[1] != 0}
    spans |= {~n: axis for n, axis in enumerate(view.indexed)}
    axes = tuple(sorted(spans, key=lambda axis: -hint(spans[axis][1])))
    bounds = tuple(axis.size if isinstance(axis.size, int) else None for axis in view.indexed)
    shape, strides = zip(*(spans[axis] for axis in axes), strict=True)
    return Table(view.memory.dtype, axes, bounds), Array(shape, View(view.buffer, strides, view.offset))


def _instructions(roots: Sequence[Term]) -> tuple[tuple[Instruction, ...], tuple[int, ...], list[View], list[Size]]:
    """Also gives the roots' numbers, and what the loads and the sizes stand for."""
    roots = [unwidened(root) for root in roots]
    numbers = {x: n for n, x in enumerate(in_order(roots))}
    bound: dict[str, list[Any]] = {"load": [], "size": []}
    instructions = []
    for x in numbers:
        detail = x.detail
        if x.op in bound:
            detail = len(bound[x.op])
            bound[x.op].append(x.detail)
        instructions.append(Instruction(x.op, x.dtype, tuple(numbers[arg] for arg in x.args), detail))
    return tuple(instructions), tuple(numbers[root] for root in roots), bound["load"], bound["size"]


def _spelled_out(x: Term) -> Term:
    """An index as arithmetic on coordinates."""
    if x.op != "index":
        return x
    total = size_term(x.detail.offset, torch.int64)
    for axis, stride in enumerate(x.detail.strides):
        if stride != 0:
            total += term("coordinate", torch.int64, detail=axis) * size_term(stride, torch.int64)
    return total


class _Part(NamedTuple):
    """One group's share of a launch."""

    recipe: Recipe
    inputs: list[Array]
    numbers: dict[str, Size]
    outputs: list[Array]
    growing_row: tuple[tuple[int, Size], ...]


def _part(group: Group, part: int, hint: Hint) -> _Part:
    group = group if group.cut else group.merged(hint)
    if not group.sizes:
        group = group.over((1,), (), lambda _: [1])
    instructions, results, loads, scalars = _instructions(rewrite(group.stores.values(), _spelled_out))
    stores = [] if group.is_check else list(group.stores)
    inputs, outputs = ([_operand(view, group.sizes, hint) for view in views] for views in (loads, stores))
    recipe = Recipe(
        choose_block(group, hint),
        tuple(operand for operand, _ in inputs),
        tuple(operand for operand, _ in outputs),
        tuple(loads.index(view) if view in loads else None for view in stores),
        instructions,
        () if instructions[-1].op in ("check", "scatter") else results,
    )
    numbers = {f"number{part}_{n}": scalar for n, scalar in enumerate(scalars)}
    for view in stores:
        numbers |= {f"bound{part}_{n}": x.size for n, x in enumerate(view.indexed) if not isinstance(x.size, int)}
    for n, (axis, size) in enumerate(zip(recipe.axes, group.sizes, strict=True)):
        if not axis.is_constant and not any(isinstance(x, Window) and x.varies[n] for x in recipe.inputs):
            numbers[f"size{part}_{n}"] = canonical(size)
    row = tuple(
        (axis.side or 1, group.sizes[n] if axis.grows else 1) for n, axis in enumerate(recipe.axes) if axis.is_row
    )
    return _Part(
        recipe,
        [array for _, array in inputs],
        numbers,
        [Array(x.view.memory.sizes, x.view) if group.cut else x for _, x in outputs],
        row if any(axis.grows for axis in recipe.axes) else (),
    )


def fused_launch(groups: Sequence[Group], hint: Hint) -> Launch:
    parts = [_part(group, n, hint) for n, group in enumerate(groups)]
    recipes, inputs = tuple(part.recipe for part in parts), [array for part in parts for array in part.inputs]
    flags = [Array((1,), View(group.writes[0], (1,))) for group in groups if group.is_check]
    return Launch(
        name_of_fused(recipes),
        fused_kernel(recipes),
        dict(zip(input_names(len(inputs)), inputs, strict=True)),
        {name: number for part in parts for name, number in part.numbers.items()},
        [*(array for part in parts for array in part.outputs), *flags[:1]],
        frozenset().union(*(group.origins for group in groups)),
        parts[0].growing_row,
    )


def _only_stores(gemm: Product) -> bool:
    dtype = gemm.a.memory.dtype
    total = term("product", working_dtype(dtype))
    return gemm.out.memory.dtype == dtype and gemm.epilogue in (total, cast(total, dtype))


def product_launch(gemm: Product) -> Launch:
    a, b, out = gemm.matrices
    inputs = {"a": a, "b": b}
    if gemm.bias:
        inputs["bias"] = _array(gemm.bias, gemm.sizes)
    name, kernel = "gemm", td.ops.gemm
    if not _only_stores(gemm):
        instructions, _, extras, _ = _instructions([gemm.epilogue])
        name = name_of_kernel("gemm", instructions)
        kernel = gemm_kernel(instructions, len(extras), gemm.out.memory.dtype)
        inputs |= dict(zip(input_names(len(extras)), (_array(view, gemm.sizes) for view in extras), strict=True))
    is_f32_on_gpu = gemm.a.memory.dtype == torch.float32 and device_of(gemm).type == "cuda"
    numbers = {"tf32": 1} if is_f32_on_gpu and torch.backends.cuda.matmul.fp32_precision == "tf32" else {}
    return Launch(name, kernel, inputs, numbers, [out], gemm.origins, depth=gemm.depth)
