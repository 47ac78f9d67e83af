"""The steps of a compiled graph: fused groups, matrix products, other kernels, copies, and calls into PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.fx import Node

import tandem as td

from ._sizes import Hint, Size, Sizes, canonical, exact_quotient, innermost_first, product
from ._terms import Buffer, Term, View, in_order, load, views_of, with_views


class Cut(NamedTuple):
    """A row's axis is cut every `side` elements, and each part reduced alone. A store's stride counts parts."""

    axis: int
    side: int


def _with_overwritten(reads: Iterable[View | None], writes: Iterable[Buffer]) -> list[Buffer]:
    return [view.memory for view in reads if view] + [buffer.over for buffer in writes if buffer.over]


def _nominal(view: View, positions: Sequence[Term]) -> View:
    """Strides that tell which axes of an indexed view are the inner ones, if positions rise as their sources do."""
    strides = list(view.strides)
    for position, indexed in zip(positions, view.indexed, strict=True):
        for source in views_of([position]):
            strides = [ours or canonical(indexed.stride * x) for ours, x in zip(strides, source.strides, strict=True)]
    return View(view.buffer, tuple(strides))


@dataclass(frozen=True)
class Group:
    """One kernel. It stores each term at every coordinate within `sizes`; reductions and scans run along `row`."""

    sizes: Sizes
    stores: dict[View, Term]
    origins: frozenset[Node]
    row: frozenset[int] = frozenset()
    cut: Cut | None = None
    is_part: bool = False  # of what fills a buffer: its other parts may be written at the same time

    @property
    def loads(self) -> list[View]:
        return [view for view in views_of(self.stores.values()) if view.buffer]

    @property
    def reads(self) -> list[Buffer]:
        return _with_overwritten(self.loads, self.writes)

    @property
    def writes(self) -> list[Buffer]:
        return [view.memory for view in self.stores]

    @property
    def is_check(self) -> bool:
        return any(x.op == "check" for x in self.stores.values())

    @property
    def stands_alone(self) -> bool:
        """It updates a buffer or checks indices, which is nothing that another group could take a value from."""
        return self.is_check or any(view.indexed or view.memory.over for view in self.stores)

    def layouts(self) -> list[View]:
        """Of the stores, then of the loads. They guide speed only."""
        stores = [_nominal(view, x.args[1:]) if view.indexed else view for view, x in self.stores.items()]
        loads = (x for x in in_order(self.stores.values()) if x.op == "load")
        return stores + [_nominal(x.detail, x.args) if x.args else x.detail for x in loads]

    def over(self, sizes: Sizes, row: Iterable[int], change: Callable[[Sizes], Iterable[Size]]) -> Group:
        """The same work over other axes."""
        restrided = self.with_views(lambda view: view.restrided(change(view.strides)))
        return replace(restrided, sizes=sizes, row=frozenset(row))

    def split(self, axis: int, inner: int) -> Group:
        """With two axes in place of one that is not in the row. The second has the size `inner`."""
        sizes = (*self.sizes[:axis], exact_quotient(self.sizes[axis], inner), inner, *self.sizes[axis + 1 :])
        row = (n + (n > axis) for n in self.row)
        return self.over(sizes, row, lambda strides: (*strides[:axis], product(strides[axis], inner), *strides[axis:]))

    def with_views(self, change: Callable[[View], View]) -> Group:
        stores = zip(map(change, self.stores), with_views(self.stores.values(), change), strict=True)
        return replace(self, stores=dict(stores))

    def memory_order(self, hint: Hint) -> list[int]:
        """The axes longer than 1, innermost first in the view that varies along the most of them."""
        axes = [axis for axis, size in enumerate(self.sizes) if size != 1]
        views = self.layouts()[len(self.stores) if self.cut else 0 :]
        orders = ([axis for axis in innermost_first(view.strides, hint) if axis in axes] for view in views)
        order = max(orders, key=len, default=[])
        return order + [axis for axis in reversed(axes) if axis not in order]

    def merged(self, hint: Hint) -> Group:
        """With the fewest axes, outermost first."""
        assert not self.cut
        views = [*self.stores, *views_of(self.stores.values())]
        kept: list[int] = []
        sizes: list[Size] = []
        for axis in self.memory_order(hint):
            if (
                kept
                and (axis in self.row) == (kept[0] in self.row)
                and all(view.strides[axis] == product(view.strides[kept[0]], sizes[0]) for view in views)
            ):
                sizes[0] = product(sizes[0], self.sizes[axis])
            else:
                kept.insert(0, axis)
                sizes.insert(0, self.sizes[axis])
        row = [new for new, old in enumerate(kept) if old in self.row]
        return self.over(tuple(sizes), row, lambda strides: [strides[axis] for axis in kept])


@dataclass(frozen=True)
class Product:
    """out = epilogue(a[.., M, K] b[.., N, K]^T + bias). `sizes` is the shape of `out`."""

    sizes: Sizes
    depth: Size
    a: View
    b: View
    bias: View | None
    out: View
    origins: frozenset[Node]
    epilogue: Term

    @property
    def matrices(self) -> tuple[Array, Array, Array]:
        """a, b and out."""
        *batch, rows, columns = self.sizes
        a, b = Array((*batch, rows, self.depth), self.a), Array((*batch, columns, self.depth), self.b)
        return a, b, Array(self.sizes, self.out)

    @property
    def reads(self) -> list[Buffer]:
        return [view.memory for view in (self.a, self.b, self.bias, *views_of([self.epilogue])) if view]

    @property
    def writes(self) -> list[Buffer]:
        return [self.out.memory]

    def with_views(self, change: Callable[[View], View]) -> Product:
        (epilogue,), bias = with_views([self.epilogue], change), self.bias and change(self.bias)
        return replace(self, a=change(self.a), b=change(self.b), bias=bias, out=change(self.out), epilogue=epilogue)


@dataclass(frozen=True)
class Copy:
    """Into a buffer that is about to be updated, or into an input. It is left out where the two can share memory."""

    sizes: Sizes
    source: View
    target: View
    origins: frozenset[Node]

    @property
    def reads(self) -> list[Buffer]:
        return [self.source.memory]

    @property
    def writes(self) -> list[Buffer]:
        return [self.target.memory]

    def as_group(self) -> Group:
        return Group(self.sizes, {self.target: load(self.source)}, self.origins)


class Array(NamedTuple):
    sizes: Sizes
    view: View


@dataclass(frozen=True)
class Launch:
    """kernel(**inputs, **numbers, out=outputs). Groups and products end as these."""

    name: str
    kernel: td.Kernel
    inputs: dict[str, Array]
    numbers: dict[str, Size]
    outputs: list[Array]
    origins: frozenset[Node]
    # Where a row of changing length lies in one block: the side at first and the size, of each of its axes.
    growing_row: tuple[tuple[int, Size], ...] = ()
    depth: Size | None = None  # of a matrix product

    @property
    def reads(self) -> list[Buffer]:
        return _with_overwritten((array.view for array in self.inputs.values()), self.writes)

    @property
    def writes(self) -> list[Buffer]:
        return [array.view.memory for array in self.outputs]

    def with_views(self, change: Callable[[View], View]) -> Launch:
        inputs = {name: Array(x.sizes, change(x.view)) for name, x in self.inputs.items()}
        return replace(self, inputs=inputs, outputs=[Array(x.sizes, change(x.view)) for x in self.outputs])


@dataclass(frozen=True, eq=False)
class Alias:
    """A tensor for PyTorch or the caller that views a buffer."""

    sizes: Sizes
    view: View


@dataclass(frozen=True)
class Call:
    """A node that PyTorch runs. Its result is `buffer`, whether or not that is a tensor."""

    node: Node
    reason: str
    buffer: Buffer
    # What stands for each of the node's inputs: a Buffer, an Alias or a Size.
    inputs: dict[Node, Any]

    @property
    def aliases(self) -> list[Alias]:
        return [x for x in self.inputs.values() if isinstance(x, Alias)]

    @property
    def reads(self) -> list[Buffer]:
        return [x for x in self.inputs.values() if isinstance(x, Buffer)] + [x.view.memory for x in self.aliases]

    @property
    def writes(self) -> list[Buffer]:
        return [self.buffer]


Step: TypeAlias = Group | Product | Copy | Launch | Call


def device_of(step: Step) -> torch.device:
    return step.writes[0].device
