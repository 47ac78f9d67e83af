"""Which integers are not negative. Pallas counts a negative index from the end, and jnp's // and % correct for signs.
Knowing the sign spares those tests, and keeps an index affine."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tandem as td

# The most that an op gives, from the most of each operand. These keep the sign short of an overflow, and the checked
# mode reports one on the way to an index.
_GROWING: dict[str, Callable[[Sequence[float]], float]] = {
    "add": sum,
    "mul": lambda sides: math.prod(sides) if all(sides) else 0,
    "and": min,
    **dict.fromkeys(("max", "broadcast_in_dim", "reshape", "squeeze", "convert_element_type"), max),
}
# A hash may wrap on its way to these, so their operands must provably not.
_SHRINKING: dict[str, Callable[[Sequence[float]], float]] = {
    **dict.fromkeys(("div", "shift_right_arithmetic"), lambda pair: pair[0]),
    **dict.fromkeys(("rem", "min"), min),
    "or": sum,
}


class Ranges:
    """Values cannot be hashed, so they are filed by their ids. The most of one that may have wrapped is infinite."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[td.Value, int, float]] = {}

    def note(self, x: td.Value, most: float, least: int = 0) -> td.Value:
        if least >= 0:
            self._known.setdefault(id(x), (x, least, most if most <= np.iinfo(x.dtype).max else math.inf))
        return x

    def note_index(self, x: td.Value, extent: Any) -> td.Value:
        return self.note(x, (extent if isinstance(extent, int) else np.iinfo(x.dtype).max) - 1)

    def note_result(self, op: str, x: td.Value, operands: Sequence[Any]) -> None:
        if x.dtype not in (td.int32, td.int64):
            return
        if op in _GROWING and all(self.least(each) >= 0 for each in operands):
            self.note(x, _GROWING[op](list(map(self.most, operands))))
        elif op in _SHRINKING and all(map(self.is_bounded, operands)):
            self.note(x, _SHRINKING[op](list(map(self.most, operands))))

    def least(self, x: Any) -> int:
        """-1 if it may be negative."""
        return self._known[id(x)][1] if id(x) in self._known else -1

    def most(self, x: Any) -> float:
        return self._known[id(x)][2] if id(x) in self._known else math.inf

    def is_bounded(self, x: Any) -> bool:
        """Whether it is not negative, and has provably not wrapped."""
        return self.most(x) < math.inf

    def wrapped(self, index: Any, extent: int) -> Any:
        if not isinstance(index, td.Value):
            return int(index) + extent if index < 0 else int(index)
        if index.dtype.kind == "u" or self.least(index) >= 0:
            return index
        index = index.astype(td.int64) if index.dtype.itemsize < 4 else index
        return td.where(index < 0, index + extent, index)
