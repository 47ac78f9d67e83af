"""What DLPack leaves to each framework: making an output, and naming the current stream."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._dtypes import DType, DTypeLike, by_code
from ._dtypes import dtype as as_dtype
from ._errors import ArgumentError


@dataclass(frozen=True, init=False)
class ShapeDtypeStruct:
    """An array with no data."""

    shape: tuple[Any, ...]
    dtype: DType

    def __init__(self, shape: Any, dtype: DTypeLike) -> None:
        object.__setattr__(self, "shape", tuple(shape))
        object.__setattr__(self, "dtype", as_dtype(dtype))


class Framework:
    """Serves any producer of DLPack tensors. The extension reads the attributes once."""

    # Whether memory is freed in the order of `stream`. If not, a call waits for its work before it lets go of an array.
    has_streams = False
    is_immutable = False
    # Raises BufferError for an array whose export would not mean what it does. None if there are no such arrays.
    admit: Any = None

    # The rest are written in C, so that a warm call runs no Python code. None stands for a question that has no point.
    # DLPack's table of functions that lend an array. A loan is admitted unless it is negated or its storage is NULL.
    exchange: Any = None
    is_negated: Any = None
    storage_offset: Any = None
    # A call is announced if an array needs a gradient, or if one of the observers gives other than its usual answer.
    is_grad_enabled: Any = None
    gradient_flag: str | None = None  # an attribute of an array
    observers: tuple[tuple[Callable[[], object], object], ...] = ()
    # Gets a tuple of the caller's arrays that a call has written.
    mark_written: Any = None

    def check(self, kind: type) -> None:
        """Raises BufferError for a type whose exports cannot be trusted."""

    def announce(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Learns of a call that is about to run, with those of its arrays that are this framework's. It may refuse."""

    def stream(self, like: Any) -> int:
        return 0

    def empty(self, like: Any, shape: tuple[int, ...], code: int) -> Any:
        if not hasattr(like, "__array_namespace__"):
            if like.__dlpack_device__()[0] == 1:
                return NUMPY.empty(like, shape, code)
            raise ArgumentError(f"tandem cannot allocate a {type(like).__name__}; pass the outputs as out=")
        space = like.__array_namespace__()
        return space.empty(shape, dtype=getattr(space, by_code[code].name), device=like.device)

    def disguise(self, array: Any) -> tuple[Any, int] | None:
        """For an array that refused to be exported: a view of it that will not, and its true dtype."""
        return None


class NumPy(Framework):
    def check(self, kind: Any) -> None:
        if kind.__array_ufunc__ is not np.ndarray.__array_ufunc__:
            raise BufferError(
                f"a {kind.__name__} has its own arithmetic, as for units, which a kernel would ignore; "
                "pass np.asarray() of it"
            )

    def empty(self, like: Any, shape: tuple[int, ...], code: int) -> Any:
        return np.empty(shape, by_code[code].dtype)

    def disguise(self, array: Any) -> tuple[Any, int] | None:
        if array.dtype.type.__module__ != "ml_dtypes" or not array.dtype.isnative:
            return None
        return array.view(f"u{array.itemsize}"), as_dtype(array.dtype)._code


class MaskedNumPy(NumPy):
    def admit(self, array: Any) -> None:
        if np.ma.is_masked(array):
            raise BufferError("an array has masked elements, which a kernel would use; pass its filled(), or its data")


class CuPy(Framework):
    has_streams = True

    def __init__(self) -> None:
        self.exchange = getattr(sys.modules["cupy"].ndarray, "__dlpack_c_exchange_api__", None)

    def stream(self, like: Any) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(like.device.id).ptr)

    def empty(self, like: Any, shape: tuple[int, ...], code: int) -> Any:
        with like.device:
            return sys.modules["cupy"].empty(shape, by_code[code].dtype)


class Jax(Framework):
    is_immutable = True

    def check(self, kind: type) -> None:
        if issubclass(kind, sys.modules["jax"].core.Tracer):
            raise BufferError(
                "JAX is tracing, as under jit, grad or vmap, and a tracer has no elements; "
                "there a kernel can only be called"
            )

    def empty(self, like: Any, shape: tuple[int, ...], code: int) -> Any:
        jax, dtype = sys.modules["jax"], by_code[code].dtype
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ArgumentError(f"an output is {dtype}, which JAX has only under jax_enable_x64")
        with jax.ensure_compile_time_eval():  # under jax.jit, a call on constants gives a constant
            return jax.numpy.empty(shape, dtype, device=like.device).block_until_ready()


NUMPY = NumPy()
_PACKAGE = re.compile(r"(numpy\.ma|numpy|torch|cupy|jax(?:lib)?)(?=\.|$)")


@functools.cache
def _framework_in(package: str) -> Framework:
    """One object for each, since the extension keeps them."""
    if package == "torch":
        from ._tensors import Torch  # which imports torch

        return Torch()
    return {"numpy.ma": MaskedNumPy, "numpy": NumPy, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}.get(package, Framework)()


def framework_of(kind: type) -> Framework:
    """Raises TypeError for a type that is no array."""
    if not hasattr(kind, "__dlpack__"):
        advice = "; torch.fx can trace it as a tandem.torch.custom_op" if kind.__module__.startswith("torch.fx") else ""
        raise TypeError(f"a kernel takes numbers and arrays that support DLPack, not {kind.__name__}{advice}")
    homes = {home[0] for base in kind.__mro__ if (home := _PACKAGE.match(base.__module__))}
    framework = _framework_in(max(homes, key=len, default=""))
    framework.check(kind)
    return framework
