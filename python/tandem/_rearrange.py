"""Joining, cutting and moving the elements of tiles, with NumPy's signatures."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

import numpy as np

from . import _native
from ._errors import KernelError
from ._values import Axes, Handle, Size, Value, ValueLike, as_value, axis_bits, handle, listed_axes, promote, record


def concatenate(values: Sequence[Value], axis: int = 0) -> Value:
    if not values:
        raise KernelError("there is no value to join")
    tiles = [as_value(x) for x in promote(*values)]
    widest = max((x.dtype for x in tiles), key=lambda dtype: dtype.itemsize)
    # The tracer widens integers for elementwise ops alone.
    parts = (x.astype(widest) if x.dtype.kind in "iu" and np.can_cast(x.dtype, widest) else x for x in tiles)
    join = functools.partial(record, lambda x, y: _native.concat(x, y, operator.index(axis)))
    return functools.reduce(join, parts)


def stack(values: Sequence[Value], axis: int = 0) -> Value:
    return concatenate([as_value(x).expand_dims(axis) for x in values], axis)


def split(x: Value, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Value]:
    """That many equal parts, or the parts between those indices. None may be empty."""
    side = x.shape[axis]
    if isinstance(indices_or_sections, Sequence):
        edges = [0, *indices_or_sections, side]
    elif indices_or_sections < 1 or side % indices_or_sections:
        raise KernelError(f"{side} elements do not make {indices_or_sections} equal parts")
    else:
        edges = list(range(0, side + 1, side // indices_or_sections))
    return [x[(*[slice(None)] * (axis % x.ndim), slice(*ends))] for ends in itertools.pairwise(edges)]


def flip(x: Value, axis: Axes = None) -> Value:
    axes = range(x.ndim) if axis is None else listed_axes(axis)
    return record(lambda tile: _native.flip(tile, axis_bits(axes)), x) if axes else x


def roll(x: Value, shift: Size | Sequence[Size], axis: Axes = None) -> Value:
    """A shift may be computed. With no axis, x is rolled as if flattened."""
    if axis is None:
        return roll(x.reshape(-1), shift, 0).reshape(x.shape)
    shifts, axes = list(shift) if isinstance(shift, Sequence) else [shift], listed_axes(axis)
    count = max(len(shifts), len(axes))
    for by, along in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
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
