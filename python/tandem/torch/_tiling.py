"""Chooses the block of a fused group."""

from __future__ import annotations

import math
from typing import NamedTuple

import tandem as td

from ._sizes import Hint, Size, innermost_first
from ._steps import Group

BLOCK_ELEMENTS, NARROW_BLOCK_ELEMENTS, STRIDED_BLOCK_ELEMENTS = 2048, 4096, 8192
# Of a block whose operands are contiguous along different axes, or across its rows.
SQUARE_SIDE = 64
LEAST_SIDE = 16
MOST_TILED_AXES = 3


class Axis(NamedTuple):
    side: int | None  # None: one element, and the tile lacks this axis
    is_row: bool = False
    is_cut: bool = False
    is_ragged: bool = False  # a row that may end inside the block
    grows: bool = False  # a row of changing length: `side` doubles until it holds the call's

    @property
    def is_constant(self) -> bool:
        """Whether `side` is its size."""
        return self.is_row and not self.is_cut and not self.grows


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _fitting_side(size: Size, most: int, hint: Hint) -> int:
    """The widest power of two that hangs over the end little more than the best does."""
    length = hint(size) if isinstance(size, int) else max(hint(size), SQUARE_SIDE)
    side = min(most, _power_of_two(length))
    sides = [side >> n for n in range(side.bit_length()) if n == 0 or side >> n >= LEAST_SIDE]
    covered = [td.cdiv(length, side) * side for side in sides]
    return next(side for side, area in zip(sides, covered, strict=True) if area <= 1.07 * min(covered))


def _row_axis(group: Group, axis: int, hint: Hint) -> Axis:
    size = group.sizes[axis]
    if group.cut and group.cut.axis == axis:
        side = group.cut.side
        return Axis(side, is_row=True, is_cut=True, is_ragged=not isinstance(size, int) or size % side != 0)
    if isinstance(size, int):
        return Axis(size, is_row=True)
    least = LEAST_SIDE if axis == max(group.row) else 1
    return Axis(max(_power_of_two(hint(size)), least), is_row=True, is_ragged=True, grows=True)


def choose_block(group: Group, hint: Hint) -> tuple[Axis, ...]:
    """For a merged group. But for the length of a row, any sizes can use the result."""
    axes = [_row_axis(group, n, hint) if n in group.row else Axis(None) for n in range(len(group.sizes))]
    views = group.layouts()
    whole = [view for view in views if 0 not in view.strides] or views
    is_narrow = all(view.memory.dtype.itemsize <= 2 for view in whole)
    row_elements = math.prod(axis.side or 1 for axis in axes)
    room = max((NARROW_BLOCK_ELEMENTS if is_narrow else BLOCK_ELEMENTS) // _power_of_two(row_elements), 1)

    outer = [n for n in reversed(range(len(axes))) if n not in group.row]
    if group.row and len(axes) - 1 in outer:
        room = max(room, min(STRIDED_BLOCK_ELEMENTS // _power_of_two(row_elements), SQUARE_SIDE))
    innermost = (order[0] for view in views if len(order := innermost_first(view.strides, hint)) > 1)
    crossing = None if group.row else next((n for n in innermost if n != outer[0]), None)
    if crossing is not None:
        outer.insert(1, outer.pop(outer.index(crossing)))

    tiled = outer[:MOST_TILED_AXES]
    for n in tiled:
        most = SQUARE_SIDE if crossing is not None and n == outer[0] else room
        side = room if n == tiled[-1] else _fitting_side(group.sizes[n], most, hint)
        if side > 1:
            axes[n], room = Axis(side), room // side
    return tuple(axes)
