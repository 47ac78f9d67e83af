"""What the rules for PyTorch's ops build with: values that are not yet in memory, and the steps that put them there."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch.fx import Node
from torch.utils._sympy.functions import FloorDiv

import tandem as td

from ._sizes import Hint, Size, Sizes, canonical, dense_strides, product
from ._steps import Cut, Group, Step
from ._terms import Buffer, Term, View, is_plain_load, load, restride, term, views_of

# A row of more than LONGEST elements is reduced in parts of PART elements, by two kernels or more. So is a LONG one, if
# there are too FEW_ROWS to fill a GPU. Where neighbours in memory belong to different rows, a block holds many rows,
# and so shorter ones.
LONGEST_ROW, LONG_ROW, PART, FEW_ROWS = 65536, 16384, 8192, 64
LONGEST_STRIDED_ROW, STRIDED_PART, STRIDED_ROWS = 256, 128, 16


@dataclass(frozen=True)
class Value:
    """A tensor as a term over its own axes. Axes of size 1 have the stride 0 in every view."""

    term: Term
    sizes: Sizes
    dtype: torch.dtype

    def broadcast(self, sizes: Sizes) -> Term:
        added = (0,) * (len(sizes) - len(self.sizes))
        return restride([self.term], lambda strides: added + strides)[0] if added else self.term

    @property
    def view(self) -> View | None:
        """Where it is in memory, if it is."""
        return self.term.detail if is_plain_load(self.term) and self.term.detail.memory.dtype == self.dtype else None


class Patch(NamedTuple):
    """New values for some elements of a tensor. `place` gives the load of those elements from a view of all."""

    sizes: Sizes
    term: Term
    place: Callable[[View], Term]
    adds: bool = False


def varying_sizes(terms: Iterable[Term], sizes: Sizes) -> Sizes:
    """With 1 for each axis along which the terms repeat."""
    views = views_of(terms)
    return tuple(size if any(view.strides[axis] != 0 for view in views) else 1 for axis, size in enumerate(sizes))


def view_of(buffer: Buffer, sizes: Sizes, strides: Sizes, offset: Size = 0) -> View:
    return View(buffer, tuple(0 if size == 1 else stride for size, stride in zip(sizes, strides, strict=True)), offset)


class Builder:
    def __init__(self, hint: Hint, invariant: bool) -> None:
        self.hint, self.invariant = hint, invariant
        self.steps: list[Step] = []
        # Of the node at hand: its device, and the nodes whose work its terms hold.
        self.device = torch.device("cpu")
        self.origins: frozenset[Node] = frozenset()
        # For each device, the flag that a check clears if it fails.
        self.flags: dict[torch.device, Buffer] = {}
        # Inputs that the graph updates, and what is on its way to being their new value.
        self.updated: set[Buffer] = set()
        # Of what and how each of the latter was made. A view alone would stand for its first rows too.
        self.patches: dict[tuple[View, Sizes], tuple[View, Patch]] = {}
        self._checked: set[tuple[Term, Sizes]] = set()
        self._numbers = itertools.count()

    def allocate(self, dtype: torch.dtype, sizes: Sizes, strides: Sizes) -> View:
        return view_of(Buffer(f"buffer{next(self._numbers)}", dtype, self.device, sizes, strides), sizes, strides)

    def successor(self, view: View) -> View:
        """The same elements, once a step has updated their buffer in place."""
        return replace(view, buffer=replace(view.memory, name=f"buffer{next(self._numbers)}", over=view.memory))

    def check(self, condition: Term, sizes: Sizes) -> None:
        """Makes the graph fail unless a condition on indices holds everywhere."""
        sizes = varying_sizes([condition], sizes)
        if (condition, sizes) in self._checked:
            return
        self._checked.add((condition, sizes))
        if self.device not in self.flags:
            self.flags[self.device] = self.allocate(torch.int32, (), ()).memory
        stores = {View(self.flags[self.device], (0,) * len(sizes)): term("check", torch.bool, (condition,))}
        self.steps.append(Group(sizes, stores, self.origins, is_part=True).merged(self.hint))

    def store(self, x: Term, sizes: Sizes, view: View, row: Iterable[int] = ()) -> None:
        self.steps.append(Group(sizes, {view: x}, self.origins, frozenset(row)).merged(self.hint))

    def in_memory(self, x: Value) -> View:
        return x.view or self.stored(x)

    def with_strides(self, x: Value, strides: Sizes) -> View:
        """Where it is, if it lies there with these strides, and else in a new buffer."""
        view = x.view
        if not view or view != view_of(view.memory, x.sizes, strides, view.offset):
            self.store(x.term, x.sizes, view := self.allocate(x.dtype, x.sizes, strides))
        return view

    def stored(self, x: Value) -> View:
        """In a new dense buffer."""
        view = self.allocate(x.dtype, x.sizes, dense_strides(x.sizes, range(len(x.sizes))[::-1]))
        self.store(x.term, x.sizes, view)
        return view

    def scan(self, how: str, x: Term, sizes: Sizes, axes: Iterable[int]) -> Term:
        row = [axis for axis in axes if sizes[axis] != 1]
        if not row:
            return x
        view = self._result_like(x, sizes, sizes)
        self.store(term("scan", x.dtype, (x,), how), sizes, view, row)
        return load(view)

    def reduce(self, how: str, x: Term, sizes: Sizes, axes: Iterable[int]) -> Term:
        """The result as a term over all of `sizes`, which repeats along `axes`."""
        row = frozenset(axis for axis in axes if sizes[axis] != 1)
        if not row:
            return x
        view = self._result_like(x, sizes, tuple(1 if axis in row else size for axis, size in enumerate(sizes)))
        group = Group(sizes, {view: term("reduce", x.dtype, (x,), how)}, self.origins, row).merged(self.hint)
        if self.invariant and len(group.row) > 1:
            group = self._reduce_inner_axes(group)
        may_grow = any(not isinstance(sizes[axis], int) for axis in row)
        while part := self._part_length(group, may_grow):
            group, may_grow = self._reduce_parts(group, part), False
        self.steps.append(group)
        return load(view)

    def _reduce_inner_axes(self, group: Group) -> Group:
        """Leaves one axis of the row: along one, an invariant sum has the same order in parts of any power of two."""
        ((view, total),) = group.stores.items()
        rest, sizes = total.args[0], list(group.sizes)
        *inner, outer = sorted(group.row, reverse=True)
        for axis in inner:
            rest, sizes[axis] = self.reduce(total.detail, rest, tuple(sizes), [axis]), 1
        stores = {view: term("reduce", total.dtype, (rest,), total.detail)}
        return Group(tuple(sizes), stores, self.origins, frozenset([outer])).merged(self.hint)

    def _result_like(self, x: Term, sizes: Sizes, result_sizes: Sizes) -> View:
        order = Group(sizes, {View(None, (0,) * len(sizes)): x}, self.origins).memory_order(self.hint)
        return self.allocate(x.dtype, result_sizes, dense_strides(result_sizes, order))

    def _part_length(self, group: Group, may_grow: bool) -> int | None:
        length = self.hint(product(*(group.sizes[axis] for axis in group.row)))
        rows = self.hint(product(*group.sizes)) // length
        if len(group.sizes) - 1 not in group.row and self.hint(group.sizes[-1]) >= STRIDED_ROWS:
            return STRIDED_PART if may_grow or length > LONGEST_STRIDED_ROW else None
        is_long = length > (LONG_ROW if rows < FEW_ROWS else LONGEST_ROW)
        return PART if is_long or (may_grow and len(group.row) == len(group.sizes)) else None

    def _reduce_parts(self, group: Group, part: int) -> Group:
        """Adds a step that reduces parts of each row, and gives the group that reduces their results."""
        whole: list[int] = []
        for axis in sorted(group.row, reverse=True):
            size = group.sizes[axis]
            if not isinstance(size, int) or size >= part or len(whole) + 1 == len(group.row):
                break
            whole.append(axis)
            part //= size
        cut = Cut(axis, 1 << part.bit_length() - 1)
        count = td.cdiv(size, cut.side) if isinstance(size, int) else canonical(FloorDiv(size + cut.side - 1, cut.side))
        sizes = tuple(count if n == axis else 1 if n in whole else size for n, size in enumerate(group.sizes))

        ((view, total),) = group.stores.items()
        partial = self.allocate(total.dtype, sizes, dense_strides(sizes, range(len(sizes))[::-1]))
        self.steps.append(replace(group, stores={partial: total}, row=frozenset([axis, *whole]), cut=cut))
        rest = term("reduce", total.dtype, (load(partial),), total.detail)
        return replace(group, sizes=sizes, stores={view: rest}).merged(self.hint)
