"""Rules for the ops that slide a window over an image: convolutions that are matrix products, and max pooling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch

from ._builder import Builder, Value, varying_sizes
from ._coordinates import along, same_coordinates, taken
from ._rules import Result, rule
from ._sizes import Size, Sizes, dense_strides, innermost_first, product
from ._steps import Product
from ._terms import (
    MOST_RANK,
    NARROW_FLOATS,
    Term,
    Unsupported,
    View,
    apply,
    cast,
    constant,
    in_order,
    index,
    is_within,
    load,
    select,
    size_term,
    term,
    working_dtype,
)

# Rows of a product that are no multiple of this many narrow floats cannot be moved by TMA.
ALIGNED_ELEMENTS = 8
LARGEST_POOL = 16


def _for_each_axis(numbers: Sequence[Size], count: int) -> Sizes:
    return tuple(numbers) * (count if len(numbers) == 1 else 1)


def _as_matrix(b: Builder, x: Value, rows: Sequence[int], columns: Sequence[int]) -> View:
    """Both lists of axes are innermost first."""
    view = b.with_strides(x, dense_strides(x.sizes, [*columns, *rows]))
    height, width = (product(*(x.sizes[axis] for axis in axes)) for axes in (rows, columns))
    return view.restrided([0 if height == 1 else width, int(width != 1)])


@rule("convolution")
def _convolution(b: Builder, out: Result, x: Value, weight: Value, bias: Value | None, **given: Any) -> Term:
    """With windows of one pixel, or that do not overlap, the image is a matrix with a row for each window."""
    window, depth, channels = weight.sizes[2:], product(*weight.sizes[1:]), weight.sizes[0]
    steps, padding, dilation = (_for_each_axis(given[name], len(window)) for name in ("stride", "padding", "dilation"))
    is_plain = not given["transposed"] and given["groups"] == 1 and not any(padding) and set(dilation) == {1}
    if not is_plain or any(side not in (1, step) for side, step in zip(window, steps, strict=True)):
        raise Unsupported("its windows overlap, or it has padding, gaps or groups")
    if any(each.dtype != out.dtype for each in (x, weight, bias) if each) or not out.dtype.is_floating_point:
        raise Unsupported("it convolves integers, or changes the dtype")
    is_aligned = all(b.hint(size) % ALIGNED_ELEMENTS == 0 for size in (depth, channels))
    if not (b.invariant or (out.dtype in NARROW_FLOATS and is_aligned)) or 2 + 2 * len(window) > MOST_RANK:
        raise Unsupported("PyTorch's is quicker")

    # The axes of the windows: the batch, the channel, a window's place, and the place within it.
    sizes, rank = (out.sizes[0], x.sizes[1], *out.sizes[2:], *window), len(x.sizes)
    positions = same_coordinates(sizes)[:2]
    for n, step in enumerate(steps):
        outer, inner = along(sizes, 2 + n, 0, step), along(sizes, rank + n)
        positions.append(outer.restrided(a or b for a, b in zip(outer.strides, inner.strides, strict=True)))
    pixels = [*reversed(range(2, rank)), 0]
    summed = [axis for axis in innermost_first(b.in_memory(weight).strides, b.hint) if axis != 0]
    summed += [axis for axis in range(1, rank) if axis not in summed]
    windows = Value(taken(x, positions, len(sizes)), sizes, x.dtype)
    a = _as_matrix(b, windows, pixels, [axis if axis == 1 else axis + len(window) for axis in summed])

    result = b.allocate(out.dtype, out.sizes, dense_strides(out.sizes, [1, *pixels]))
    height, total = product(out.sizes[0], *out.sizes[2:]), term("product", working_dtype(out.dtype))
    added = b.in_memory(bias) if bias else None
    operands = a, _as_matrix(b, weight, [0], summed), added and added.restrided([0, *added.strides])
    matrix = result.restrided([0 if height == 1 else channels, int(channels != 1)])
    epilogue = cast(total, out.dtype) if out.is_rounded else total
    b.steps.append(Product((height, channels), depth, *operands, matrix, b.origins, epilogue))
    return load(result)


@rule("max_pool2d_with_indices")
def _max_pool(b: Builder, out: Result, x: Value, kernel_size: Sequence[int], **given: Any) -> tuple[Term, Term]:
    """The first of the greatest elements wins, and else the last NaN."""
    settings = kernel_size, given["stride"] or kernel_size, given["padding"], given["dilation"]
    window, steps, padding, dilation = (_for_each_axis(numbers, 2) for numbers in settings)
    if not out.dtype.is_floating_point or not all(isinstance(n, int) for n in window) or set(dilation) != {1}:
        raise Unsupported("it pools integers, or its window changes or has gaps")
    if math.prod(window) > LARGEST_POOL:
        raise Unsupported(f"its window has more than {LARGEST_POOL} elements")
    loads = (y for y in in_order([x.term]) if y.op == "load")
    if sum(varying_sizes([y], x.sizes)[-2:] != (1, 1) for y in loads) > 1:
        x = Value(load(b.stored(x)), x.sizes, x.dtype)

    rank, width = len(x.sizes), size_term(x.sizes[-1], torch.int64)
    corner = [index(along(out.sizes, rank - 2 + n, 0, steps[n]).strides, -padding[n]) for n in range(2)]
    best, place = constant(-math.inf, out.dtype), apply("max", corner[0], 0) * width + apply("max", corner[1], 0)
    for offsets in itertools.product(*map(range, window)):
        row, column = (index(y.detail.strides, y.detail.offset + n) for y, n in zip(corner, offsets, strict=True))
        value = taken(x, [*same_coordinates(out.sizes)[:-2], row, column], rank)
        is_inside = apply("and", is_within(row, x.sizes[-2]), is_within(column, x.sizes[-1]))
        wins = apply("and", is_inside, apply("or", value > best, apply("is_nan", value)))
        best, place = select(wins, value, best), select(wins, row * width + column, place)
    return best, place
