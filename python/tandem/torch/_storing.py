"""Decides whether a result goes to memory, or stays a term that each of its readers computes again."""

from __future__ import annotations

from collections.abc import Collection

import torch
from torch.fx import Node

from ._graph import example_of, has_rule, is_update, name_of, readers_of
from ._rules import PRODUCTS
from ._terms import SLOW_OPS, Buffer, Term, in_order, views_of

# A term with more than these is costly if it has several readers, and with four times as many in any case.
SHARED_LOADS, SHARED_TERMS = 3, 16
_DIVISIONS = frozenset({"div", "sqrt", "rsqrt"})


def needs_memory(node: Node) -> bool:
    """A new value of an input is stored last, when nothing needs the old one any more."""
    return any(name_of(x) in PRODUCTS or not (has_rule(x) or is_update(x)) for x in readers_of(node))


def is_costly(node: Node, x: Term, inputs: Collection[Buffer]) -> bool:
    readers, terms = readers_of(node), in_order([x])
    loads, ops = [y for y in terms if y.op == "load"], {y.op for y in terms}
    allowance = 1 if len(readers) > 1 else 4
    if len(loads) > SHARED_LOADS * allowance or len(terms) > SHARED_TERMS * allowance:
        return True
    if len(readers) > 1 and any(view.buffer for y in loads for view in views_of(y.args)):
        return True  # each gather would wait for its indices
    # All heads repeat the sines of a rotary embedding, and all pixels the scale of a batch norm.
    is_of_weights = bool(ops & _DIVISIONS) and all(y.detail.buffer in inputs for y in loads)
    is_slow = len(readers) > 1 and bool(ops & SLOW_OPS)
    return (is_slow or is_of_weights) and any(_repeats(reader, node) for reader in readers)


def _repeats(reader: Node, node: Node) -> bool:
    return isinstance(example_of(reader), torch.Tensor) and _traced_count(reader) > _traced_count(node) > 1


def _traced_count(node: Node) -> int:
    """Of its elements; 0 if that depends on data."""
    count = example_of(node).numel()
    return int(count.node.hint or 0) if isinstance(count, torch.SymInt) else int(count)
