"""Puts the backend into Triton, and takes it out again."""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import sys
from collections.abc import Callable
from typing import Any

import torch
import triton
from triton.backends import Backend, backends
from triton.compiler import CompiledKernel
from triton.runtime import driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from . import _autotune, _backend, _settings, _stand_in, _unwritten

_for_backend = contextlib.ExitStack()
_for_mode = contextlib.ExitStack()


def _patch(undo: contextlib.ExitStack, owner: Any, name: str, value: object) -> None:
    if name == "__class__" or name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner).get(name, type(owner)))
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)


def _forget(kind: type) -> None:
    """Triton keeps what it has compiled and tuned by device, whatever the backend."""
    for each in (x for x in gc.get_objects() if issubclass(type(x), kind)):
        (each.device_caches if kind is JITFunction else each.cache).clear()
        vars(each).pop("do_bench", None)


def _only_for_hooks(describe: Callable[..., Any]) -> Callable[..., Any]:
    """Triton describes each launch to its hooks, even while their chains are empty."""
    knobs = triton.knobs.runtime

    def launch_metadata(*args: Any) -> Any:
        enter, leave = knobs.launch_enter_hook, knobs.launch_exit_hook
        return describe(*args) if getattr(enter, "calls", enter) or getattr(leave, "calls", leave) else None

    return launch_metadata


def _install_backend() -> None:
    for patch in list(_stand_in.patches()) if _stand_in.is_needed() else ():
        _patch(_for_backend, *patch)
    _for_backend.callback(backends.update, nvidia=backends["nvidia"])
    _for_backend.callback(backends.pop, _backend.NAME)
    backends["nvidia"] = Backend(_backend.OwnCompiler, backends["nvidia"].driver)
    backends[_backend.NAME] = Backend(_backend.Compiler, _backend.Driver)
    _patch(_for_backend, CompiledKernel, "launch_metadata", _only_for_hooks(CompiledKernel.launch_metadata))
    ours = _backend.Driver()
    for name in "_default", "_active":
        _patch(_for_backend, driver, name, ours)
    _for_backend.callback(gc.collect)  # a compiled kernel unloads itself through the active driver
    _for_backend.callback(_forget, JITFunction)


def report_unseen() -> bool:
    """Prints the findings that only the program's end can settle, and tells whether there were any."""
    findings = _unwritten.take_unseen()
    for finding in findings:
        print(finding.report, file=sys.stderr)
    return bool(findings)


def _eagerly(compile: Callable[..., Any]) -> Callable[..., Any]:
    """Inductor would take the program's Triton kernels out of the mode."""

    @functools.wraps(compile)
    def unless_ours(*args: Any, **kwargs: Any) -> Any:
        backend = kwargs.get("backend")
        is_ours = backend == "tandem" or getattr(backend, "__module__", "").startswith("tandem.")
        return compile(*args, **kwargs if is_ours else kwargs | {"disable": True})

    return unless_ours


def _is_timed(settings: _settings.Settings) -> bool:
    return settings.on.startswith("cuda") and not settings.compares_configs


def begin(settings: _settings.Settings) -> None:
    before, is_new = _settings.current, _backend.NAME not in backends
    _for_mode.close()
    if is_new or settings.as_cuda != before.as_cuda:
        _forget(JITFunction)
    if is_new:
        _install_backend()
    if is_new or _is_timed(settings) != _is_timed(before) or settings.compares_configs:
        _forget(Autotuner)
    _settings.current = settings
    _patch(_for_mode, triton.knobs.runtime, "interpret", False)
    for patch in () if _is_timed(settings) else _autotune.PATCHES:
        _patch(_for_mode, *patch)
    if not settings.on.startswith("cuda"):
        _patch(_for_mode, torch, "compile", _eagerly(torch.compile))
    if settings.on == "checked":
        _patch(_for_mode, triton.knobs.runtime, "debug", True)  # for tl.device_assert
        _for_mode.enter_context(_unwritten.Watcher())
        _for_mode.callback(report_unseen)


def end() -> None:
    if _backend.NAME in backends:
        _for_mode.close()
        _for_backend.close()
        _forget(Autotuner)


atexit.register(_for_mode.close)
