"""Traces recipes as tandem kernels. Groups that differ only in sizes and strides have one recipe."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

import tandem as td

from ._terms import number_of
from ._tiling import STRIDED_BLOCK_ELEMENTS, Axis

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
    """An array with the group's axes."""

    dtype: torch.dtype
    varies: tuple[bool, ...]  # along each axis


class Table(NamedTuple):
    """An array that a load or a scatter indexes. Its axes are some of the group's, and those that have positions."""

    dtype: torch.dtype
    axes: tuple[int, ...]  # where n is the group's axis n, and ~n the one that has position n
    bounds: tuple[int | None, ...]  # of the positions, where they are constants


@dataclass(frozen=True)
class Recipe:
    """All that a group's code depends on. Its last instructions may scatter or check, and then it has no results."""

    axes: tuple[Axis, ...]
    inputs: tuple[Window | Table, ...]
    outputs: tuple[Window | Table, ...]
    aliases: tuple[int | None, ...]  # for each output, the input that it replaces
    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]

    @property
    def checks(self) -> bool:
        return self.instructions[-1].op == "check"


_SPECIAL = frozenset({"load", "size", "coordinate", "product", "reduce", "scan"})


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
        elif op in _SPECIAL:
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


def _all(conditions: Sequence[Any]) -> Any:
    return functools.reduce(td.logical_and, conditions) if conditions else None


class _Body:
    """One trace of a recipe, which is the kernel's `part`."""

    def __init__(self, recipe: Recipe, arrays: Sequence[td.Operand], part: int) -> None:
        self.recipe, self.axes, self.arrays, self.part = recipe, recipe.axes, arrays, part
        self.sizes = [self._size(n) for n in range(len(self.axes))]
        self.sides = self._sides()
        self.tiled = [n for n, side in enumerate(self.sides) if side]
        self.counts = [td.cdiv(size, side) if side else size for size, side in zip(self.sizes, self.sides, strict=True)]
        self.grid = {n: self.counts[n] for n, axis in enumerate(self.axes) if axis.is_cut or not axis.is_row}

    def declare(self, index: dict[int, Any]) -> None:
        """With the index of the block along each axis of the grid."""
        recipe = self.recipe
        self.index = [index.get(n, 0) for n in range(len(self.axes))]
        # What meets padding masks it itself, so the checked mode need not suspect a mean or an index of using it.
        has_tables = recipe.checks or any(isinstance(x, Table) for x in (*recipe.inputs, *recipe.outputs))
        fill = 0 if has_tables or any(axis.is_ragged for axis in self.axes) else None
        self.inputs = [
            td.window(x, fill=fill, **self._spec(each, x.shape))
            for x, each in zip(self.arrays, recipe.inputs, strict=True)
        ]
        self.outputs = [
            td.output(dtype=each.dtype, alias=None if alias is None else self.arrays[alias], **self._spec(each))
            for each, alias in zip(recipe.outputs, recipe.aliases, strict=True)
        ]

    def run(self, flag: td.Ref | None) -> None:
        *instructions, last = self.recipe.instructions
        # A thread stalls at its first use of a load, so it should have asked for all of them by then.
        windows = (n for n, operand in enumerate(self.recipe.inputs) if isinstance(operand, Window))
        self.loaded = {n: self.inputs[n][...] for n in windows}
        values = _run(self.recipe.instructions if self.recipe.results else instructions, self._special)
        if last.op == "scatter":
            self._scatter(last.detail, *(values[n] for n in last.args))
        elif last.op == "check":
            assert flag is not None
            fails = _all([td.logical_not(values[last.args[0]]), *self._inside(self.tiled)])
            td.atomic_min(flag, td.zeros(fails.shape, td.int64), 0, mask=fails)
        for out, result in zip(self.outputs, self.recipe.results, strict=False):
            out[...] = values[result].astype(out.dtype)

    def _size(self, n: int) -> Any:
        if self.axes[n].is_constant:
            return self.axes[n].side
        pairs = zip(self.arrays, self.recipe.inputs, strict=True)
        carried = next((x.shape[n] for x, each in pairs if isinstance(each, Window) and each.varies[n]), None)
        return td.size(f"size{self.part}_{n}") if carried is None else carried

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

    def _spec(self, operand: Window | Table, given: Sequence[Any] | None = None) -> dict[str, Any]:
        """`given` is the shape of an input."""
        if isinstance(operand, Table):

            def side(place: int, axis: int) -> Any:
                if axis >= 0:
                    return self.sizes[axis]
                return operand.bounds[~axis] or (given[place] if given else td.size(f"bound{self.part}_{~axis}"))

            spec: dict[str, Any] = {"shape": list(itertools.starmap(side, enumerate(operand.axes)))}
            return spec if given else spec | {"partial": True, "fill": 0}
        shape, block, index = [], [], []
        for n, varies in enumerate(operand.varies):
            counts_parts = given is None and self.axes[n].is_cut
            shape.append(self.counts[n] if counts_parts else self.sizes[n] if varies else 1)
            block.append(self.sides[n] and (self.sides[n] if varies and not counts_parts else 1))
            index.append(self.index[n] if varies else 0)
        return {"shape": shape, "block": block, "index": index}

    def _coordinate(self, n: int) -> Any:
        side = self.sides[n]
        if not side:
            return self.index[n]
        return td.iota([side if axis == n else 1 for axis in self.tiled], self.tiled.index(n)) + self.index[n] * side

    def _inside(self, axes: Sequence[int]) -> list[Any]:
        return [self._coordinate(n) < self.sizes[n] for n in axes if n in self.tiled and not self.axes[n].is_constant]

    def _subscript(self, ref: td.Ref, table: Table, positions: Sequence[td.Value]) -> tuple[list[Any], list[Any]]:
        """An index for each axis, and the conditions for its being in range."""
        subscript, conditions = [], self._inside(table.axes)
        for axis, bound in zip(table.axes, ref.shape, strict=True):
            position = self._coordinate(axis) if axis >= 0 else positions[~axis]
            if axis < 0:
                conditions.append(is_within := (position >= 0) & (position < bound))
                # The language refuses a constant that is out of range, even under a mask.
                position = position if position.shape else td.where(is_within, position, 0)
            subscript.append(position)
        return subscript, conditions

    def _load(self, number: int, *positions: td.Value) -> td.Value:
        ref, operand = self.inputs[number], self.recipe.inputs[number]
        if isinstance(operand, Window):
            return self.loaded[number]
        subscript, conditions = self._subscript(ref, operand, positions)
        return td.load(ref, tuple(subscript), mask=_all(conditions), other=td.zeros((), ref.dtype))

    def _scatter(self, adds: bool, value: td.Value, *positions: td.Value) -> None:
        (out,), (table,) = self.outputs, self.recipe.outputs
        assert isinstance(table, Table)
        subscript, conditions = self._subscript(out, table, positions)
        # Along the other axes, positions alone tell the elements apart, or nothing does.
        others = [n for n in self.tiled if n not in table.axes]
        if others:
            place = table.axes.index(~0)
            subscript[place] += td.zeros([(n in others and self.sides[n]) or 1 for n in self.tiled], td.int64)
        mask = _all([*conditions, *self._inside(others)])
        (td.atomic_add if adds else td.store)(out, tuple(subscript), value.astype(out.dtype), mask=mask)

    def _special(self, op: str, detail: Any, *operands: td.Value) -> Any:
        if op == "load":
            return self._load(detail, *operands)
        if op == "size":
            return td.scalar(f"number{self.part}_{detail}", td.int64)
        if op == "coordinate":
            return td.asarray(self._coordinate(detail))
        (x,) = operands
        row = [place for place, n in enumerate(self.tiled) if self.axes[n].is_row]
        shape = x.shape or (1,) * len(self.tiled)
        x = td.broadcast_to(x, [self.sides[n] or 1 if p in row else shape[p] for p, n in enumerate(self.tiled)])
        if op == "scan" and x.dtype.kind == "f" and td.param("invariant", 0):
            return td.associative_scan(td.add if detail == "sum" else td.multiply, x, axis=row[0])
        if op == "scan":
            return (td.cumsum if detail == "sum" else td.cumprod)(x, row[0])
        for n, axis in enumerate(self.axes):
            if axis.is_ragged:
                x = td.where(self._coordinate(n) < self.sizes[n], x, _identity(detail, x.dtype))
        return getattr(x, detail)(row, keepdims=True)


