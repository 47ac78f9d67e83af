"""The steps of a compiled graph: fused groups, matrix products, and calls into PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.fx import Node

from ._sizes import Hint, Size, Sizes, innermost_first, product
from ._terms import Buffer, Term, View, restride, views_of


class Cut(NamedTuple):
    """A row's axis is cut every `side` elements, and each part reduced alone. A store's stride counts parts."""

    axis: int
    side: int


@dataclass(frozen=True)
class Group:
    """One kernel. It stores each term at every coordinate within `sizes`; reductions and scans run along `row`."""

    sizes: Sizes
    stores: dict[View, Term]
    origins: frozenset[Node]
    row: frozenset[int] = frozenset()
    cut: Cut | None = None

    @property
    def loads(self) -> list[View]:
        return [view for view in views_of(self.stores.values()) if view.buffer]

    @property
    def reads(self) -> list[Buffer]:
        return [view.memory for view in self.loads]

    @property
    def writes(self) -> list[Buffer]:
        return [view.memory for view in self.stores]

    def over(self, sizes: Sizes, row: Iterable[int], change: Callable[[Sizes], Iterable[Size]]) -> Group:
        """The same work over other axes."""
        views = [view.restrided(change(view.strides)) for view in self.stores]
        stores = dict(zip(views, restride(self.stores.values(), change), strict=True))
        return replace(self, sizes=sizes, stores=stores, row=frozenset(row))

    def memory_order(self, hint: Hint) -> list[int]:
        """The axes longer than 1, innermost first in the view that varies along the most of them."""
        axes = [axis for axis, size in enumerate(self.sizes) if size != 1]
        views = self.loads if self.cut else [*self.stores, *self.loads]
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
    def reads(self) -> list[Buffer]:
        return [view.memory for view in (self.a, self.b, self.bias, *views_of([self.epilogue])) if view]

    @property
    def writes(self) -> list[Buffer]:
        return [self.out.memory]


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


Step: TypeAlias = Group | Product | Call


def device_of(step: Group | Product) -> torch.device:
    return step.writes[0].device
