"""What DLPack leaves to each framework: making an output, and naming the current stream."""

from __future__ import annotations

import functools
import math
import sys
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
    """Serves any producer of DLPack tensors. The extension reads the flags once for each type of array."""

    # Whether memory is freed in the order of `stream`. If not, a call waits for its work before it lets go of an array.
    has_streams = False
    is_immutable = False
    # Tells of an array whose memory holds the negatives of its values, which DLPack cannot express.
    is_negated: Any = None

    def check(self, kind: type) -> None:
        """Raises BufferError for a type whose exports cannot be trusted."""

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
    def empty(self, like: Any, shape: tuple[int, ...], code: int) -> Any:
        return np.empty(shape, by_code[code].dtype)

    def disguise(self, array: Any) -> tuple[Any, int] | None:
        if array.dtype.type.__module__ != "ml_dtypes" or not array.dtype.isnative:
            return None
        return array.view(f"u{array.itemsize}"), as_dtype(array.dtype)._code


@functools.lru_cache(1024)
def _dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(side, 1) for side in shape[axis + 1 :]) for axis in range(len(shape)))


class Torch(Framework):
    has_streams = True

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.is_negated = self.torch.Tensor.is_neg
        self.dtypes = {code: getattr(self.torch, dtype.name, None) for code, dtype in by_code.items()}
        # Inductor's allocators skip the dispatcher, which costs a quarter of a launch. They are not public, so may go.
        guards = getattr(getattr(self.torch._C, "_dynamo", None), "guards", None)
        self.empty_on_cpu = getattr(guards, "_empty_strided_cpu", None)
        self.empty_on_current_gpu = getattr(guards, "_empty_strided_cuda", None)
        self.current_gpu = getattr(self.torch._C, "_cuda_getDevice", self.torch.cuda.current_device)

    def check(self, kind: Any) -> None:
        # A wrapper, such as a DTensor, exports its offset from NULL as an address.
        if kind.__torch_dispatch__ is not self.torch.Tensor.__torch_dispatch__:
            raise BufferError(f"a {kind.__name__} need not hold its own elements; pass a plain tensor")

    def stream(self, like: Any) -> int:
        return int(self.torch.cuda.current_stream(like.device).cuda_stream)

    def empty(self, like: Any, shape: tuple[int, ...], code: int) -> Any:
        if type(like) is self.torch.Tensor:
            gpu = like.get_device()
            quick = self.empty_on_cpu if gpu < 0 else gpu == self.current_gpu() and self.empty_on_current_gpu
            if quick:
                return quick(shape, _dense_strides(shape), self.dtypes[code])
        return like.new_empty(shape, dtype=self.dtypes[code])

    def disguise(self, array: Any) -> tuple[Any, int] | None:
        return (array.detach(), as_dtype(array.dtype)._code) if array.requires_grad else None


class CuPy(Framework):
    has_streams = True

    def stream(self, like: Any) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(like.device.id).ptr)

    def empty(self, like: Any, shape: tuple[int, ...], code: int) -> Any:
        with like.device:
            return sys.modules["cupy"].empty(shape, by_code[code].dtype)


class Jax(Framework):
    is_immutable = True

    def empty(self, like: Any, shape: tuple[int, ...], code: int) -> Any:
        jax, dtype = sys.modules["jax"], by_code[code].dtype
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ArgumentError(f"an output is {dtype}, which JAX has only under jax_enable_x64")
        return jax.numpy.empty(shape, dtype, device=like.device).block_until_ready()


NUMPY = NumPy()


def framework_of(kind: type) -> Framework:
    """Raises TypeError for a type that is no array."""
    if not hasattr(kind, "__dlpack__"):
        raise TypeError(f"a kernel takes numbers and arrays that support DLPack, not {kind.__name__}")
    homes = {base.__module__.partition(".")[0] for base in kind.__mro__}
    known = {"numpy": NumPy, "torch": Torch, "cupy": CuPy, "jaxlib": Jax, "jax": Jax}
    framework = next((known[home] for home in known if home in homes), Framework)()
    framework.check(kind)
    return framework
