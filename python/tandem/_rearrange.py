"""Joining, cutting and moving the elements of tiles, with NumPy's signatures."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from . import _native
from ._errors import KernelError
from ._values import Axes, Handle, Size, Value, ValueLike, as_value, axis_bits, handle, listed_axes, promote, record


def _axis_of(x: Value, axis: int) -> int:
    if not -x.ndim <= axis < x.ndim:
        raise KernelError(f"there is no axis {axis} in a rank of {x.ndim}")
    return operator.index(axis) % x.ndim


def _listed(x: Any) -> list[Any] | None:
    """None for a single number or value."""
    return list(x) if isinstance(x, Sequence) or (isinstance(x, np.ndarray) and x.ndim) else None


def concatenate(values: Sequence[Value], axis: int | None = 0) -> Value:
    """With no axis, the values are flattened."""
    if not (values := list(values)):
        raise KernelError("there is no value to join")
    if axis is None:
        return concatenate([as_value(x).reshape(-1) for x in values])
    tiles = [as_value(x) for x in promote(*values)]
    along = _axis_of(tiles[0], axis)
    widest = max((x.dtype for x in tiles), key=lambda dtype: dtype.itemsize)
    # The tracer widens integers for elementwise ops alone.
    parts = (x.astype(widest) if x.dtype.kind in "iu" and np.can_cast(x.dtype, widest) else x for x in tiles)
    join = functools.partial(record, lambda x, y: _native.concat(x, y, along))
    return functools.reduce(join, parts)


def stack(values: Sequence[Value], axis: int = 0) -> Value:
    return concatenate([as_value(x).expand_dims(axis) for x in values], axis)


def split(x: Value, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Value]:
    """That many equal parts, or the parts between those indices. None may be empty."""
    axis = _axis_of(x, axis)
    side, indices = x.shape[axis], _listed(indices_or_sections)
    if indices is None:
        count = operator.index(cast(int, indices_or_sections))
        if count < 1 or side % count:
            raise KernelError(f"{side} elements do not make {count} equal parts")
        indices = list(range(side // count, side, side // count))
    parts = [slice(*ends) for ends in itertools.pairwise([0, *indices, side])]
    if not all(range(side)[part] for part in parts):
        raise KernelError(f"splitting {side} elements at {indices} leaves an empty part, which no tile can be")
    return [x[(*[slice(None)] * axis, part)] for part in parts]


def flip(x: Value, axis: Axes = None) -> Value:
    axes = range(x.ndim) if axis is None else listed_axes(axis)
    return record(lambda tile: _native.flip(tile, axis_bits(axes)), x) if axes else x


def roll(x: Value, shift: Size | Sequence[Size], axis: Axes = None) -> Value:
    """A shift may be computed. With no axis, x is rolled as if flattened."""
    if axis is None:
        return roll(x.reshape(-1), shift, 0).reshape(x.shape)
    shifts, axes = [shift] if (listed := _listed(shift)) is None else listed, listed_axes(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise KernelError(f"{len(shifts)} shifts do not go with {len(axes)} axes")
    for by, along in zip(shifts, axes, strict=True) if len(shifts) == len(axes) else itertools.product(shifts, axes):
        x = record(functools.partial(_roll, handle(by), along), x)
    return x


def _roll(shift: Handle, axis: int, x: Handle) -> Handle:
    return _native.roll(x, shift, axis)


def take_along_axis(x: Value, indices: Value, axis: int | None = -1) -> Value:
    """A negative index counts from the end. One out of range gives 0, and the checked mode reports it."""
    if axis is None:
        return take_along_axis(x.reshape(-1), indices)
    return record(lambda tile: _native.take_along_axis(tile, handle(indices), axis), x)


def tril(x: Value, k: ValueLike = 0) -> Value:
    """Zeroes what lies above diagonal k of the last two axes, which may be computed."""
    return record(lambda tile: _native.triangle(tile, handle(k), False), x)


def triu(x: Value, k: ValueLike = 0) -> Value:
    """Zeroes what lies below it."""
    return record(lambda tile: _native.triangle(tile, handle(k), True), x)
