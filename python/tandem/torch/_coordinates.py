"""Reads a value at other coordinates than its own. Slices, cat, padding and gathers are all made of this."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import torch

from ._builder import Value
from ._sizes import Size, Sizes, canonical, is_never_negative
from ._terms import MOST_RANK, Indexed, Term, Unsupported, View, apply, cast, index, load, rewrite, size_term

# Along one axis: an affine function of the new coordinates that stays in range, or any term, which need not.
Position: TypeAlias = View | Term


def along(sizes: Sizes, axis: int, start: Size = 0, step: Size = 1) -> View:
    """start + step * coordinate"""
    return View(None, tuple(step if n == axis and size != 1 else 0 for n, size in enumerate(sizes)), canonical(start))


def coordinate(sizes: Sizes, axis: int, start: Size = 0) -> Term:
    return index(along(sizes, axis).strides, canonical(start))


def is_at(position: Term, sizes: Sizes, axis: int) -> Term:
    """Whether an element lies at a position that is in range. That is tested for each one, so in few bits."""
    dtype = torch.int32 if isinstance(sizes[axis], int) and sizes[axis] < 1 << 31 else torch.int64
    return apply("eq", cast(coordinate(sizes, axis), dtype), cast(position, dtype))


def same_coordinates(sizes: Sizes) -> list[Position]:
    return [along(sizes, axis) for axis in range(len(sizes))]


def _plus(x: View, y: View, factor: Size) -> View:
    strides = (canonical(ours + factor * theirs) for ours, theirs in zip(x.strides, y.strides, strict=True))
    return View(x.buffer, tuple(strides), canonical(x.offset + factor * y.offset), x.indexed)


def _affine(x: Term, rank: int) -> View | None:
    zero = View(None, (0,) * rank)
    if x.dtype != torch.int64:
        return None
    if x.op == "index":
        view: View = x.detail
        return view
    if x.op in ("constant", "size"):
        return View(None, zero.strides, int(x.detail) if x.op == "constant" else x.detail)
    if x.op not in ("add", "sub", "mul") or not ((a := _affine(x.args[0], rank)) and (b := _affine(x.args[1], rank))):
        return None
    if x.op != "mul":
        return _plus(a, b, 1 if x.op == "add" else -1)
    return _plus(zero, a, b.offset) if b.strides == zero.strides else None


def proven_within(position: Term, sizes: Sizes, bound: Size) -> View | None:
    """The affine form of a position that is in range in every call, as one made by arange often is."""
    view = _affine(position, len(sizes))
    if view is None:
        return None
    last = view.offset + sum(stride * (size - 1) for stride, size in zip(view.strides, sizes, strict=True))
    return view if all(map(is_never_negative, (*view.strides, view.offset, bound - 1 - last))) else None


def taken(x: Value, positions: Sequence[Position], rank: int) -> Term:
    """x at a position for each of its axes, as a term over `rank` new ones. It is arbitrary where one is outside."""

    def moved(leaf: Term) -> Term:
        view = leaf.detail.restrided((0,) * rank)
        computed: list[tuple[Indexed, Term]] = []
        for position, size, stride in zip(positions, x.sizes, leaf.detail.strides, strict=True):
            if isinstance(position, View):
                view = _plus(view, position, stride)
            elif stride != 0:
                computed.append((Indexed(size, stride), position))
        if leaf.op == "index":
            steps = (position * size_term(axis.stride, torch.int64) for axis, position in computed)
            return sum(steps, index(view.strides, view.offset))
        view = View(view.buffer, view.strides, view.offset, (*view.indexed, *(axis for axis, _ in computed)))
        if view.rank > MOST_RANK:
            raise Unsupported(f"it indexes with more than {MOST_RANK} axes")
        return load(view, *leaf.args, *(position for _, position in computed))

    return rewrite([x.term], moved)[0]
