"""Extents and strides, which are numbers in a static graph and formulas in a dynamic one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch
from torch.utils._sympy.printers import PythonPrinter

# An int, or a sympy expression in expanded form, so that == tells whether two are the same for every call.
Size: TypeAlias = Any
Sizes: TypeAlias = tuple[Size, ...]
# The value that a size had in the call that is being compiled. It may guide speed, never meaning.
Hint: TypeAlias = Callable[[Size], int]


def canonical(size: Size) -> Size:
    if isinstance(size, torch.SymInt):
        size = size.node.expr
    if isinstance(size, int):
        return size
    size = sympy.expand(size)
    return int(size) if size.is_Integer else size


def sizes_of(tensor: torch.Tensor) -> Sizes:
    return tuple(map(canonical, tensor.shape))


def strides_of(tensor: torch.Tensor) -> Sizes:
    return tuple(map(canonical, tensor.stride()))


def product(*sizes: Size) -> Size:
    return canonical(math.prod(sizes))


def is_never_negative(size: Size) -> bool:
    size = canonical(size)
    return size >= 0 if isinstance(size, int) else bool(size.is_nonnegative)


def exact_quotient(size: Size, divisor: Size) -> Size | None:
    """None unless the division leaves no remainder in any call."""
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor if size % divisor == 0 else None
    quotient = sympy.cancel(size / divisor)
    return canonical(quotient) if sympy.denom(quotient) == 1 and quotient.is_integer else None


def dense_strides(sizes: Sizes, order: Sequence[int]) -> Sizes:
    """Strides of a dense array whose axes lie in `order`, innermost first. Other axes get 0."""
    strides, span = [0] * len(sizes), 1
    for axis in order:
        strides[axis], span = span, product(span, sizes[axis])
    return tuple(strides)


def innermost_first(strides: Sizes, hint: Hint) -> list[int]:
    """The axes that have a stride."""
    return sorted((axis for axis, stride in enumerate(strides) if stride != 0), key=lambda axis: hint(strides[axis]))


def may_overlap(sizes: Sizes, strides: Sizes, hint: Hint) -> bool:
    """Whether two elements may lie in one place, as in the result of expand or unfold."""
    span = 1
    for stride, size in sorted((hint(stride), hint(size)) for size, stride in zip(sizes, strides, strict=True)):
        if size > 1 and stride < span:
            return True
        span += stride * (size - 1)
    return False


def symbols_of(size: Size) -> set[sympy.Symbol]:
    return set() if isinstance(size, int) else set(size.free_symbols)


def source_of(size: Size) -> str:
    return str(size) if isinstance(size, int) else str(PythonPrinter().doprint(size))


class Place(NamedTuple):
    """A step along a piece is `step` steps along `axis`."""

    axis: int
    step: Size


class Piece(NamedTuple):
    """A factor that two shapes of the same elements share, as [6, 4] and [2, 12] share 2, 3 and 4."""

    size: Size
    left: Place
    right: Place | None


def shared_pieces(left: Sizes, left_axes: Sequence[int], right: Sizes, right_axes: Sequence[int]) -> list[Piece] | None:
    """Cuts two lists of axes, each innermost first, into the same pieces. None if they have none."""
    pieces = []
    lefts = [(left[axis], Place(axis, 1)) for axis in reversed(left_axes)]
    rights = [(right[axis], Place(axis, 1)) for axis in reversed(right_axes)]
    while lefts and rights:
        (left_size, left_place), (right_size, right_place) = lefts.pop(), rights.pop()
        size = left_size
        if left_size == right_size:
            pass
        elif (rest := exact_quotient(right_size, left_size)) is not None:
            rights.append((rest, Place(right_place.axis, product(right_place.step, size))))
        elif (rest := exact_quotient(left_size, right_size)) is not None:
            size = right_size
            lefts.append((rest, Place(left_place.axis, product(left_place.step, size))))
        else:
            return None
        pieces.append(Piece(size, left_place, right_place))
    return None if lefts or rights else pieces


def strides_at(strides: Sizes, places: Sequence[Place | None]) -> Sizes:
    return tuple(product(strides[place.axis], place.step) if place else 0 for place in places)


def reshaped_strides(strides: Sizes, pieces: Sequence[Piece], rank: int) -> Sizes | None:
    """Strides over the pieces' right shape that reach what `strides` do over the left. None if there are none."""
    result = [0] * rank
    for piece, stride in zip(pieces, strides_at(strides, [piece.left for piece in pieces]), strict=True):
        assert piece.right
        if piece.right.step == 1:
            result[piece.right.axis] = stride
        elif stride != product(result[piece.right.axis], piece.right.step):
            return None
    return tuple(result)
