"""Pads the rows of a product's operands, since TMA needs each to start on a vector.

A buffer that only our own kernels see is laid out so. Any other is copied, if the product is large enough."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

import tandem as td

from ._sizes import Hint, Size, dense_strides, exact_quotient, innermost_first, product
from ._steps import Array, Group, Product, Step
from ._terms import MOST_RANK, NARROW_FLOATS, Buffer, Indexed, View, load, views_of

VECTOR_BYTES, LINE_BYTES = 16, 128
# Shorter rows would slow the kernel that writes them, and longer ones can spare the room to start on a cache line.
SHORTEST_ROW_BYTES, LONG_ROW_BYTES = 128, 1024
# On an H100 a product takes some 2.5 times as long without TMA. From here on, the difference clearly exceeds a copy.
USES_THAT_REPAY_A_COPY = 512


class _Padding(NamedTuple):
    length: int
    pitch: int

    def rows_in(self, distance: Size) -> Size | None:
        """None for a distance that may not be whole rows."""
        return exact_quotient(distance, self.length)

    def suits(self, array: Array) -> bool:
        """Whether each axis steps over whole rows, or else stays within one."""
        view = array.view
        start = 0 if self.rows_in(view.offset) is not None else view.offset
        axes = [*zip(array.sizes, view.strides, strict=True), *view.indexed]
        spans = [product(size - 1, stride) for size, stride in axes if self.rows_in(stride) is None]
        if not all(isinstance(x, int) and x >= 0 for x in (start, *spans)):
            return False
        return bool(start % self.length + sum(spans) < self.length)

    def stretched(self, distance: Size) -> Size:
        """A stride or an offset, once the rows are padded."""
        if (rows := self.rows_in(distance)) is not None:
            return product(rows, self.pitch)
        return distance // self.length * self.pitch + distance % self.length if isinstance(distance, int) else distance


def _pitch(length: int, dtype: torch.dtype) -> int:
    unit = (LINE_BYTES if length * dtype.itemsize >= LONG_ROW_BYTES else VECTOR_BYTES) // dtype.itemsize
    return int(td.cdiv(length, unit) * unit)


def _padding_for(matrix: View) -> _Padding | None:
    strides, itemsize = matrix.strides[-2:], matrix.memory.dtype.itemsize
    length = strides[0] if strides[1] == 1 else strides[1]
    if 1 not in strides or not isinstance(length, int):
        return None
    row_bytes = length * itemsize
    if row_bytes < SHORTEST_ROW_BYTES or row_bytes % VECTOR_BYTES == 0:
        return None
    return _Padding(length, _pitch(length, matrix.memory.dtype))


def _uses(step: Step) -> Iterator[tuple[Buffer, Array | None]]:
    """Each buffer that a step touches, with the array that it sees there, or None if it needs the buffer as it is."""
    if isinstance(step, Product):
        extras = (Array(step.sizes, view) for view in (step.bias, *views_of([step.epilogue])) if view)
        yield from ((array.view.memory, array) for array in (*step.matrices, *extras))
    # A row of several axes would no longer merge into one, and so be summed in another order.
    elif isinstance(step, Group) and len(step.row) < 2:
        yield from ((view.memory, Array(step.sizes, view)) for view in step.loads)
        yield from ((view.memory, None if step.cut else Array(step.sizes, view)) for view in step.stores)
    else:
        yield from ((buffer, None) for buffer in (*step.reads, *step.writes))


def _in_rows(step: Step, paddings: Mapping[Buffer, _Padding]) -> Step:
    """Where a group walks a buffer as one run, it gets an axis for the rows."""
    if not isinstance(step, Group) or step.cut:
        return step
    views = [*step.stores, *views_of(step.stores.values())]
    for view in views:
        if view.buffer in paddings and 1 in view.strides and all(each.rank < MOST_RANK for each in views):
            axis, length = view.strides.index(1), paddings[view.memory].length
            if axis not in step.row and exact_quotient(step.sizes[axis], length) not in (None, 1):
                return _in_rows(step.split(axis, length), paddings)
    return step


def _fixed(steps: Sequence[Step], paddings: Mapping[Buffer, _Padding]) -> set[Buffer]:
    """The buffers that must keep their rows as they are."""
    uses = [use for step in steps for use in _uses(step)]
    uses += [(buffer, Array(buffer.sizes, View(buffer, buffer.strides))) for buffer in paddings]
    uses += [(x, None) for step in steps for new in step.writes if new.over for x in (new, new.over)]
    return {x for x, array in uses if x in paddings and not (array and paddings[x].suits(array))}


def _with_padded_buffers(steps: Sequence[Step], inputs: Sequence[Buffer]) -> Sequence[Step]:
    operands = (view for step in steps if isinstance(step, Product) for view in (step.a, step.b))
    paddings = {x.memory: padding for x in operands if (padding := _padding_for(x)) and x.memory not in inputs}
    if not paddings:
        return steps
    steps = [_in_rows(step, paddings) for step in steps]
    padded_buffers = {
        old: replace(old, strides=tuple(map(paddings[old].stretched, old.strides)))
        for old in paddings.keys() - _fixed(steps, paddings)
    }

    def moved(view: View) -> View:
        if view.buffer not in padded_buffers:
            return view
        stretched = paddings[view.memory].stretched
        indexed = tuple(Indexed(axis.size, stretched(axis.stride)) for axis in view.indexed)
        return View(padded_buffers[view.memory], tuple(map(stretched, view.strides)), stretched(view.offset), indexed)

    return [step.with_views(moved) if isinstance(step, Group | Product) else step for step in steps]


class _Copies:
    """Makes padded copies of operands. A matrix and its transpose share one."""

    def __init__(self, hint: Hint) -> None:
        self.steps: list[Step] = []
        self._hint = hint
        self._made: dict[Array, View] = {}

    def operand(self, gemm: Product, matrix: Array, uses: Size) -> View:
        """The matrix or its copy, for a product that multiplies each element `uses` times."""
        view, dtype = matrix.view, matrix.view.memory.dtype
        if dtype not in NARROW_FLOATS or self._hint(uses) < USES_THAT_REPAY_A_COPY or not _padding_for(view):
            return view
        axes = innermost_first(view.strides, self._hint)[::-1]
        sizes, source = tuple(matrix.sizes[n] for n in axes), view.restrided(view.strides[n] for n in axes)
        if not isinstance(sizes[-1], int):
            return view
        if (key := Array(sizes, source)) not in self._made:
            strides = dense_strides((*sizes[:-1], _pitch(sizes[-1], dtype)), range(len(sizes))[::-1])
            buffer = Buffer(f"padded{len(self._made)}", dtype, view.memory.device, sizes, strides)
            self._made[key] = View(buffer, strides)
            self.steps.append(Group(sizes, {self._made[key]: load(source)}, gemm.origins))
        copy = self._made[key]
        return copy.restrided(copy.strides[axes.index(n)] if n in axes else 0 for n in range(len(view.strides)))


def with_aligned_rows(steps: Sequence[Step], inputs: Sequence[Buffer], hint: Hint) -> list[Step]:
    """For steps in which each buffer has one value."""
    copies = _Copies(hint)
    for step in _with_padded_buffers(steps, inputs):
        if isinstance(step, Product):
            (a, b, _), (rows, columns) = step.matrices, step.sizes[-2:]
            step = replace(step, a=copies.operand(step, a, columns), b=copies.operand(step, b, rows))
        copies.steps.append(step)
    return copies.steps
