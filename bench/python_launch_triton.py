"""The peer of python_launch.py."""

from typing import Any

import triton
import triton.language as tl


@triton.jit
def add(x: Any, y: Any, out: Any, count: Any, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < count) + tl.load(y + at, mask=at < count), mask=at < count)
