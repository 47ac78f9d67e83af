"""Traces fused groups and epilogues as tandem kernels. Groups that differ only in sizes and strides share one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

import tandem as td

from ._sizes import Hint, Size, Sizes, canonical
from ._steps import Group, Product, device_of
from ._terms import Term, View, cast, in_order, number_of, rewrite, size_term, term, unwidened, working_dtype
from ._tiling import STRIDED_BLOCK_ELEMENTS, Axis, choose_block

_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
DTYPES = frozenset({torch.bool, *_INTEGERS, torch.float16, torch.bfloat16, torch.float32, torch.float64})
# For later graphs to share. Each graph holds on to its own.
KEPT_KERNELS = 1024


class Instruction(NamedTuple):
    """A term that names its arguments, operand or scalar by number."""

    op: str
    dtype: torch.dtype
    args: tuple[int, ...]
    detail: Any


class Window(NamedTuple):
    dtype: torch.dtype
    varies: tuple[bool, ...]  # along each axis


@dataclass(frozen=True)
class Recipe:
    """All that a fused kernel's code depends on."""

    axes: tuple[Axis, ...]
    inputs: tuple[Window, ...]
    outputs: tuple[Window, ...]
    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]


class Array(NamedTuple):
    sizes: Sizes
    view: View


@dataclass(frozen=True)
class Launch:
    """kernel(**inputs, **numbers, out=outputs)"""

    name: str
    kernel: td.Kernel
    inputs: dict[str, Array]
    numbers: dict[str, Size]
    outputs: list[Array]
    # Where a row of changing length lies in one block: the side at first and the size, of each of its axes.
    growing_row: tuple[tuple[int, Size], ...] = ()


def _array(view: View, sizes: Sizes) -> Array:
    """With a size of 1 along each axis that repeats."""
    return Array(tuple(1 if stride == 0 else size for size, stride in zip(sizes, view.strides, strict=True)), view)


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


def _run(instructions: Sequence[Instruction], special: Callable[..., td.Value]) -> list[td.Value]:
    values: list[td.Value] = []
    for instruction in instructions:
        op, dtype, args, detail = instruction
        operands = [values[n] for n in args]
        if op == "constant":
            values.append(td.full((), number_of(detail, dtype), dtype))
        elif op == "cast":
            values.append(operands[0].astype(dtype))
        elif op == "bitcast":
            values.append(operands[0].view(dtype))
        elif op in ("load", "size", "coordinate", "product", "reduce", "scan"):
            values.append(special(op, detail, *operands).astype(dtype))
        else:
            values.append(td.apply(op, *operands))
    return values


def _identity(how: str, dtype: td.DType) -> float:
    if how in ("sum", "prod"):
        return int(how == "prod")
    if dtype.kind == "f":
        return math.inf if how == "min" else -math.inf
    limits = torch.iinfo(getattr(torch, dtype.name))
    return int(limits.max if how == "min" else limits.min)


