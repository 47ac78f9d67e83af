"""Rules for the ops that pick elements or put tensors side by side: cat, padding, and gathers of all kinds."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._builder import Builder, Value, view_of
from ._coordinates import Position, along, coordinate, proven_within, same_coordinates, taken
from ._rules import RULES, Result, promoted, rule
from ._sizes import Size, Sizes, canonical
from ._steps import Group
from ._terms import (
    Term,
    Unsupported,
    View,
    apply,
    cast,
    is_within,
    restride,
    select,
    select_if_all,
    size_term,
    views_of,
)

# A cat that is fused with its readers computes all of its pieces for each element.
MOST_FUSED_LOADS = 6


def converted(x: Value, dtype: torch.dtype) -> Value:
    return Value(promoted(x, dtype, x.sizes), x.sizes, dtype)


def with_axis(x: Value, axis: int) -> Value:
    (moved,) = restride([x.term], lambda strides: (*strides[:axis], 0, *strides[axis:]))
    return Value(moved, (*x.sizes[:axis], 1, *x.sizes[axis:]), x.dtype)


def inlaid(x: Value, positions: Mapping[int, Term], sizes: Sizes, around: Term) -> Term:
    """x where its positions along some axes are in range, and `around` elsewhere."""
    inside = [is_within(position, x.sizes[axis]) for axis, position in positions.items()]
    value = taken(x, [positions.get(axis, same) for axis, same in enumerate(same_coordinates(sizes))], len(sizes))
    return select_if_all(inside, value, around)


# cat and padding


@rule("cat")
def _cat(b: Builder, out: Result, tensors: Sequence[Value], dim: int) -> Term | View:
    axis, pieces = dim % len(out.sizes), [converted(x, out.dtype) for x in tensors]
    starts = [canonical(start) for start in itertools.accumulate((x.sizes[axis] for x in pieces[:-1]), initial=0)]
    if not out.is_stored and sum(len(views_of([x.term])) or 1 for x in pieces) <= MOST_FUSED_LOADS:
        result = None
        for x, start in zip(pieces, starts, strict=True):
            position = coordinate(out.sizes, axis, -start)
            value = taken(x, [*(same := same_coordinates(out.sizes))[:axis], position, *same[axis + 1 :]], len(same))
            result = select(position < 0, result, value) if result else value
        assert result
        return result
    whole = b.allocate(out.dtype, out.sizes, out.strides)
    for x, start in zip(pieces, starts, strict=True):
        part = view_of(whole.memory, x.sizes, out.strides, canonical(start * out.strides[axis]))
        b.steps.append(Group(x.sizes, {part: x.term}, b.origins, is_part=True).merged(b.hint))
    return whole


def _padded_axes(x: Value, amounts: Sequence[Size]) -> dict[int, Size]:
    """What is added ahead of each axis that changes. The amounts are pairs, from the last axis on."""
    pairs = zip(reversed(range(len(x.sizes))), amounts[::2], amounts[1::2], strict=False)
    return {axis: before for axis, before, after in pairs if (before, after) != (0, 0)}


@rule("constant_pad_nd")
def _pad(b: Builder, out: Result, x: Value, pad: Sequence[Size], value: Any) -> Term:
    positions = {axis: coordinate(out.sizes, axis, -before) for axis, before in _padded_axes(x, pad).items()}
    return inlaid(x, positions, out.sizes, promoted(value, out.dtype, out.sizes))


def _pad_with_edge(reflects: bool, b: Builder, out: Result, x: Value, padding: Sequence[Size]) -> Term:
    positions = same_coordinates(out.sizes)
    for axis, before in _padded_axes(x, padding).items():
        position, last = coordinate(out.sizes, axis, -before), size_term(canonical(x.sizes[axis] - 1), torch.int64)
        if reflects:
            positions[axis] = last - apply("abs", last - apply("abs", position))
        else:
            positions[axis] = apply("min", apply("max", position, 0), last)
    return taken(x, positions, len(positions))


for _rank in 1, 2, 3:
    RULES[f"reflection_pad{_rank}d"] = functools.partial(_pad_with_edge, True)
    RULES[f"replication_pad{_rank}d"] = functools.partial(_pad_with_edge, False)


# Gathers


def checked(b: Builder, indices: Value, bound: Size, *, wraps: bool = False) -> Value:
    """Indices as positions. One out of range fails the graph. If it `wraps`, a negative one counts from the end."""
    if indices.dtype not in (torch.int32, torch.int64):
        raise Unsupported(f"it has indices of {indices.dtype}")
    position = cast(indices.term, torch.int64)
    if not proven_within(position, indices.sizes, bound):
        if wraps:
            position = select(position < 0, position + size_term(bound, torch.int64), position)
        b.check(is_within(position, bound), indices.sizes)
    return Value(position, indices.sizes, torch.int64)


def positions_of(sizes: Sizes, indices: Mapping[int, Value]) -> tuple[Sizes, list[Position]]:
    """The shape that indexing some axes gives, as in NumPy, and the position along each axis for each element."""
    rank = max(len(x.sizes) for x in indices.values())
    sides = [
        {*each} - {1} for each in zip(*((1,) * (rank - len(x.sizes)) + x.sizes for x in indices.values()), strict=True)
    ]
    if any(len(each) > 1 for each in sides):
        raise Unsupported("its indices may not broadcast together")
    common = tuple(next(iter(each), 1) for each in sides)
    first = min(indices) if max(indices) - min(indices) < len(indices) else 0
    kept = [axis for axis in range(len(sizes)) if axis not in indices]
    result = (*(sizes[axis] for axis in kept[:first]), *common, *(sizes[axis] for axis in kept[first:]))
    positions: dict[int, Position] = {axis: along(result, n + rank * (n >= first)) for n, axis in enumerate(kept)}
    after = (0,) * (len(kept) - first)
    for axis, x in indices.items():
        (positions[axis],) = restride([x.broadcast(result[: first + rank])], lambda strides: strides + after)
    return result, [positions[axis] for axis in range(len(sizes))]


def subscript(b: Builder, x: Value, indices: Sequence[Value | None]) -> tuple[Sizes, list[Position]]:
    """Of `x[indices]`."""
    given = {axis: each for axis, each in enumerate(indices) if each}
    if not given or len(indices) > len(x.sizes):
        raise Unsupported("it has no indices, or too many")
    if any(size != 1 and b.hint(size) == 1 for each in given.values() for size in each.sizes):
        raise Unsupported("it may broadcast a dynamic size that is 1")
    return positions_of(x.sizes, {axis: checked(b, each, x.sizes[axis], wraps=True) for axis, each in given.items()})


def axis_of(x: Value, dim: int) -> int:
    if not x.sizes:
        raise Unsupported("it indexes a tensor with no axes")
    return dim % len(x.sizes)


def selection(b: Builder, x: Value, dim: int, index: Value, *, wraps: bool = False) -> tuple[Sizes, list[Position]]:
    """Of `x.index_select(dim, index)`."""
    axis, index = axis_of(x, dim), index if index.sizes else with_axis(index, 0)
    if len(index.sizes) > 1:
        raise Unsupported("its index is no vector")
    return positions_of(x.sizes, {axis: checked(b, index, x.sizes[axis], wraps=wraps)})


def elementwise_positions(b: Builder, x: Value, dim: int, index: Value) -> list[Position]:
    """Of `x.gather(dim, index)`."""
    axis, positions = axis_of(x, dim), same_coordinates(index.sizes)
    if len(index.sizes) != len(x.sizes):
        raise Unsupported("its index has another rank")
    positions[axis] = checked(b, index, x.sizes[axis]).term
    return positions


def _gathered(x: Value, sizes: Sizes, positions: Sequence[Position]) -> Term:
    simplest = [
        (isinstance(position, Term) and proven_within(position, sizes, bound)) or position
        for position, bound in zip(positions, x.sizes, strict=True)
    ]
    return taken(x, simplest, len(sizes))


@rule("embedding")
def _embedding(b: Builder, out: Result, weight: Value, indices: Value, **_: Any) -> Term:
    return _gathered(weight, *positions_of(weight.sizes, {0: checked(b, indices, weight.sizes[0])}))


@rule("index", "_unsafe_index")
def _index(b: Builder, out: Result, x: Value, indices: Sequence[Value | None]) -> Term:
    return _gathered(x, *subscript(b, x, indices))


@rule("index_select")
def _index_select(b: Builder, out: Result, x: Value, dim: int, index: Value) -> Term:
    return _gathered(x, *selection(b, x, dim, index))


@rule("gather")
def _gather(b: Builder, out: Result, x: Value, dim: int, index: Value, **_: Any) -> Term:
    return _gathered(x, out.sizes, elementwise_positions(b, x, dim, index))
