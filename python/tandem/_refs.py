"""Memory that a kernel loads and stores."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Protocol

from . import _native
from ._dtypes import DType, by_code, float64
from ._rearrange import flip
from ._values import (
    Handle,
    NotAValue,
    Slice,
    Traced,
    Value,
    ValueLike,
    as_value,
    convert,
    handle,
    is_weak,
    optional_handle,
    parse_index,
    sides,
    weak_float,
)


class Ref(Traced[bytes], NotAValue):
    """A window on an array, scratch, or a view of either. `ref[...]` loads, and `ref[...] = x` stores."""

    __slots__ = ("_exact",)
    _advice = "load it with [...]"

    def __init__(self, traced: bytes) -> None:
        super().__init__(traced)
        self._exact: Ref | None = None  # of a variable that holds a weak float: the same in float64

    @property
    def dtype(self) -> DType:
        return by_code[_native.ref_dtype(self._handle)]

    @property
    def shape(self) -> tuple[Any, ...]:
        """Integers, but for a size along each axis that is its array's whole extent."""
        return sides(_native.ref_shape(self._handle))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def at(self) -> _Viewer:
        """`ref.at[index]` is a view."""
        return _Viewer(self)

    def transpose(self, axes: Sequence[int]) -> Ref:
        """A view whose axis n is `axes[n]`."""
        return self if self._exact is not None and not axes else Ref(_native.permute_ref(self._handle, axes))

    def strided(self, shape: Sequence[ValueLike], strides: Sequence[ValueLike], offset: ValueLike = 0) -> Ref:
        """A ref of rank 1 as an array whose shape and strides, in elements, may be computed. It can be indexed once,
        and what lies outside its shape is masked off."""
        return Ref(_native.strided(self._handle, [*map(handle, shape)], [*map(handle, strides)], handle(offset)))

    def start(self, axis: int) -> Value:
        """Where a window starts along an axis of its array."""
        return Value(_native.window_start(self._handle, axis))

    def __getitem__(self, index: Any) -> Value:
        return load(self, (None,) if index is None else index)

    def __setitem__(self, index: Any, value: ValueLike) -> None:
        store(self, index, value)

    __iter__ = None  # Python would index on for ever


class _Viewer:
    def __init__(self, ref: Ref) -> None:
        self._ref = ref

    def __getitem__(self, index: Any) -> Ref:
        view, added = _view(self._ref, index)
        if added:
            raise IndexError("None adds an axis to a load, but not to a view or a store")
        return view


def _memory(ref: Ref) -> Ref:
    if not isinstance(ref, Ref):
        raise TypeError(f"a ref is needed here, not {type(ref).__name__}; ref.at[index] is a ref to a part of one")
    return ref


def _view(ref: Ref, index: Any) -> tuple[Ref, list[int]]:
    indices, added = parse_index(index, _memory(ref).shape)
    is_whole = all(start is None for start, _, _ in indices)
    return ref if is_whole else Ref(_native.view(ref._handle, indices)), added


def _forward(ref: Ref, index: Any) -> tuple[Any, list[int]]:
    """The subscript with no negative step, and the axes of its result that are then to be flipped."""
    items = list(index) if isinstance(index, tuple) else [index]
    backward = [n for n, item in enumerate(items) if isinstance(item, slice) and operator.index(item.step or 1) < 0]
    if not backward or any(isinstance(item, Value) and item.ndim for item in items):
        return index, []
    skipped = _memory(ref).ndim - sum(item is not None and item is not ... for item in items)
    flipped = []
    for n in backward:
        axis = sum(skipped if item is ... else item is not None for item in items[:n])
        flipped.append(sum(skipped if item is ... else isinstance(item, slice | Slice | None) for item in items[:n]))
        picked = range(*items[n].indices(int(ref.shape[axis])))[::-1]
        items[n] = Slice(picked.start, len(picked), picked.step)
    return tuple(items), flipped


def _flipped(x: Any, axes: Sequence[int], rank: int) -> Any:
    """For something that broadcasts to that rank."""
    return flip(x, [axis - rank for axis in axes if rank - axis <= x.ndim]) if isinstance(x, Value) else x


def _converts(x: Value, dtype: DType) -> bool:
    """Whether a ref takes a value of another dtype: one of its kind that is narrower, or that has only its default
    width, as a weak float and the int64 of an index have. The tracer sees to it that an integer fits."""
    is_narrower = x.dtype.itemsize < dtype.itemsize
    if x.dtype.kind == "f":
        return dtype.kind == "f" and (is_narrower or x._is_number)
    return x.dtype.kind in "iu" and dtype.kind in "iu" and (is_narrower or x.dtype.itemsize == 8)


