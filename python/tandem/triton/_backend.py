"""A compiler and a driver for Triton. The compiler stops at TTIR, which the first launch translates."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from triton import knobs
from triton._C.libtriton import ir, passes
from triton.backends.compiler import BaseBackend, GPUTarget
from triton.backends.nvidia.compiler import CUDABackend, CUDAOptions
from triton.backends.nvidia.driver import CudaDriver
from triton.language.extra.cuda import libdevice

import tandem as td

from . import _settings, _stand_in
from ._launch import Launcher

_C: Any = torch._C
NAME = "tandem"
_MARK = b"// TTIR for tandem\n"
_FIXED_OPTIONS: dict[str, Any] = {
    "backend_name": NAME,
    "sanitize_overflow": False,
    "supported_fp8_dtypes": ("fp8e4nv", "fp8e5"),
}
_PASSES = (
    passes.common.add_inliner,
    # These make plain pointers and masks, in which the core finds the same boxes. Triton 3.9 has no block pointers.
    *filter(None, [getattr(passes.ttir, "add_rewrite_tensor_pointer", None)]),
    passes.ttir.add_rewrite_tensor_descriptor_to_pointer,
    passes.common.add_canonicalizer,
    passes.ttir.add_combine,
    passes.common.add_cse,
    passes.common.add_symbol_dce,
)


class Target(GPUTarget):
    """On a GPU it goes by the name "cuda", as programs expect; its type tells it from the target of Triton's own."""


def _is_ours(target: GPUTarget) -> bool:
    return isinstance(target, Target) or target.backend == NAME


@dataclasses.dataclass(frozen=True)
class Options(CUDAOptions):
    """Programs that find no CUDA target may give AMD's options too. Few of either matter here."""

    waves_per_eu: int = 0
    matrix_instr_nonkdim: int = 0
    kpack: int = 1

    def hash(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()


def _simplify(module: Any, metadata: dict[str, Any]) -> Any:
    manager = ir.pass_manager(module.context)
    for add in _PASSES:
        add(manager)
    manager.run(module, "ttir")
    return module


def _print_generically(module: Any, metadata: dict[str, Any]) -> bytes:
    """The bindings cannot ask for the generic form, but a module that does not verify is printed in it."""
    target = metadata["target"]
    (name,) = re.findall(r'tt\.func public @"?([^"(]+)', str(module))
    # Programs divide by the shared memory to find an occupancy.
    metadata.update(name=name, shared=1024, target=GPUTarget(NAME, target.arch, target.warp_size))
    module.set_attr("no_dialect", ir.builder(module.context).get_bool_attr(True))
    return _MARK + str(module).encode()


class Compiler(BaseBackend):
    binary_ext = "generic"
    supports_target = staticmethod(_is_ours)

    def hash(self) -> str:
        return f"{NAME}-{td.__version__}-{self.target.backend}-{self.target.arch}"

    def parse_options(self, given: dict[str, Any]) -> Options:
        defaults: dict[str, Any] = {
            "arch": f"sm{self.target.arch}",
            "enable_fp_fusion": knobs.language.default_fp_fusion,
            "max_num_imprecise_acc_default": 2**30 if self.target.arch == 90 else 0,
        }
        known = {name: value for name, value in given.items() if name in Options.__dataclass_fields__}
        return Options(
            **defaults | {name: value for name, value in known.items() if value is not None} | _FIXED_OPTIONS
        )

    def pack_metadata(self, metadata: object) -> tuple[()]:
        return ()

    def get_codegen_implementation(self, options: Options) -> dict[str, Callable[..., Any]]:
        return {"min_dot_size": lambda a, b: (1, 1, 1)}

    def get_module_map(self) -> dict[str, ModuleType]:
        return {"triton.language.extra.libdevice": libdevice}

    def load_dialects(self, context: object) -> None:
        """TTIR's own are enough."""

    def add_stages(self, stages: dict[str, Any], options: Options, language: Any) -> None:
        if language.name != "TRITON":
            raise td.UnsupportedError("tandem runs Triton's kernels, but not Gluon's")
        stages.update(ttir=_simplify, generic=_print_generically)


class OwnCompiler(CUDABackend):
    """Triton's, which still serves those who name its target themselves, as Inductor does."""

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return bool(CUDABackend.supports_target(target)) and not _is_ours(target)


_own_driver = functools.cache(CudaDriver)


class _Utilities:
    def get_device_properties(self, device: int) -> dict[str, int]:
        gpu = _stand_in.PROPERTIES if _stand_in.is_needed() else torch.cuda.get_device_properties(device)
        return {
            "max_shared_mem": gpu.shared_memory_per_block_optin,
            "max_num_regs": gpu.regs_per_multiprocessor,
            "multiprocessor_count": gpu.multi_processor_count,
            "warpSize": gpu.warp_size,
            "sm_clock_rate": gpu.clock_rate,
            "mem_clock_rate": gpu.memory_clock_rate,
            "mem_bus_width": gpu.memory_bus_width,
        }

    def load_binary(self, name: str, binary: bytes, *rest: int) -> Any:
        """A module, a function, the registers, the spills and the most threads."""
        if binary.startswith(_MARK):
            return _MARK, binary.removeprefix(_MARK), 32, 0, 1024
        return _own_driver().utils.load_binary(name, binary, *rest)

    def unload_module(self, module: object) -> None:
        if module is not _MARK:
            _own_driver().utils.unload_module(module)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or _stand_in.is_needed():
            raise AttributeError(name)
        return getattr(_own_driver().utils, name)


class Driver(CudaDriver):
    """It is a CudaDriver so that Inductor leaves it active."""

    utils = _Utilities()

    def __init__(self) -> None:
        if _stand_in.is_needed():
            self.get_current_device: Any = lambda device=0: 0
            self.get_current_stream = self.set_current_device = self.get_current_device
            self.get_device_capability: Any = lambda device=0: (9, 0)
        else:
            torch.cuda.init()
            self.get_current_device, self.set_current_device = _C._cuda_getDevice, torch.cuda.set_device
            self.get_current_stream = _C._cuda_getCurrentRawStream
            self.get_device_capability = torch.cuda.get_device_capability

    @staticmethod
    def is_active() -> bool:
        """Only `enable` makes it so."""
        return False

    @staticmethod
    def launcher_cls(source: Any, metadata: Any) -> Any:
        if metadata.backend_name == NAME:
            return Launcher(source, metadata).launch
        return _own_driver().launcher_cls(source, metadata)

    def get_current_target(self) -> Target:
        major, minor = self.get_device_capability(self.get_current_device())
        # With no GPU, "cuda" may send a program to read PTX, or to call libraries that need one.
        is_cuda = _settings.current.as_cuda or not _stand_in.is_needed()
        return Target("cuda" if is_cuda else "cpu", 10 * major + minor, 32)

    def get_empty_cache_for_benchmark(self) -> Any:
        return torch.empty(0) if _stand_in.is_needed() else super().get_empty_cache_for_benchmark()
