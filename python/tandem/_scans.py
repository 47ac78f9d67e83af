"""Scans and reductions by the user's function, and sorts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _native
from ._errors import KernelError
from ._trees import leaves, map_tree
from ._values import Axes, Handle, Value, ValueLike, as_value, convert, handle, is_weak, listed_axes, record

_Tree = TypeVar("_Tree")  # a tile, or tuples, lists and dicts of them


def _shaped_like(like: Any, handles: Sequence[Handle]) -> Any:
    remaining = iter(handles)
    return map_tree(lambda _: Value(next(remaining)), like)


def _combine(op: Callable[..., Sequence[Handle]], fn: Callable[..., Any], elems: Any, *options: int) -> Any:
    tiles = [as_value(x) for x in leaves(elems, elems)]
    if not tiles:
        raise KernelError("there is no tile to combine")

    def combiner(earlier: Sequence[Handle], later: Sequence[Handle]) -> list[Handle]:
        results = leaves(fn(_shaped_like(elems, earlier), _shaped_like(elems, later)), elems)
        return [
            handle(convert(x, tile.dtype) if isinstance(x, Value) and is_weak(x) and tile.dtype.kind == "f" else x)
            for x, tile in zip(results, tiles, strict=True)
        ]

    return _shaped_like(elems, op(combiner, [handle(x) for x in tiles], *options))


def associative_scan(fn: Callable[[_Tree, _Tree], _Tree], elems: _Tree, reverse: bool = False, axis: int = 0) -> _Tree:
    """Running results of `fn(earlier, later)`, which must be associative and need not commute.

    `elems` is a tile, or tuples, lists and dicts of tiles that have one length along the axis. `fn` is traced several
    times, on tiles that are shorter along it. Every mode combines in the order of JAX's function of this name."""
    return _combine(_native.associative_scan, fn, elems, axis, reverse)  # type: ignore[no-any-return]


def reduce(fn: Callable[[_Tree, _Tree], _Tree], elems: _Tree, axis: Axes = None, *, keepdims: bool = False) -> _Tree:
    """Combines the elements along some axes, or all, in row-major order. The rest is as for `associative_scan`."""
    rank = max((as_value(x).ndim for x in leaves(elems, elems)), default=0)
    if isinstance(axis, int):
        return _combine(_native.reduce_with, fn, elems, axis, keepdims)  # type: ignore[no-any-return]
    axes = range(rank) if axis is None else {n + rank if -rank <= n < 0 else n for n in listed_axes(axis)}
    for n in sorted(axes, reverse=True):
        elems = reduce(fn, elems, n, keepdims=keepdims)
    return elems


def sort(x: ValueLike, axis: int | None = -1, *, stable: bool = True, descending: bool = False) -> Value:
    """NaN is above everything, and -0 is below +0."""
    if axis is None:
        return sort(as_value(x).reshape(-1), descending=descending)
    return record(lambda tile: _native.sort(tile, axis, descending), as_value(x))


def argsort(x: ValueLike, axis: int | None = -1, *, stable: bool = True, descending: bool = False) -> Value:
    """int64 indices. It is always stable: equal elements, such as two zeros or two NaNs, keep their order."""
    if axis is None:
        return argsort(as_value(x).reshape(-1), descending=descending)
    return Value(_native.argsort(handle(as_value(x)), axis, descending))


def top_k(x: ValueLike, k: int, axis: int = -1) -> tuple[Value, Value]:
    """The k greatest elements and their indices, in the order of a descending `argsort`."""
    values, indices = _native.top_k(handle(as_value(x)), k, axis)
    return Value(values), Value(indices)
