"""Stands in for a GPU where there is none, so that a program that was written for one runs as it is.

Every tensor is really on the host. The program is told that each is on "cuda:0", but for those that it has moved to the
CPU. PyTorch's own code and tandem's are told the truth, and so take their paths for the CPU."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.jit import _builtins
from torch.utils import _device
from triton._C.libtriton import nvidia

_C: Any = torch._C
_GPU, _HOST = torch.device("cuda", 0), torch.device("cpu")
_MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
PROPERTIES = SimpleNamespace(
    name="NVIDIA H100 (tandem's stand-in)", major=9, minor=0, multi_processor_count=132, total_memory=_MEMORY,
    warp_size=32, max_threads_per_block=1024, max_threads_per_multi_processor=2048, regs_per_multiprocessor=65536,
    shared_memory_per_block=49152, shared_memory_per_block_optin=232448, shared_memory_per_multiprocessor=233472,
    L2_cache_size=50 << 20, clock_rate=1_980_000, memory_clock_rate=2_619_000, memory_bus_width=5120,
    is_integrated=0, is_multi_gpu_board=0,
)  # fmt: skip
_MORE_FACTORIES = "empty_like zeros_like ones_like full_like rand_like randn_like randint_like normal"
_METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros"

# Where the program has put a storage. Of most nothing is known, such as those of an op's results.
_homes: weakref.WeakKeyDictionary[torch.UntypedStorage, torch.device] = weakref.WeakKeyDictionary()
is_needed = functools.cache(lambda: not torch.cuda.is_available())


def _is_told_truth() -> bool:
    """Of the caller's caller."""
    return sys._getframe(2).f_globals.get("__name__", "").partition(".")[0] in ("torch", "tandem")


def _is_plain(x: object) -> bool:
    return type(x) in (torch.Tensor, torch.nn.Parameter) and _C._has_storage(x)


def _home(x: Any) -> torch.device | None:
    return _homes.get(x.untyped_storage()) if _is_plain(x) else None


def _settle(x: Any, home: torch.device) -> Any:
    if _is_plain(x):
        _homes[x.untyped_storage()] = home
    return x


def _is_gpu(device: object) -> bool:
    return type(device) is int or (isinstance(device, str | torch.device) and str(device).startswith("cuda"))


def _on_host(device: Any) -> Any:
    return _HOST if _is_gpu(device) else device


def _as_builtin(wrapper: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    """TorchScript knows its functions by their ids, and a later function may get this one's."""
    if builtin := _builtins._find_builtin(original):
        _builtins._register_builtin(wrapper, builtin)
        weakref.finalize(wrapper, _builtins._get_builtin_table().pop, id(wrapper))
    return wrapper


def _factory(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def make(*args: Any, **kwargs: Any) -> Any:
        kwargs.pop("pin_memory", None)
        if _is_gpu(kwargs.get("device")):
            return _settle(original(*args, **kwargs | {"device": _HOST}), _GPU)
        home = _home(args[0]) if args and kwargs.get("device") is None else None
        return _settle(original(*args, **kwargs), home) if home else original(*args, **kwargs)

    return _as_builtin(make, original)


def _moved(x: torch.Tensor, home: torch.device, *args: Any, **kwargs: Any) -> Any:
    """A move copies, as it would between memories, unless the tensor is known to be there."""
    result = _C.TensorBase.to(x, _HOST, *args, **kwargs)
    return _settle(result.clone() if result is x and _home(x) != home else result, home)


def _to(x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    is_device_first = bool(args) and (isinstance(args[0], str | torch.device) or type(args[0]) is int)
    device = args[0] if is_device_first else kwargs.get("device")
    if not _is_gpu(device) and (str(device) != "cpu" or _is_told_truth()):
        return _C.TensorBase.to(x, *args, **kwargs)
    kwargs.pop("device", None)
    return _moved(x, _GPU if _is_gpu(device) else _HOST, *args[is_device_first:], **kwargs)


def _cpu(x: torch.Tensor, **kwargs: Any) -> Any:
    return _C.TensorBase.cpu(x, **kwargs) if _is_told_truth() else _moved(x, _HOST, **kwargs)


def _query(name: str, answer: object) -> Callable[[torch.Tensor], Any]:
    real = getattr(_C.TensorBase, name)

    def ask(x: torch.Tensor) -> Any:
        if _is_told_truth() or not x.is_cpu or _home(x) is _HOST:
            return real(x) if callable(real) else real.__get__(x)
        return answer

    return ask


class _Event:
    def __init__(self, *_: object, **__: object) -> None:
        self._time = 0.0

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: _Event) -> float:
        return (end._time - self._time) * 1000

    def query(self) -> bool:
        return True

    def synchronize(self, *_: object) -> None:
        """All work is done at once."""

    wait = synchronize


class _Stream(contextlib.nullcontext[None]):
    device, cuda_stream = _GPU, 0
    query = _Event.query
    synchronize = wait_stream = wait_event = _Event.synchronize

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()

    def record_event(self, event: _Event | None = None) -> _Event:
        event = event or _Event()
        event.record()
        return event


def _always(answer: object) -> Callable[..., Any]:
    return lambda *_, **__: answer


_CUDA: dict[str, Any] = {
    **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported", "is_tf32_supported"), _always(True)),
    **dict.fromkeys(("init", "set_device", "set_stream", "synchronize", "empty_cache", "ipc_collect"), _always(None)),
    **dict.fromkeys(("reset_peak_memory_stats", "reset_max_memory_allocated"), _always(None)),
    **dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), _always(0)),
    **dict.fromkeys(("device", "device_of", "stream", "Stream", "current_stream", "default_stream"), _Stream),
    "Event": _Event,
    "device_count": _always(1),
    "current_device": _always(0),
    "get_device_name": _always(PROPERTIES.name),
    "get_device_capability": _always((PROPERTIES.major, PROPERTIES.minor)),
    "get_device_properties": _always(PROPERTIES),
    "mem_get_info": _always((_MEMORY, _MEMORY)),
    "is_current_stream_capturing": _always(False),
    "manual_seed": torch.default_generator.manual_seed,
    "manual_seed_all": torch.default_generator.manual_seed,
    "get_rng_state": lambda device=None: torch.get_rng_state(),
    "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
}
_ACCELERATOR = {
    **{name: _CUDA[name] for name in ("is_available", "device_count", "synchronize", "empty_cache", "current_stream")},
    "current_accelerator": _always(torch.device("cuda")),
    "current_device_index": _always(0),
    "set_device_index": _always(None),
}


