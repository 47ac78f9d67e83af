"""Starts each front end once the program has imported what it serves, in each process under `python -m tandem`."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

VARIABLE = "TANDEM_FRONT_ENDS"  # the command's options, as JSON


def _start_triton(options: dict[str, Any]) -> None:
    if importlib.util.find_spec("triton") and importlib.util.find_spec("torch"):
        importlib.import_module("tandem.triton._command").start(**options)


def _start_jax(options: dict[str, Any]) -> None:
    shared = {name: x for name, x in options.items() if name in ("on", "like", "find_non_finite", "explain")}
    importlib.import_module("tandem.jax").enable(**shared)


# Each front end's start, after the first of the modules that it waits for.
_FRONT_ENDS: dict[Callable[[dict[str, Any]], None], tuple[str, ...]] = {
    _start_triton: ("triton", "torch", "tandem.triton"),
    _start_jax: ("jax.pallas", "jax.experimental.pallas", "tandem.jax"),
}


class _Finder:
    """Finds nothing itself, but follows the loading of a module with the start of its front end."""

    def __init__(self, modules: Sequence[str], start: Callable[[], None]) -> None:
        self._modules, self._start = modules, start

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, _Finder))
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            spec.loader.exec_module = self._followed(spec.loader.exec_module)  # type: ignore[method-assign,assignment]
        return spec

    def _followed(self, execute: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
        def execute_and_start(module: ModuleType) -> None:
            is_first = self in sys.meta_path and module.__name__ in self._modules
            if is_first:
                sys.meta_path.remove(self)
            execute(module)
            if is_first:
                self._start()

        return execute_and_start


def install() -> None:
    options = json.loads(os.environ[VARIABLE])
    for start, modules in _FRONT_ENDS.items():
        if any(name in sys.modules for name in modules):
            start(options)
        else:
            sys.meta_path.insert(0, _Finder(modules, functools.partial(start, options)))
