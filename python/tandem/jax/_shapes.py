"""lax's ops that make tiles and move their elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from jax import lax

import tandem as td

from ._control import counted
from ._jaxpr import Empty, Equation, rule
from ._memory import positions


def _along(x: td.Value, axis: int, index: Any) -> td.Value:
    return x[(*[slice(None)] * axis, index)]


@rule("iota")
def _iota(e: Equation, *, dimension: int) -> td.Value:
    x = td.iota(e.result.shape, dimension).astype(e.dtype)
    return e.translation.ranges.note_index(x, x.shape[dimension]) if x.dtype in (td.int32, td.int64) else x


@rule("empty", "empty2")
def _empty(e: Equation) -> td.Value:
    return td.zeros(e.result.shape, e.dtype)


@rule("broadcast_in_dim")
def _broadcast_in_dim(e: Equation, x: td.Value, *, broadcast_dimensions: Sequence[int]) -> td.Value:
    added = [n for n in range(e.result.ndim) if n not in broadcast_dimensions]
    return td.broadcast_to(x.expand_dims(added) if x.ndim else x, e.result.shape)


@rule("broadcast_to")
def _broadcast_to(e: Equation, x: td.Value) -> td.Value:
    return td.broadcast_to(x, e.result.shape)


@rule("reshape")
def _reshape(e: Equation, x: td.Value, *, dimensions: Sequence[int] | None) -> td.Value:
    return (x.transpose(dimensions) if dimensions else x).reshape(e.result.shape)


@rule("squeeze")
def _squeeze(e: Equation, x: td.Value) -> td.Value:
    return x.reshape(e.result.shape)


@rule("transpose")
def _transpose(e: Equation, x: td.Value, *, permutation: Sequence[int]) -> td.Value:
    return x.transpose(permutation)


@rule("slice")
def _slice(e: Equation, x: td.Value, *, start_indices: Any, limit_indices: Any, strides: Any) -> td.Value:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


@rule("split")
def _split(e: Equation, x: td.Value, *, sizes: Sequence[int], axis: int) -> list[td.Value | Empty]:
    ends = itertools.pairwise(itertools.accumulate(map(int, sizes), initial=0))
    return [
        _along(x, axis, slice(start, stop)) if start < stop else Empty(aval.shape)
        for (start, stop), aval in zip(ends, e.results, strict=True)
    ]


@rule("unstack")
def _unstack(e: Equation, x: td.Value, *, axis: int) -> list[td.Value]:
    return [_along(x, axis, n) for n in range(x.shape[axis])]


@rule("concatenate")
def _concatenate(e: Equation, *parts: td.Value | Empty, dimension: int) -> td.Value:
    return td.concatenate([x for x in parts if isinstance(x, td.Value)], dimension)


@rule("stack")
def _stack(e: Equation, *parts: td.Value, axis: int) -> td.Value:
    return td.stack(parts, axis)


@rule("tile")
def _tile(e: Equation, x: td.Value, *, reps: Sequence[int]) -> td.Value:
    for axis, count in enumerate(reps):
        x = td.concatenate([x] * count, axis)
    return x


def _padded(x: td.Value, axis: int, fill: td.Value, low: int, high: int, between: int) -> td.Value:
    def padding(like: td.Value, axis: int, count: int) -> list[td.Value]:
        return [td.full((*like.shape[:axis], count, *like.shape[axis + 1 :]), fill)] if count > 0 else []

    if between:
        spread = x.expand_dims(axis + 1)
        spread = td.concatenate([spread, *padding(spread, axis + 1, between)], axis + 1)
        x, high = spread.reshape(*x.shape[:axis], -1, *x.shape[axis + 1 :]), high - between
    x = td.concatenate([*padding(x, axis, low), x, *padding(x, axis, high)], axis)
    return _along(x, axis, slice(-low if low < 0 else None, high if high < 0 else None))


@rule("pad")
def _pad(e: Equation, x: td.Value | Empty, fill: td.Value, *, padding_config: Any) -> td.Value:
    if isinstance(x, Empty):
        return td.full(e.result.shape, fill)
    for axis, amounts in enumerate(padding_config):
        x = _padded(x, axis, fill, *map(int, amounts))
    return x


@rule("roll")
def _roll(e: Equation, x: td.Value, shift: td.Value, *, axis: int, stride: int | None, stride_axis: int) -> td.Value:
    if not stride:
        return td.roll(x, shift, axis)
    at = positions(x.shape)
    return td.take_along_axis(
        x, td.broadcast_to((at[axis] - shift - at[stride_axis] * stride) % x.shape[axis], x.shape), axis
    )


def _clamped(starts: Sequence[td.Value], whole: Sequence[int], part: Sequence[int]) -> tuple[td.Slice, ...]:
    return tuple(
        td.ds(td.clip(start.astype(td.int64), 0, side - size), size)
        for start, side, size in zip(starts, whole, part, strict=True)
    )


@rule("dynamic_slice")
def _dynamic_slice(e: Equation, x: td.Value, *starts: td.Value) -> td.Value:
    return td.variable(x)[_clamped(starts, x.shape, e.result.shape)]


@rule("dynamic_update_slice")
def _dynamic_update_slice(e: Equation, x: td.Value, update: td.Value | Empty, *starts: td.Value) -> td.Value:
    if isinstance(update, Empty):
        return x
    copy = td.variable(x)
    copy[_clamped(starts, x.shape, update.shape)] = update
    return copy[...]


def _places(
    whole: Sequence[int],
    shape: Sequence[int],
    indices: td.Value | Empty,
    sizes: Sequence[int],
    axes: Sequence[Sequence[int]],
) -> tuple[tuple[td.Value, ...], td.Value]:
    """For each element of a gather's result or of a scatter's updates: its place in the whole, with each window moved
    inside, and whether its window was. `axes` are the five fields of XLA's dimension numbers."""
    window_axes, collapsed, indexed, batching, index_batching = axes
    own = positions(shape)
    batch_axes = [n for n in range(len(shape)) if n not in window_axes]
    spanned = [n for n in range(len(whole)) if n not in (*collapsed, *batching)]
    at: list[Any] = [0] * len(whole)
    for axis, n in (
        *zip(spanned, window_axes, strict=True),
        *zip(batching, (batch_axes[n] for n in index_batching), strict=True),
    ):
        at[axis] = own[n]
    is_inside = td.ones((), td.bool_)
    for n, axis in enumerate(indexed):
        assert isinstance(indices, td.Value)
        start = indices[..., n].expand_dims(window_axes).astype(td.int64)
        moved = td.clip(start, 0, whole[axis] - sizes[axis])
        at[axis], is_inside = at[axis] + moved, is_inside & (moved == start)
    return tuple(td.broadcast_to(x, shape) for x in at), is_inside


