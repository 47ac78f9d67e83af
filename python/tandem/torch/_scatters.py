"""Rules for ops that replace, or add to, some elements of a tensor, as the gradients of slices and gathers do."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils._sympy.functions import Max, Min

from ._builder import Builder, Patch, Value, varying_sizes
from ._coordinates import Position, along, coordinate, is_at, same_coordinates, taken
from ._indexing import axis_of, converted, elementwise_positions, inlaid, positions_of, selection, subscript, with_axis
from ._row_sums import add_rows, suits_row_sums
from ._rules import RULES, Result, promoted, rule
from ._sizes import Size, Sizes, canonical, is_never_negative
from ._steps import Copy
from ._terms import (
    Term,
    Unsupported,
    View,
    apply,
    cast,
    constant,
    in_order,
    load,
    restride,
    rewrite,
    select,
    size_term,
    term,
    working_dtype,
)


def _placing(x: Value, positions: Sequence[Position], rank: int) -> Callable[[View], Term]:
    def place(view: View) -> Term:
        """An axis of size 1 has no stride, and yet a position along it can be out of range."""
        pairs = zip(view.strides, positions, strict=True)
        strides = (1 if stride == 0 and isinstance(position, Term) else stride for stride, position in pairs)
        return taken(replace(x, term=load(view.restrided(strides))), positions, rank)

    return place


def _copy_of(b: Builder, out: Result, x: Value) -> View:
    base = b.allocate(out.dtype, out.sizes, out.strides)
    if x.view and x.dtype == out.dtype:
        b.steps.append(Copy(out.sizes, x.view, base, b.origins))
    else:
        b.store(x.term, out.sizes, base)
    return base


def _patched(b: Builder, out: Result, x: Value, patch: Patch) -> View:
    """A copy of x, and then a step that updates it. That step reads none of x, so that the copy can be left out."""
    source = x.view
    old = patch.place(source) if source else None
    if source and old:
        reads = (y for y in in_order([patch.term]) if y.op == "load" and y.detail.buffer is source.buffer)
        if any(y is not old or y.args for y in reads):
            patch = patch._replace(term=load(b.stored(Value(patch.term, patch.sizes, out.dtype))))
    base = _copy_of(b, out, x)
    result = b.successor(base)
    place = patch.place(result)
    (value,) = rewrite([patch.term], lambda y: patch.place(base) if y is old else y)
    if place.args:
        value = term("scatter", value.dtype, (value, *place.args), patch.adds)
    b.store(value, patch.sizes, place.detail)
    if source and source.buffer in b.updated:
        b.updated.add(result.memory)
        b.patches[result, out.sizes] = source, patch
    return result


def _zeros(out: Result) -> Value:
    return Value(constant(0, out.dtype), out.sizes, out.dtype)


# Slices


def _from_start(start: Size | None, size: Size) -> Size:
    """Where a slice begins that counts from the end if it is negative."""
    if start is None or is_never_negative(start):
        return start or 0
    is_negative = 1 if isinstance(start, int) else Min(1, Max(0, -start))
    return canonical(Max(0, start + size * is_negative))


def _in_slice(b: Builder, out: Result, x: Value, src: Value, axis: int, start: Size, step: Size = 1) -> Term | View:
    """x with src in a slice along one axis. For a select, src lacks that axis."""
    src, start, is_select = converted(src, out.dtype), _from_start(start, x.sizes[axis]), len(src.sizes) < len(x.sizes)
    if x.view and x.view.buffer in b.updated:
        positions = same_coordinates(src.sizes)
        if is_select:
            positions.insert(axis, View(None, (0,) * len(src.sizes), start))
        else:
            positions[axis] = along(src.sizes, axis, start, step)
        return _patched(b, out, x, _slice_patch(b, x.view, src, _placing(x, positions, len(src.sizes))))
    piece = with_axis(src, axis) if is_select else src
    if piece.sizes == out.sizes:
        return piece.term
    position = coordinate(out.sizes, axis, -start)
    if step != 1:
        stride = size_term(step, torch.int64)
        position = select(apply("eq", apply("mod", position, stride), 0), apply("floor_div", position, stride), -1)
    return inlaid(piece, {axis: position}, out.sizes, x.term)


def _slice_patch(b: Builder, whole: View, src: Value, place: Callable[[View], Term]) -> Patch:
    """An update through a view of a view comes as an update of the outer view, whose result replaces all of that."""
    if src.view and (src.view, src.sizes) in b.patches:
        source, inner = b.patches[src.view, src.sizes]
        if source == place(whole).detail:
            return inner._replace(place=lambda view: inner.place(place(view).detail))
    return Patch(src.sizes, src.term, place)


def _expect_shape(b: Builder, src: Value, shape: list[int]) -> None:
    """Tracing checks none of this, so PyTorch gets the call, and raises."""
    if [*map(b.hint, src.sizes)] != shape:
        raise Unsupported("its source does not fit the slice")


@rule("slice_scatter")
def _slice_scatter(b: Builder, out: Result, x: Value, src: Value, dim: int, **given: Any) -> Term | View:
    axis, shape = axis_of(x, dim), [*map(b.hint, x.sizes)]
    start, end, step = (None if given[name] is None else b.hint(given[name]) for name in ("start", "end", "step"))
    shape[axis] = len(range(shape[axis])[start:end:step]) if step and step > 0 else -1
    _expect_shape(b, src, shape)
    return _in_slice(b, out, x, src, axis, given["start"], given["step"])


@rule("select_scatter")
def _select_scatter(b: Builder, out: Result, x: Value, src: Value, dim: int, index: Size) -> Term | View:
    axis, shape = axis_of(x, dim), [*map(b.hint, x.sizes)]
    length = shape.pop(axis)
    _expect_shape(b, src, shape if -length <= b.hint(index) < length else [-1])
    return _in_slice(b, out, x, src, axis, index)


@rule("slice_backward")
def _slice_backward(b: Builder, out: Result, grad_output: Value, **given: Any) -> Term | View:
    return _slice_scatter(b, out, _zeros(out), grad_output, **given)


@rule("select_backward")
def _select_backward(b: Builder, out: Result, grad_output: Value, dim: int, index: Size, **_: Any) -> Term | View:
    return _select_scatter(b, out, _zeros(out), grad_output, dim, index)


# Scatters


def _scattered(
    b: Builder, out: Result, x: Value, sizes: Sizes, positions: Sequence[Position], value: Term, adds: bool = False
) -> Term | View:
    patch = Patch(sizes, value, _placing(x, positions, len(sizes)), adds)
    if not adds:
        picks = varying_sizes([position for position in positions if isinstance(position, Term)], sizes)
        if torch.are_deterministic_algorithms_enabled() and set(picks) - {1}:
            raise Unsupported("its indices may repeat, and PyTorch is asked to be deterministic")
        return _patched(b, out, x, patch)
    if out.dtype.is_floating_point and suits_row_sums(b, out, patch):
        return add_rows(b, _copy_of(b, out, x), patch)
    # Atomics on narrow floats would round every partial sum.
    wide = working_dtype(out.dtype)
    if wide.itemsize < 4:
        raise Unsupported(f"it accumulates {out.dtype}")
    sums = _patched(b, replace(out, dtype=wide), replace(x, dtype=wide), patch)
    return sums if wide == out.dtype else load(sums)


@rule("index_put", "_unsafe_index_put")
def _index_put(
    b: Builder, out: Result, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool
) -> Term | View:
    if values.dtype != out.dtype:
        raise Unsupported("its values have another dtype")
    mask = indices[0] if len(indices) == 1 and not values.sizes and not accumulate else None
    if mask and mask.dtype == torch.bool and mask.sizes == x.sizes[: len(mask.sizes)]:
        (condition,) = restride([mask.term], lambda strides: strides + (0,) * (len(x.sizes) - len(mask.sizes)))
        return select(condition, promoted(values, out.dtype, out.sizes), x.term)
    sizes, positions = subscript(b, x, indices)
    pairs = zip(values.sizes[::-1], sizes[::-1], strict=False)
    if len(values.sizes) > len(sizes) or any(ours not in (1, theirs) for ours, theirs in pairs):
        raise Unsupported("its values may not broadcast to the elements that it picks")
    return _scattered(b, out, x, sizes, positions, promoted(values, out.dtype, sizes), accumulate)


def _source(out: Result, source: Value, sizes: Sizes) -> Term:
    if source.sizes != sizes or source.dtype != out.dtype:
        raise Unsupported("its source may not fit the elements that it picks")
    return source.term


@rule("index_copy")
def _index_copy(b: Builder, out: Result, x: Value, dim: int, index: Value, source: Value) -> Term | View:
    sizes, positions = selection(b, x, dim, index)
    return _scattered(b, out, x, sizes, positions, _source(out, source, sizes))


@rule("index_add")
def _index_add(b: Builder, out: Result, x: Value, dim: int, index: Value, source: Value, alpha: Any) -> Term | View:
    sizes, positions = selection(b, x, dim, index)
    value = _source(out, source, sizes)
    scaled = value if alpha == 1 else value * promoted(alpha, out.dtype, ())
    return _scattered(b, out, x, sizes, positions, scaled, adds=True)


@rule("index_fill")
def _index_fill(b: Builder, out: Result, x: Value, dim: int, index: Value, value: Any) -> Term | View:
    sizes, positions = selection(b, x, dim, index, wraps=True)
    return _scattered(b, out, x, sizes, positions, promoted(value, out.dtype, sizes))


def _scatter(adds: bool, b: Builder, out: Result, x: Value, dim: int, index: Value, **given: Any) -> Term | View:
    if "reduce" in given:
        raise Unsupported("it reduces")
    axis, positions = axis_of(x, dim), elementwise_positions(b, x, dim, index)
    if src := given.get("src"):
        if len(src.sizes) != len(index.sizes):
            raise Unsupported("its source has another rank")
        value = taken(src, same_coordinates(index.sizes), len(index.sizes))
    else:
        value = promoted(given["value"], out.dtype, index.sizes)
    has_one_in_each_row = index.sizes == (*x.sizes[:axis], 1, *x.sizes[axis + 1 :])
    if has_one_in_each_row and not (x.view and x.view.buffer in b.updated):
        position = positions[axis]
        assert isinstance(position, Term)
        new = cast(x.term + value if adds else value, out.dtype)
        return select(is_at(position, x.sizes, axis), new, x.term)
    return _scattered(b, out, x, index.sizes, positions, value, adds)


RULES |= {"scatter": functools.partial(_scatter, False), "scatter_add": functools.partial(_scatter, True)}


@rule("embedding_dense_backward")
def _embedding_backward(
    b: Builder, out: Result, grad_output: Value, indices: Value, padding_idx: Size, **given: Any
) -> Term | View:
    if given["scale_grad_by_freq"]:
        raise Unsupported("it scales by frequency")
    row = cast(indices.term, torch.int64)
    if padding_idx != -1:
        row = select(apply("eq", row, size_term(padding_idx, torch.int64)), -1, row)
    sizes, positions = positions_of(out.sizes, {0: Value(row, indices.sizes, torch.int64)})
    return _scattered(b, out, _zeros(out), sizes, positions, grad_output.term, adds=True)
