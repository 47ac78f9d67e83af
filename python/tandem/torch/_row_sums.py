"""Adds rows to the rows of a table with no atomics, so in one order on every run: the gradient of an embedding.

The rows are sorted by their target, and the first of each run of equal targets sums that run."""

from __future__ import annotations

import torch

import tandem as td

from ._builder import Builder, Patch, Value, varying_sizes, view_of
from ._rules import Result
from ._sizes import Size, dense_strides, exact_quotient, innermost_first, product
from ._steps import Array, Launch
from ._terms import Buffer, Term, Unsupported, View, index, is_within, select_if_all, size_term

# Sorting compares every two rows. With up to FEW_ROWS that is quicker than widening a larger table for atomics.
FEW_ROWS, MOST_ROWS, LEAST_QUICK_WIDTH = 1 << 14, 1 << 18, 32
RANKED_ROWS, COMPARED_ROWS, SUMMED_ROWS, SUMMED_COLUMNS = 16, 512, 8, 1024


@td.jit
def rank_rows(targets: td.Operand) -> list[td.Ref]:
    """A stable sort by counting. It gives the rows in order, and for the first of each run its start and length."""
    count, block = targets.shape[0], td.parallel(td.cdiv(targets.shape[0], RANKED_ROWS))
    td.prefer(overlap=1)
    every, ours = td.window(targets), td.window(targets, block=RANKED_ROWS, index=block, fill=-1)[...]
    order = td.output([count], td.int64)
    starts, lengths = (td.output([count], td.int64, block=RANKED_ROWS, index=block) for _ in range(2))
    rows = block * RANKED_ROWS + td.arange(RANKED_ROWS)
    tallies = [td.variable(td.zeros((RANKED_ROWS, COMPARED_ROWS), td.int32)) for _ in range(3)]
    for first in td.loop(0, count, COMPARED_ROWS):
        others = first + td.arange(COMPARED_ROWS)
        theirs = td.load(every, td.ds(first, COMPARED_ROWS), mask=others < count, other=torch.iinfo(torch.int64).max)
        is_same = theirs == ours[:, None]
        tests = theirs < ours[:, None], is_same, is_same & (others < rows[:, None])
        for tally, counts in zip(tallies, tests, strict=True):
            tally[...] += counts.astype(td.int32)
    lower, same, earlier = (tally[...].sum(axis=1).astype(td.int64) for tally in tallies)
    td.store(order, lower + earlier, rows, mask=rows < count)
    starts[...] = lower
    lengths[...] = td.where((earlier == 0) & (ours >= 0), same, 0)
    return [order, starts, lengths]


@td.jit
def sum_runs(
    table: td.Operand,
    rows: td.Operand,
    targets: td.Operand,
    order: td.Operand,
    starts: td.Operand,
    lengths: td.Operand,
    *,
    columns: int = SUMMED_COLUMNS,
) -> td.Ref:
    row, block = td.parallel(rows.shape[0]), td.parallel(td.cdiv(rows.shape[1], columns))
    td.prefer(overlap=1)
    target, start, length = (td.window(x, block=[None], index=row)[...] for x in (targets, starts, lengths))
    source, in_order = td.window(rows, block=(td.WHOLE, columns), index=(0, block), fill=0), td.window(order)
    out = td.output(table.shape, table.dtype, block=(td.WHOLE, columns), index=(0, block), fill=0, alias=table)
    dtype = td.float64 if table.dtype == td.float64 else td.float32
    with td.when(length > 0):
        total = td.variable(out[target, :].astype(dtype))
        for done in td.loop(0, length, SUMMED_ROWS):
            steps = [(start + done + n, done + n < length) for n in range(SUMMED_ROWS)]
            picked = [(td.load(in_order, place, mask=is_ours, other=0), is_ours) for place, is_ours in steps]
            addends = [td.load(source, (place, slice(None)), mask=is_ours, other=0) for place, is_ours in picked]
            total[...] += sum(x.astype(dtype) for x in addends)
        out[target, :] = total[...].astype(table.dtype)
    return out


def _row_axes(b: Builder, place: Term, patch: Patch) -> list[int]:
    """The axes of a patch that fill whole rows of its table, innermost first."""
    view, picking = place.detail, varying_sizes(place.args, patch.sizes)
    axes: list[int] = []
    for axis in innermost_first(view.strides, b.hint):
        width = product(*(patch.sizes[n] for n in axes))
        if picking[axis] != 1 or view.strides[axis] != width:
            break
        axes.append(axis)
    width = product(*(patch.sizes[n] for n in axes))
    others = [*(x for n, x in enumerate(view.strides) if n not in axes), *(x.stride for x in view.indexed)]
    return [] if None in (exact_quotient(x, width) for x in (*others, product(*view.memory.sizes))) else axes


def suits_row_sums(b: Builder, out: Result, patch: Patch) -> bool:
    table = Buffer("", out.dtype, b.device, out.sizes, out.strides)
    axes = _row_axes(b, patch.place(view_of(table, out.sizes, out.strides)), patch)
    width, elements = b.hint(product(*(patch.sizes[n] for n in axes))), b.hint(product(*patch.sizes))
    if b.invariant or torch.are_deterministic_algorithms_enabled():
        if elements // width > MOST_ROWS:
            raise Unsupported(f"it adds more than {MOST_ROWS} rows in a fixed order")
        return True
    return width >= LEAST_QUICK_WIDTH and elements <= min(FEW_ROWS * width, b.hint(product(*out.sizes)))


def _target_rows(place: Term, axes: list[int], width: Size) -> Term:
    """-1 for a row that is left out."""
    view = place.detail
    row = index(tuple(0 if n in axes else exact_quotient(stride, width) for n, stride in enumerate(view.strides)))
    inside = [is_within(position, axis.size) for position, axis in zip(place.args, view.indexed, strict=True)]
    for position, axis in zip(place.args, view.indexed, strict=True):
        row += position * size_term(exact_quotient(axis.stride, width), torch.int64)
    return select_if_all(inside, row, -1)


def add_rows(b: Builder, table: View, patch: Patch) -> View:
    """Updates a dense table in place."""
    place, dtype = patch.place(table), table.memory.dtype
    axes = _row_axes(b, place, patch)
    picking = tuple(1 if n in axes else size for n, size in enumerate(patch.sizes))
    count, width = product(*picking), product(*(patch.sizes[n] for n in axes))

    strides = dense_strides(patch.sizes, [*axes, *(n for n in reversed(range(len(picking))) if n not in axes)])
    rows = b.with_strides(Value(patch.term, patch.sizes, dtype), strides)
    targets = Array((count,), b.stored(Value(_target_rows(place, axes, width), picking, torch.int64)).restrided([1]))

    runs = {name: Array((count,), b.allocate(torch.int64, (count,), (1,))) for name in ("order", "starts", "lengths")}
    b.steps.append(Launch("rank_rows", rank_rows, {"targets": targets}, {}, list(runs.values()), b.origins))
    shape, result = (exact_quotient(product(*table.memory.sizes), width), width), b.successor(table)
    inputs = {
        "table": Array(shape, table.restrided([width, 1])),
        "rows": Array((count, width), rows.restrided([width, 1])),
    }
    numbers = {"columns": min(SUMMED_COLUMNS, 1 << (b.hint(width) - 1).bit_length())}
    outputs = [Array(shape, result.restrided([width, 1]))]
    b.steps.append(Launch("sum_runs", sum_runs, inputs | {"targets": targets} | runs, numbers, outputs, b.origins))
    return result
