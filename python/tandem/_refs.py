"""Memory that a kernel loads and stores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from . import _native
from ._dtypes import DType, by_code, int64
from ._values import Handle, NotAValue, Value, ValueLike, as_value, handle, optional_handle, parse_index, sides


class Ref(NotAValue):
    """A window on an array, scratch, or a view of either. `ref[...]` loads, and `ref[...] = x` stores."""

    __slots__ = ("_handle",)
    _advice = "load it with [...]"

    def __init__(self, traced: bytes) -> None:
        self._handle = traced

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
        return Ref(_native.permute_ref(self._handle, axes))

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


def _stored(ref: Ref, value: ValueLike) -> Handle:
    """Indices are int64 here and int32 in Pallas, so an int64 narrows to any integer ref. Nothing else converts."""
    narrows = isinstance(value, Value) and value.dtype is int64 and ref.dtype.kind in "iu"
    return handle(as_value(value).astype(ref.dtype) if narrows else value)


def load(ref: Ref, index: Any = None, *, mask: ValueLike | None = None, other: ValueLike | None = None) -> Value:
    """`ref[index]`, or with no index all of the ref, with `other` where the mask is false."""
    view, added = _view(ref, ... if index is None else index)

    def without_added_axes(x: ValueLike | None) -> Handle | None:
        if added and isinstance(x, Value):
            x = x.expand_dims(range(view.ndim + len(added) - x.ndim)).squeeze(added)
        return optional_handle(x)

    return Value(_native.load(view._handle, without_added_axes(mask), without_added_axes(other))).expand_dims(added)


def _place_and_value(ref: Ref, index_and_value: Sequence[Any]) -> tuple[bytes, Handle]:
    if len(index_and_value) not in (1, 2):
        raise TypeError("after the ref comes a value, or an index and a value; a mask goes by keyword")
    *index, value = index_and_value
    view = _Viewer(ref)[index[0]] if index and index[0] is not None else _memory(ref)
    return view._handle, _stored(ref, value)


def store(ref: Ref, *index_and_value: Any, mask: ValueLike | None = None) -> None:
    """`store(ref, value)` or `store(ref, index, value)`, where the mask is true."""
    _native.store(*_place_and_value(ref, index_and_value), optional_handle(mask))


class _Atomic(Protocol):
    def __call__(self, ref: Ref, *index_and_value: Any, mask: ValueLike | None = None, old: bool = False) -> Any: ...


def _atomic(op: str) -> _Atomic:
    def update(ref: Ref, *index_and_value: Any, mask: ValueLike | None = None, old: bool = False) -> Any:
        """Takes what `store` does, and updates each element. With `old`, which is slower, it gives what they held."""
        before = _native.atomic(op, *_place_and_value(ref, index_and_value), optional_handle(mask), old)
        return Value(before) if old else None

    return update


atomic_add, atomic_min, atomic_max, atomic_xchg = map(_atomic, ("add", "min", "max", "exchange"))
atomic_and, atomic_or, atomic_xor = map(_atomic, ("and", "or", "xor"))


def atomic_cas(ref: Ref, expected: ValueLike, value: ValueLike, *, mask: ValueLike | None = None) -> Value:
    """Stores `value` where the ref holds the bits of `expected`, and gives what it held."""
    place = _memory(ref)._handle
    return Value(_native.atomic_cas(place, _stored(ref, expected), _stored(ref, value), optional_handle(mask)))


def variable(initial: ValueLike, name: str = "var") -> Ref:
    """A small ref that holds `initial` each time the kernel passes here: the state of a `loop` or a `when`."""
    return Ref(_native.var(name, handle(as_value(initial))))
