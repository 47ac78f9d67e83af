"""Runs Triton kernels, unchanged, in any of tandem's modes. docs/triton.md is the manual."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import triton

import tandem as td

_OLDEST, _NEWEST = (3, 6), (3, 9)
if not _OLDEST <= tuple(map(int, re.findall(r"\d+", triton.__version__)[:2])) <= _NEWEST:
    raise td.UnsupportedError(
        "tandem works with Triton {}.{} to {}.{}".format(*_OLDEST, *_NEWEST) + f", but this is {triton.__version__}"
    )

# ruff: noqa: E402
from . import _findings, _session, _settings, _stand_in
from ._launch import Launch

__all__ = ["Launch", "disable", "enable", "record"]


def enable(
    on: str | None = None,
    *,
    waive: Iterable[str] = (),
    all_configs: bool = False,
    as_cuda: bool = False,
    **options: Any,
) -> None:
    """From now on Triton's kernels run in the mode `on`. Where there is no GPU, this stands in for one.

    The default is TANDEM_MODE, else "cuda" where there is a GPU, else "interp". `waive` lists the findings to ignore,
    each as "kind" or "kind:kernel". With `all_configs`, `triton.autotune` runs every config and compares their results.
    With `as_cuda`, Triton's target is named "cuda" even with no GPU. The options are those of `Kernel.options`."""
    on = on or os.environ.get("TANDEM_MODE") or ("interp" if _stand_in.is_needed() else "cuda")
    td.jit(lambda: None, on=on, **options)  # which refuses a mode that cannot be opened, and an unknown option
    waived = frozenset([waive] if isinstance(waive, str) else waive)
    if unknown := {each.partition(":")[0] for each in waived} - _findings.FIXES.keys():
        raise td.ArgumentError(f"{unknown.pop()!r} is no kind of finding; they are {', '.join(_findings.FIXES)}")
    _session.begin(_settings.Settings(on, options, waived, all_configs, as_cuda))


def disable() -> None:
    """Gives Triton and PyTorch their own behaviour back."""
    _session.end()


@contextlib.contextmanager
def record() -> Iterator[list[Launch]]:
    """`with record() as launches:` lists the launches inside, each with copies of its arrays from before it ran."""
    launches: list[Launch] = []
    _settings.observers.append(observer := lambda launch: launches.append(launch.copy()))
    try:
        yield launches
    finally:
        _settings.observers.remove(observer)
