"""One launch of a Triton kernel as the call of a tandem kernel."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import torch

import tandem as td
from tandem import _native
from tandem._kernel import run_body

from ._function import BY_ADDRESS, Function
from ._layout import EXTENTS, REGIONS, STRAYS, Layout, Place
from ._storage import Addressed, Pointer, Span
from ._translate import Translator

_VECTOR_BYTES = 16


def kernel_for(layout: Layout) -> td.Kernel:
    def body() -> tuple[int, bool, None]:
        Translator(layout.function, layout).trace()
        return sum(each.is_written for each in layout.operands) + bool(layout.watched), True, None

    name = re.sub(r"\W", "", layout.function.name, flags=re.ASCII)[:63] or "kernel"
    return td.Kernel(_native.kernel(functools.partial(run_body, body), name), ())


def _memories(spans: dict[int, Span], written: set[int]) -> dict[int, tuple[int, Span]]:
    """Each root's leader and memory. Roots share one where their spans meet and one of them is written."""
    groups = [([root], span) for root, span in spans.items()]
    while pair := next(
        (
            (a, b)
            for n, a in enumerate(groups)
            for b in groups[:n]
            if a[1].meets(b[1]) and not written.isdisjoint(a[0] + b[0])
        ),
        None,
    ):
        a, b = pair
        groups = [*(each for each in groups if each not in pair), (a[0] + b[0], a[1].joined(b[1]))]
    return {root: (min(roots), span) for roots, span in groups for root in roots}


def _unit(offset: int, size: int) -> int:
    return next(unit for unit in (_VECTOR_BYTES, size, 1) if offset % unit == 0) if offset else 0


class Call:
    def __init__(self, function: Function, grid: Sequence[int], args: Sequence[Any], *, is_checked: bool) -> None:
        self.function, self.grid, self._args = function, grid, args
        self.pointers = {n: self._pointer(n) for n in function.pointers}
        spans = {n: pointer.span for n, pointer in self.pointers.items()}
        self.device = next((span.device for span in spans.values() if span.size), torch.get_default_device())
        self.addressed = self._find_addressed() if function.follows_addresses else None
        if self.addressed:
            spans = {BY_ADDRESS: self.addressed.span} | {n: self.addressed.copy_of(span) for n, span in spans.items()}
        memories = _memories(spans, function.written)
        self.spans = {leader: span for leader, span in memories.values()}
        # In bytes, from the start of each root's memory.
        self.offsets = {n: span.start - memories[n][1].start for n, span in spans.items()}
        for n, pointer in self.pointers.items():
            self.offsets[n] += pointer.address - pointer.span.start
        self._extents = {n: pointer.extents for n, pointer in self.pointers.items() if is_checked}
        places = tuple((n, self._place(n, leader)) for n, (leader, _) in sorted(memories.items()))
        rank = max((axis + 1 for axis, extent in enumerate(grid) if extent != 1), default=1)
        self.layout = Layout(function, places, rank, self.addressed.count if self.addressed else 0, is_checked)

    def _pointer(self, n: int) -> Pointer:
        if pointer := Pointer.of(self._args[n]):
            return pointer
        name = self.function.parameters[n].name
        raise td.ArgumentError(f'kernel "{self.function.name}": "{name}" does not point into a tensor of PyTorch')

    def _find_addressed(self) -> Addressed:
        function = self.function
        numbers = [self._args[n] for n in function.numbers if function.parameters[n].triton_type in ("i64", "u64")]
        numbers += [pointer.address for pointer in self.pointers.values() if function.takes_addresses]
        read = [n for n in self.pointers if any(op.name == "tt.load" for op in function.accesses.get(n, ()))]
        return Addressed([n for n in numbers if n < 2**63], [self.pointers[n].tensor for n in read], self.device)

    def _place(self, root: int, leader: int) -> Place:
        size = 1 if root == BY_ADDRESS else self.function.parameters[root].var.pointee.itemsize
        return Place(leader, _unit(self.offsets[root], size), len(self._extents.get(root, ())))

    def arguments(self, layout: Layout) -> dict[str, Any]:
        """The keywords of the call. `layout` equals this call's own, and may have been worked out already."""
        given: dict[str, Any] = {}
        for each in layout.operands:
            span = self.spans[each.leader]
            given[each.name] = (span if span.size else Span(0, 0, self.device)).flat(each.dtype)
        given |= dict(zip(layout.grid_names, self.grid, strict=False))
        given |= {layout.name_of(n): self._args[n] for n in self.function.numbers}
        given |= {f"{layout.name_of(n)}.offset": self.offsets[n] // at.unit for n, at in layout.places if at.unit}
        if self.function.takes_addresses:
            given |= {f"{layout.name_of(n)}.address": x.address - self.offsets[n] for n, x in self.pointers.items()}
        if self.addressed:
            given[REGIONS] = self.addressed.regions
        if layout.watched:
            extents = [number for n in sorted(self._extents) for axis in self._extents[n] for number in axis]
            given[EXTENTS] = torch.tensor(extents, device=self.device)
            given[STRAYS] = torch.tensor([0, 2**63 - 1] * len(layout.watched), device=self.device)
        return given

    def plan(self, kernel: td.Kernel) -> object:
        """What `_native.relaunch` needs to repeat this call on other tensors that lie alike."""
        layout, roots = self.layout, list(self.pointers)
        pointers = tuple(
            (
                n,
                roots.index(place.leader),
                place.unit,
                not self.function.written.isdisjoint(layout.members(place.leader)),
                f"{layout.name_of(n)}.offset",
                f"{layout.name_of(n)}.address" if self.function.takes_addresses else None,
            )
            for n, place in layout.places
        )
        arrays = tuple((each.name, roots.index(each.leader), each.dtype._code) for each in layout.operands)
        numbers = tuple((layout.name_of(n), n, 0) for n in self.function.numbers)
        gpu = self.device.index if self.device.type == "cuda" else -1
        return _native.plan_relaunch(kernel, gpu, tuple(layout.grid_names), pointers, arrays, numbers)