def _stored(ref: Ref, value: ValueLike, mask: ValueLike | None = None) -> Handle:
    return handle(
        convert(value, ref.dtype, mask) if isinstance(value, Value) and _converts(value, ref.dtype) else value
    )


def load(ref: Ref, index: Any = None, *, mask: ValueLike | None = None, other: ValueLike | None = None) -> Value:
    """`ref[index]`, or with no index all of the ref, with `other` where the mask is false."""
    index, flipped = _forward(ref, index)
    view, added = _view(ref, ... if index is None else index)
    if flipped:
        mask, other = (_flipped(x, flipped, view.ndim + len(added)) for x in (mask, other))
        return flip(load(ref, index, mask=mask, other=other), flipped)

    def without_added_axes(x: ValueLike | None) -> ValueLike | None:
        if added and isinstance(x, Value):
            return x.expand_dims(range(view.ndim + len(added) - x.ndim)).squeeze(added)
        return x

    mask, other = without_added_axes(mask), without_added_axes(other)

    def loaded(ref: Ref) -> Handle:
        return _native.load(ref._handle, optional_handle(mask), None if other is None else _stored(ref, other))

    if view._exact is None:
        return Value(loaded(view)).expand_dims(added)
    return weak_float(loaded(view), loaded(view._exact), is_number=False).expand_dims(added)


def _place_and_value(ref: Ref, index_and_value: Sequence[Any]) -> tuple[Ref, ValueLike]:
    if len(index_and_value) not in (1, 2):
        raise TypeError("after the ref comes a value, or an index and a value; a mask goes by keyword")
    *index, value = index_and_value
    return _Viewer(ref)[index[0]] if index and index[0] is not None else _memory(ref), value


def store(ref: Ref, *index_and_value: Any, mask: ValueLike | None = None) -> None:
    """`store(ref, value)` or `store(ref, index, value)`, where the mask is true."""
    if len(index_and_value) == 2 and (forward := _forward(ref, index_and_value[0]))[1]:
        view = _Viewer(ref)[forward[0]]
        value, mask = (_flipped(x, forward[1], view.ndim) for x in (index_and_value[1], mask))
    else:
        view, value = _place_and_value(ref, index_and_value)
    _native.store(view._handle, _stored(view, value, mask), optional_handle(mask))
    if view._exact is not None:
        store(view._exact, value, mask=mask)


def _after_atomic(ref: Ref) -> None:
    if ref._exact is not None:
        store(ref._exact, load(ref).astype(ref.dtype))


class _Atomic(Protocol):
    def __call__(self, ref: Ref, *index_and_value: Any, mask: ValueLike | None = None, old: bool = False) -> Any: ...


def _atomic(op: str) -> _Atomic:
    def update(ref: Ref, *index_and_value: Any, mask: ValueLike | None = None, old: bool = False) -> Any:
        """Takes what `store` does, and updates each element. With `old`, which is slower, it gives what they held."""
        view, value = _place_and_value(ref, index_and_value)
        before = _native.atomic(op, view._handle, _stored(view, value, mask), optional_handle(mask), old)
        _after_atomic(view)
        return Value(before) if old else None

    return update


atomic_add, atomic_min, atomic_max, atomic_xchg = map(_atomic, ("add", "min", "max", "exchange"))
atomic_and, atomic_or, atomic_xor = map(_atomic, ("and", "or", "xor"))


def atomic_cas(ref: Ref, expected: ValueLike, value: ValueLike, *, mask: ValueLike | None = None) -> Value:
    """Stores `value` where the ref holds the bits of `expected`, and gives what it held."""
    place = _memory(ref)._handle
    before = _native.atomic_cas(place, _stored(ref, expected, mask), _stored(ref, value, mask), optional_handle(mask))
    _after_atomic(ref)
    return Value(before)


def variable(initial: ValueLike, name: str = "var") -> Ref:
    """A small ref that holds `initial` each time the kernel passes here: the state of a `loop` or a `when`."""
    value = as_value(initial)
    return Ref(_native.var(name, handle(value))) if value.ndim else whole_variable(value, name)


def whole_variable(initial: ValueLike, name: str = "var") -> Ref:
    """One that is never indexed, and so can keep a weak float in both of its precisions."""
    value = as_value(initial)
    ref = Ref(_native.var(name, handle(value)))
    if is_weak(value):
        ref._exact = whole_variable(value.astype(float64), name)
    return ref
