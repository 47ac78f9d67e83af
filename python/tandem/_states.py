"""The state of a library's object, in a form that shows whether it has changed."""

from __future__ import annotations

import ctypes
import gc
import io
import warnings
import zlib
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import numpy as np

_PICKLING = ("__reduce_ex__", "__reduce__", "__getstate__")


def checksum(array: np.ndarray[Any, Any]) -> int:
    unbroadcast = np.asarray(array)[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    return zlib.crc32(unbroadcast.ravel("K").view(np.uint8).data)


def tensor_state(tensor: Any) -> int | None:
    """It runs no op, which a tracer would record, and never waits for a GPU."""
    if not tensor.is_inference():
        return int(tensor._version)
    return host_checksum(tensor)


def host_checksum(tensor: Any) -> int | None:
    """None for a tensor that has no memory on the host."""
    try:
        storage = tensor.untyped_storage()
        address = storage.data_ptr() if storage.device.type == "cpu" else 0
    except RuntimeError:  # of a sparse tensor or a wrapper
        return None
    return zlib.crc32((ctypes.c_char * storage.nbytes()).from_address(address)) if address else None


def pickles_its_attributes(x: object) -> bool:
    return hasattr(x, "__dict__") and all(getattr(type(x), name) is getattr(object, name) for name in _PICKLING)


def pickled_parts(x: object) -> list[Any] | None:
    """For an iterator that cannot be pickled, what it prints and refers to."""
    try:
        with warnings.catch_warnings(action="ignore"):
            recipe = x.__reduce_ex__(4)
    except Exception:
        is_log = isinstance(x, io.IOBase) and (x.closed or not x.readable())
        is_opaque = is_log or isinstance(x, GeneratorType) or not isinstance(x, Iterator)
        return None if is_opaque else [repr(x), *gc.get_referents(x)]
    return None if isinstance(recipe, str) else [*recipe[1:3], *(list(items or ()) for items in recipe[3:5])]
