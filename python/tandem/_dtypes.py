"""Element types, under NumPy's names."""

from __future__ import annotations

import functools
import importlib
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._errors import ArgumentError

# A DType, its name, or the like from NumPy, PyTorch, JAX or CuPy.
DTypeLike: TypeAlias = Any

_by_name: dict[str, DType] = {}
by_code: dict[int, DType] = {}


class DType:
    """An element type. It equals the same type of any framework."""

    name: str
    kind: str  # as NumPy's: "b", "i", "u" or "f"
    itemsize: int

    def __init__(self, name: str, short_name: str, kind: str) -> None:
        self.name, self.kind = name, kind
        self._code, self.itemsize = _native.dtype_named(short_name)
        by_code[self._code] = _by_name[name] = _by_name[short_name] = self

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's own. It looks for this attribute, so a DType will do wherever NumPy takes a dtype."""
        if not hasattr(np, self.name):
            try:
                importlib.import_module("ml_dtypes")  # which teaches NumPy the names
            except ImportError:
                raise ArgumentError(f"NumPy has no {self.name}; install ml_dtypes, or use PyTorch or JAX") from None
        return np.dtype(self.name)

    def __eq__(self, other: object) -> bool:
        return self is _find(other)

    def __hash__(self) -> int:
        return self._code

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype, (self.name,)


def _find(like: DTypeLike) -> DType | None:
    if like is None or isinstance(like, DType):
        return like
    if isinstance(like, str) or type(like).__module__ == "torch":
        return _by_name.get(str(like).removeprefix("torch."))
    try:
        return _by_name.get(np.dtype(like).name)
    except (TypeError, ValueError):
        return None


def dtype(like: DTypeLike) -> DType:
    """The DType for a name, or for a dtype of NumPy, PyTorch, JAX or CuPy."""
    if found := _find(like):
        return found
    raise TypeError(f"tandem has no dtype {like!r}; it has {', '.join(map(str, by_code.values()))}")


def code_of(like: DTypeLike | None) -> int:
    return 0 if like is None else dtype(like)._code


bool_ = DType("bool", "bool", "b")
int8 = DType("int8", "i8", "i")
int16 = DType("int16", "i16", "i")
int32 = DType("int32", "i32", "i")
int64 = DType("int64", "i64", "i")
uint8 = DType("uint8", "u8", "u")
uint16 = DType("uint16", "u16", "u")
uint32 = DType("uint32", "u32", "u")
uint64 = DType("uint64", "u64", "u")
float8_e4m3fn = DType("float8_e4m3fn", "e4m3", "f")
float8_e5m2 = DType("float8_e5m2", "e5m2", "f")
float16 = DType("float16", "f16", "f")
bfloat16 = DType("bfloat16", "bf16", "f")
float32 = DType("float32", "f32", "f")
float64 = DType("float64", "f64", "f")
