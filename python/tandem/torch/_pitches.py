"""Pads the rows of a product's operands, where only our own kernels see them. TMA needs each row to start on a vector,
which those of a vocabulary of 50,257 do not."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ._sizes import Size, exact_quotient, product
from ._steps import Array, Group, Product, Step
from ._terms import MOST_RANK, Buffer, Indexed, View, views_of

VECTOR_BYTES, LINE_BYTES = 16, 128
# Shorter rows would slow the kernel that writes them, and longer ones can spare the room to start on a cache line.
SHORTEST_ROW_BYTES, LONG_ROW_BYTES = 128, 1024


class _Padding(NamedTuple):
    length: int
    pitch: int

    def rows_in(self, distance: Size) -> Size | None:
        """None for a distance that may not be whole rows."""
        return exact_quotient(distance, self.length)

    def keeps(self, array: Array) -> bool:
        """Whether each axis steps over whole rows, or else stays within one."""
        view = array.view
        start = 0 if self.rows_in(view.offset) is not None else view.offset
        axes = [*zip(array.sizes, view.strides, strict=True), *view.indexed]
        spans = [product(size - 1, stride) for size, stride in axes if self.rows_in(stride) is None]
        if not all(isinstance(x, int) and x >= 0 for x in (start, *spans)):
            return False
        return bool(start % self.length + sum(spans) < self.length)

    def padded(self, distance: Size) -> Size:
        if (rows := self.rows_in(distance)) is not None:
            return product(rows, self.pitch)
        return distance // self.length * self.pitch + distance % self.length if isinstance(distance, int) else distance


def _padding_for(matrix: View) -> _Padding | None:
    strides, itemsize = matrix.strides[-2:], matrix.memory.dtype.itemsize
    length = strides[0] if strides[1] == 1 else strides[1]
    if 1 not in strides or not isinstance(length, int):
        return None
    row_bytes = length * itemsize
    if row_bytes < SHORTEST_ROW_BYTES or row_bytes % VECTOR_BYTES == 0:
        return None
    unit = (LINE_BYTES if row_bytes >= LONG_ROW_BYTES else VECTOR_BYTES) // itemsize
    return _Padding(length, -(-length // unit) * unit)


def _uses(step: Step) -> Iterator[tuple[Buffer, Array | None]]:
    """With no array where the step needs the buffer as it is."""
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
    return {x for x, array in uses if x in paddings and not (array and paddings[x].keeps(array))}


def with_aligned_pitches(steps: Sequence[Step], inputs: Sequence[Buffer]) -> Sequence[Step]:
    matrices = (x.view for step in steps if isinstance(step, Product) for x in step.matrices)
    paddings = {x.memory: padding for x in matrices if (padding := _padding_for(x)) and x.memory not in inputs}
    if not paddings:
        return steps
    steps = [_in_rows(step, paddings) for step in steps]
    padded_buffers = {
        old: replace(old, strides=tuple(map(paddings[old].padded, old.strides)))
        for old in paddings.keys() - _fixed(steps, paddings)
    }

    def moved(view: View) -> View:
        if view.buffer not in padded_buffers:
            return view
        padded = paddings[view.memory].padded
        indexed = tuple(Indexed(axis.size, padded(axis.stride)) for axis in view.indexed)
        return View(padded_buffers[view.memory], tuple(map(padded, view.strides)), padded(view.offset), indexed)

    return [step.with_views(moved) if isinstance(step, Group | Product) else step for step in steps]
