"""Lets buffers share memory where that saves a copy, as a register allocator coalesces moves.

So the new value of an input is written straight into it, and an update of a cache touches only its own rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ._graph import may_keep_inputs
from ._sizes import Hint, Sizes, product
from ._steps import Alias, Call, Copy, Group, Step
from ._terms import Buffer, View


def in_place(steps: Sequence[Step], inputs: Sequence[Buffer], hint: Hint) -> list[Step]:
    """The steps with no Copy among them. A buffer may now have several values in turn, so their order matters."""
    memory = _Memory(steps, inputs, hint)
    # The last copies are those into inputs, which gain the most.
    for step in reversed(steps):
        if isinstance(step, Copy) and _copies_all(step, hint):
            memory.share_if_safe(step.source.memory, step.target.memory)
    result = []
    for step in steps:
        if isinstance(step, Copy):
            if memory.owner(step.source.memory) is memory.owner(step.target.memory) and _copies_all(step, hint):
                continue
            step = step.as_group().merged(hint)
        is_shared = any(memory.owner(buffer) is not buffer for buffer in (*step.reads, *step.writes))
        result.append(_renamed(step, memory.owner) if is_shared else step)
    return result


def _footprint(sizes: Sizes, strides: Sizes, hint: Hint) -> tuple[Sizes, ...]:
    """The same for any two shapes over the same elements."""
    spans: list[Any] = []
    for size, stride in sorted(zip(sizes, strides, strict=True), key=lambda axis: hint(axis[1])):
        if size == 1:
            continue
        if spans and stride == product(*spans[-1]):
            spans[-1] = product(spans[-1][0], size), spans[-1][1]
        else:
            spans.append((size, stride))
    return tuple(spans)


def _copies_all(copy: Copy, hint: Hint) -> bool:
    """Whether each element of one buffer goes to the same place in the other."""
    source, target = copy.source, copy.target
    if (source.strides, source.offset, target.offset) != (target.strides, 0, 0):
        return False
    copied = _footprint(copy.sizes, source.strides, hint)
    return all(_footprint(x.sizes, x.strides, hint) == copied for x in (source.memory, target.memory))


class _Memory:
    """Sets of buffers that share memory. The first of each owns it."""

    def __init__(self, steps: Sequence[Step], inputs: Sequence[Buffer], hint: Hint) -> None:
        self._steps, self._hint = steps, hint
        self._born = dict.fromkeys(inputs, -1)
        self._last: dict[Buffer, float] = dict.fromkeys(inputs, -1)
        self._sharers = {buffer: [buffer] for buffer in inputs}
        for n, step in enumerate(steps):
            for buffer in step.writes:
                if buffer not in self._born:
                    self._born[buffer], self._sharers[buffer] = n, [buffer]
                    if buffer.over:
                        self._share(buffer.over, buffer)
            self._last.update(dict.fromkeys((*step.reads, *step.writes), n))
        # The caller keeps the last value of each input. What PyTorch made may show memory that is not ours.
        kept = [self._sharers[buffer][-1] for buffer in inputs]
        for call in (step for step in steps if isinstance(step, Call)):
            kept += [call.buffer, *(call.reads if may_keep_inputs(call.node) else ())]
        self._last.update(dict.fromkeys(kept, math.inf))

    def owner(self, buffer: Buffer) -> Buffer:
        return self._sharers[buffer][0]

    def share_if_safe(self, a: Buffer, b: Buffer) -> None:
        pairs = itertools.product(self._sharers[a], self._sharers[b])
        if self.owner(a) is not self.owner(b) and all(self._precedes(x, y) or self._precedes(y, x) for x, y in pairs):
            self._share(a, b)

    def _share(self, a: Buffer, b: Buffer) -> None:
        both = sorted(self._sharers[a] + self._sharers[b], key=self._born.__getitem__)
        self._sharers.update(dict.fromkeys(both, both))

    def _precedes(self, old: Buffer, new: Buffer) -> bool:
        """One step may read the old and write the new, if it goes element by element."""
        if self._last[old] != self._born[new]:
            return self._last[old] < self._born[new]
        step = self._steps[self._born[new]]
        if isinstance(step, Copy):
            return _copies_all(step, self._hint)
        if not isinstance(step, Group) or step.cut or step.is_part:
            return False
        stores = [replace(view, buffer=old) for view in step.stores if view.buffer is new]
        return all([view] == stores for view in step.loads if view.buffer is old)


def _renamed(step: Step, owner: Callable[[Buffer], Buffer]) -> Step:
    def moved(view: View) -> View:
        return replace(view, buffer=owner(view.memory)) if view.buffer else view

    def argument(x: Any) -> Any:
        if isinstance(x, Buffer) and owner(x) is not x:
            x = Alias(x.sizes, View(x, x.strides))
        return Alias(x.sizes, moved(x.view)) if isinstance(x, Alias) else x

    if isinstance(step, Call):
        return replace(step, inputs={node: argument(x) for node, x in step.inputs.items()})
    assert not isinstance(step, Copy)
    return step.with_views(moved)