class _Body:
    """One trace of a recipe."""

    def __init__(self, recipe: Recipe, arrays: Sequence[td.Operand]) -> None:
        self.axes = recipe.axes
        self.sizes = [self._size(n, recipe, arrays) for n in range(len(self.axes))]
        self.sides = self._sides()
        self.tiled = [n for n, side in enumerate(self.sides) if side]
        self.counts = [td.cdiv(size, side) if side else size for size, side in zip(self.sizes, self.sides, strict=True)]
        self.index = [
            0 if axis.is_row and not axis.is_cut else td.parallel(count)
            for axis, count in zip(self.axes, self.counts, strict=True)
        ]
        # Reductions mask a ragged row themselves, so the checked mode need not suspect a mean of counting its padding.
        fill = 0 if any(axis.is_ragged for axis in self.axes) else None
        self.inputs = [
            td.window(x, fill=fill, **self._spec(each)) for x, each in zip(arrays, recipe.inputs, strict=True)
        ]
        self.outputs = [td.output(dtype=operand.dtype, **self._spec(operand, True)) for operand in recipe.outputs]
        values = _run(recipe.instructions, self._special)
        for out, result in zip(self.outputs, recipe.results, strict=True):
            out[...] = values[result].astype(out.dtype)

    def _size(self, n: int, recipe: Recipe, arrays: Sequence[td.Operand]) -> Any:
        axis = self.axes[n]
        if axis.is_row and not axis.is_cut and not axis.grows:
            return axis.side
        carriers = (x.shape[n] for x, operand in zip(arrays, recipe.inputs, strict=True) if operand.varies[n])
        carried = next(carriers, None)
        return td.size(f"size{n}") if carried is None else carried

    def _sides(self) -> list[int | None]:
        """A row that has outgrown its block takes the room of the block's other rows."""
        sides = [axis.side or 1 for axis in self.axes]
        most = max(math.prod(sides), STRIDED_BLOCK_ELEMENTS // 2)
        for n, axis in enumerate(self.axes):
            while axis.grows and self.sizes[n] > sides[n]:
                sides[n] *= 2
        for n, axis in enumerate(self.axes):
            while not axis.is_row and sides[n] > 1 and math.prod(sides) > most:
                sides[n] //= 2
        return [side if axis.side else None for side, axis in zip(sides, self.axes, strict=True)]

    def _spec(self, operand: Window, is_output: bool = False) -> dict[str, Any]:
        shape, block, index = [], [], []
        for n, varies in enumerate(operand.varies):
            counts_parts = is_output and self.axes[n].is_cut
            shape.append(self.counts[n] if counts_parts else self.sizes[n] if varies else 1)
            block.append(self.sides[n] and (self.sides[n] if varies and not counts_parts else 1))
            index.append(self.index[n] if varies else 0)
        return {"shape": shape, "block": block, "index": index}

    def _coordinate(self, n: int) -> Any:
        side = self.sides[n]
        if not side:
            return self.index[n]
        return td.iota([side if axis == n else 1 for axis in self.tiled], self.tiled.index(n)) + self.index[n] * side

    def _special(self, op: str, detail: Any, x: td.Value | None = None) -> Any:
        if op == "load":
            return self.inputs[detail][...]
        if op == "size":
            return td.scalar(f"number{detail}", td.int64)
        if op == "coordinate":
            return td.asarray(self._coordinate(detail))
        assert x is not None
        row = [place for place, n in enumerate(self.tiled) if self.axes[n].is_row]
        shape = x.shape or (1,) * len(self.tiled)
        x = td.broadcast_to(x, [self.sides[n] or 1 if p in row else shape[p] for p, n in enumerate(self.tiled)])
        if op == "scan":
            return (td.cumsum if detail == "sum" else td.cumprod)(x, row[0])
        for n, axis in enumerate(self.axes):
            if axis.is_ragged:
                x = td.where(self._coordinate(n) < self.sizes[n], x, _identity(detail, x.dtype))
        return getattr(x, detail)(row, keepdims=True)


def _name(prefix: str, instructions: Sequence[Instruction]) -> str:
    ops = (x.detail if x.op in ("reduce", "scan") else x.op for x in instructions if x.args and x.op != "cast")
    return "_".join([prefix, *list(dict.fromkeys(ops))[:4]])


def _input_names(count: int) -> list[str]:
    return [f"in{n}" for n in range(count)]


@functools.lru_cache(KEPT_KERNELS)
def _fused_kernel(recipe: Recipe) -> td.Kernel:
    def body(*arrays: td.Operand) -> list[td.Ref]:
        return _Body(recipe, arrays).outputs

    return td.jit(body, name=_name("fused", recipe.instructions), inputs=_input_names(len(recipe.inputs)))


@functools.lru_cache(KEPT_KERNELS)
def _gemm_kernel(instructions: tuple[Instruction, ...], extras: int, dtype: torch.dtype) -> td.Kernel:
    def epilogue(product: td.Value, *inputs: td.Value) -> td.Value:
        return _run(instructions, lambda op, detail: product if op == "product" else inputs[detail])[-1].astype(dtype)

    return td.gemm_with(epilogue, name=_name("gemm", instructions), inputs=_input_names(extras), output_dtype=dtype)


def _spelled_out(x: Term) -> Term:
    """An index as arithmetic on coordinates."""
    if x.op != "index":
        return x
    total = size_term(x.detail.offset, torch.int64)
    for axis, stride in enumerate(x.detail.strides):
        if stride != 0:
            total += term("coordinate", torch.int64, detail=axis) * size_term(stride, torch.int64)
    return total


def fused_launch(group: Group, hint: Hint) -> Launch:
    group = group if group.cut else group.merged(hint)
    if not group.sizes:
        group = group.over((1,), (), lambda _: [1])
    instructions, results, loads, scalars = _instructions(rewrite(group.stores.values(), _spelled_out))
    inputs, outputs = (
        tuple(Window(view.memory.dtype, tuple(stride != 0 for stride in view.strides)) for view in views)
        for views in (loads, group.stores)
    )
    recipe = Recipe(choose_block(group, hint), inputs, outputs, instructions, results)

    numbers = {f"number{n}": scalar for n, scalar in enumerate(scalars)}
    for n, (axis, size) in enumerate(zip(recipe.axes, group.sizes, strict=True)):
        if (not axis.is_row or axis.is_cut or axis.grows) and not any(operand.varies[n] for operand in inputs):
            numbers[f"size{n}"] = canonical(size)
    row = tuple(
        (axis.side or 1, group.sizes[n] if axis.grows else 1) for n, axis in enumerate(recipe.axes) if axis.is_row
    )
    return Launch(
        _name("fused", instructions),
        _fused_kernel(recipe),
        dict(zip(_input_names(len(loads)), (_array(view, group.sizes) for view in loads), strict=True)),
        numbers,
        [Array(view.memory.sizes, view) if group.cut else _array(view, group.sizes) for view in group.stores],
        row if any(axis.grows for axis in recipe.axes) else (),
    )


def _only_stores(gemm: Product) -> bool:
    dtype = gemm.a.memory.dtype
    total = term("product", working_dtype(dtype))
    return gemm.out.memory.dtype == dtype and gemm.epilogue in (total, cast(total, dtype))


def product_launch(gemm: Product) -> Launch:
    *batch, rows, columns = gemm.sizes
    inputs = {"a": Array((*batch, rows, gemm.depth), gemm.a), "b": Array((*batch, columns, gemm.depth), gemm.b)}
    if gemm.bias:
        inputs["bias"] = _array(gemm.bias, gemm.sizes)
    name, kernel = "gemm", td.ops.gemm
    if not _only_stores(gemm):
        instructions, _, extras, _ = _instructions([gemm.epilogue])
        name, kernel = _name("gemm", instructions), _gemm_kernel(instructions, len(extras), gemm.out.memory.dtype)
        inputs |= dict(zip(_input_names(len(extras)), (_array(view, gemm.sizes) for view in extras), strict=True))
    is_f32_on_gpu = gemm.a.memory.dtype == torch.float32 and device_of(gemm).type == "cuda"
    numbers = {"tf32": 1} if is_f32_on_gpu and torch.backends.cuda.matmul.fp32_precision == "tf32" else {}
    return Launch(name, kernel, inputs, numbers, [Array(gemm.sizes, gemm.out)])
