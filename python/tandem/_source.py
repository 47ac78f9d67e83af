"""Which line of the user's code an op comes from."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar

_stated: ContextVar[tuple[str, int] | None] = ContextVar("source_line", default=None)


def locate() -> tuple[str, int]:
    if stated := _stated.get():
        return stated
    frame = sys._getframe(0)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tandem._"):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno or 0


@contextlib.contextmanager
def source_line(file: str, line: int) -> Iterator[None]:
    """Makes errors and findings blame this line for the ops inside: for code that generates kernels."""
    token = _stated.set((file, line))
    try:
        yield
    finally:
        _stated.reset(token)