@rule("gather")
def _gather(
    e: Equation, x: td.Value, indices: Any, *, dimension_numbers: Any, slice_sizes: Any, mode: Any, fill_value: Any
) -> td.Value:
    at, is_inside = _places(x.shape, e.result.shape, indices, slice_sizes, dimension_numbers)
    taken = td.variable(x)[at]
    if mode != lax.GatherScatterMode.FILL_OR_DROP:
        return taken
    return td.apply("select", is_inside, taken, e.translation.constant(fill_value, e.result.update(shape=())))


@rule("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max")
def _scatter(
    e: Equation,
    x: td.Value,
    indices: Any,
    updates: Any,
    *,
    dimension_numbers: Any,
    mode: Any,
    update_jaxpr: Any,
    unique_indices: bool,
) -> td.Value:
    if isinstance(updates, Empty):
        return x
    window_axes, inserted, _, batching, _ = dimension_numbers
    spans = (updates.shape[n] for n in window_axes)
    sizes = [1 if n in (*inserted, *batching) else next(spans) for n in range(x.ndim)]
    at, is_inside = _places(x.shape, updates.shape, indices, sizes, dimension_numbers)
    mask = td.broadcast_to(is_inside | (mode == lax.GatherScatterMode.CLIP), updates.shape)
    copy = td.variable(x)
    if update_jaxpr is None and unique_indices:
        td.store(copy, at, updates, mask=mask)
        return copy[...]
    columns = [td.variable(column.reshape(-1)) for column in (updates, mask, *at)]
    with counted(0, math.prod(updates.shape)) as n:
        update, is_made, *place = (column[n] for column in columns)
        if update_jaxpr is not None:
            [update] = e.translation.evaluate(update_jaxpr, copy[tuple(place)], update, has_own_lines=False)
        td.store(copy, tuple(place), update, mask=is_made)
    return copy[...]


@rule("rev")
def _rev(e: Equation, x: td.Value, *, dimensions: Sequence[int]) -> td.Value:
    return td.flip(x, dimensions)