def _two_faced(module: ModuleType, stand_ins: dict[str, Any]) -> type:
    """A class for the module. A name that the program has set itself, as a mock does, keeps that value."""

    def attribute(name: str, real: object) -> property:
        return property(
            lambda self: vars(self)[name] if _is_told_truth() or vars(self)[name] is not real else stand_ins[name],
            lambda self, value: vars(self).update({name: value}),
        )

    present = {name: attribute(name, vars(module)[name]) for name in stand_ins if name in vars(module)}
    return type("module", (ModuleType,), present)


def _with_host(original: Callable[..., Any], keyword: str, position: int, host: object = _HOST) -> Callable[..., Any]:
    """The function, with the host in place of a GPU for one of its parameters."""

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        args = tuple(host if n == position and _is_gpu(x) else x for n, x in enumerate(args))
        return original(*args, **kwargs | ({keyword: host} if _is_gpu(kwargs.get(keyword)) else {}))

    return call


def _autocast_query(original: Callable[[str], Any]) -> Callable[..., Any]:
    def ask(device_type: str = "cuda") -> Any:
        return original("cpu" if _is_gpu(device_type) and not _is_told_truth() else device_type)

    return _as_builtin(ask, original)


def _begin_autocast(original: Callable[..., None]) -> Callable[..., None]:
    def begin(self: object, device_type: str, dtype: torch.dtype | None = None, *args: Any, **kwargs: Any) -> None:
        if _is_gpu(device_type):
            device_type, dtype = "cpu", dtype or torch.float16
        original(self, device_type, dtype, *args, **kwargs)

    return begin


def _generator_class(real: Any) -> Any:
    def make(cls: type, device: object = _HOST) -> Any:
        return real(_on_host(device))

    methods = {"__call__": make, "__instancecheck__": lambda cls, x: isinstance(x, real)}
    return type("StandIn", (type(real),), methods)("Generator", (real,), {})


def _summing_in_f32(layer_norm: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """On the CPU its backward sums the gradients of 16-bit weights in 16 bits, too coarse for a reference."""

    @functools.wraps(layer_norm)
    def widened(*args: Any, **kwargs: Any) -> torch.Tensor:
        wide = [x.float() if isinstance(x, torch.Tensor) and x.element_size() == 2 else x for x in args]
        return layer_norm(*args, **kwargs) if kwargs else layer_norm(*wide).to(args[0].dtype)

    return _as_builtin(widened, layer_norm)


class _CublasLt:
    """Triton's binding of cuBLAS, which programs take as a reference."""

    def __init__(self, workspace: torch.Tensor) -> None:
        """It needs none."""

    def matmul(self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        out.copy_(a.float() @ b.float().T)


def patches() -> Iterator[tuple[object, str, object]]:
    """What to set on which objects."""
    makers = [*_device._device_constructors(), *(getattr(torch, name) for name in _MORE_FACTORIES.split())]
    for name in {maker.__name__ for maker in makers if maker is vars(torch).get(maker.__name__, False)}:
        yield torch, name, _factory(getattr(torch, name))
    for name in _METHODS.split():
        yield torch.Tensor, name, _factory(getattr(torch.Tensor, name))
    yield torch.Tensor, "to", _to
    yield torch.Tensor, "cpu", _cpu
    yield torch.Tensor, "cuda", lambda x, device=None, non_blocking=False, **kwargs: _moved(x, _GPU, **kwargs)
    yield torch.Tensor, "pin_memory", lambda x, device=None: x.clone()
    yield torch.Tensor, "record_stream", _always(None)
    yield torch.Tensor, "get_device", _query("get_device", 0)
    for name, answer in {"device": _GPU, "is_cuda": True, "is_cpu": False}.items():
        yield torch.Tensor, name, property(_query(name, answer))
    yield torch.cuda, "__class__", _two_faced(torch.cuda, _CUDA)
    yield torch.accelerator, "__class__", _two_faced(torch.accelerator, _ACCELERATOR)
    nvtx = dict.fromkeys(("range_push", "range_pop", "mark"), _always(None)) | {"range": _Stream}
    yield torch.cuda.nvtx, "__class__", _two_faced(torch.cuda.nvtx, nvtx)
    yield torch, "layer_norm", _summing_in_f32(torch.layer_norm)
    yield nvidia.cublas, "CublasLt", _CublasLt
    yield torch, "Generator", _generator_class(torch.Generator)
    yield torch, "load", _with_host(torch.load, "map_location", 1)
    yield _device.DeviceContext, "__init__", _with_host(_device.DeviceContext.__init__, "device", 1)
    yield torch.autocast, "__init__", _begin_autocast(torch.autocast.__init__)
    for name in "custom_fwd", "custom_bwd":
        yield torch.amp, name, _with_host(getattr(torch.amp, name), "device_type", -1, "cpu")
    for name in "is_autocast_enabled", "get_autocast_dtype":
        yield torch, name, _autocast_query(getattr(torch, name))