def _share_grid(bodies: Sequence[_Body]) -> list[Any]:
    """Declares each body on a range of one axis, and gives the condition for its turn."""
    counts = [math.prod(body.grid.values()) for body in bodies]
    task, start, turns = td.parallel(sum(counts)), 0, []
    for body, count in zip(bodies, counts, strict=True):
        turns.append((task >= start) & (task < start + count))
        rest, index = td.maximum(task - start, 0), {}
        for n, blocks in reversed(body.grid.items()):
            rest, index[n] = rest // td.maximum(blocks, 1), rest % td.maximum(blocks, 1)
        body.declare(index)
        start += count
    return turns


def _trace(recipes: Sequence[Recipe], arrays: Iterator[td.Operand]) -> list[td.Ref]:
    bodies = [_Body(x, list(itertools.islice(arrays, len(x.inputs))), part) for part, x in enumerate(recipes)]
    if len(bodies) == 1:
        bodies[0].declare({n: td.parallel(blocks) for n, blocks in bodies[0].grid.items()})
    turns = [True] if len(bodies) == 1 else _share_grid(bodies)
    td.prefer(overlap=1)
    flags = [td.output([1], td.int32, partial=True)] if any(recipe.checks for recipe in recipes) else []
    for body, turn in zip(bodies, turns, strict=True):
        td.when(turn)(functools.partial(body.run, flags[0] if flags else None))
    return [*(out for body in bodies for out in body.outputs), *flags]


def name_of_kernel(prefix: str, instructions: Sequence[Instruction]) -> str:
    ops = (x.detail if x.op in ("reduce", "scan") else x.op for x in instructions if x.args and x.op != "cast")
    return "_".join([prefix, *list(dict.fromkeys("gather" if op == "load" else op for op in ops))[:4]])


def name_of_fused(recipes: Sequence[Recipe]) -> str:
    return name_of_kernel("fused", [x for recipe in recipes for x in recipe.instructions])


def input_names(count: int) -> list[str]:
    return [f"in{n}" for n in range(count)]


@functools.lru_cache(KEPT_KERNELS)
def fused_kernel(recipes: tuple[Recipe, ...]) -> td.Kernel:
    """It takes the inputs of each recipe in turn, and gives their outputs, and then the flag if any checks."""
    inputs = input_names(sum(len(recipe.inputs) for recipe in recipes))
    return td.jit(lambda *arrays: _trace(recipes, iter(arrays)), name=name_of_fused(recipes), inputs=inputs)


@functools.lru_cache(KEPT_KERNELS)
def gemm_kernel(instructions: tuple[Instruction, ...], extras: int, dtype: torch.dtype) -> td.Kernel:
    def epilogue(product: td.Value, *inputs: td.Value) -> td.Value:
        return _run(instructions, lambda op, detail: product if op == "product" else inputs[detail])[-1].astype(dtype)

    name = name_of_kernel("gemm", instructions)
    return td.gemm_with(epilogue, name=name, inputs=input_names(extras), output_dtype=dtype)
