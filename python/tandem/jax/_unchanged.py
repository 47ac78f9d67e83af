"""`ref[...] = jnp.where(mask, x, ref[...])` is how kernels for a TPU mask a store. The checked mode would take it for a
use of whatever the ref has not been given yet, so there it becomes a masked store."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tandem as td


@dataclass(eq=False)
class Place:
    ref: td.Ref
    tree: Any  # of its transforms
    indices: Sequence[Any]

    def equals(self, other: Place) -> Any:
        """Known in part only when the kernel runs."""
        is_same = td.asarray(self.ref is other.ref and self.tree == other.tree)
        for a, b in zip(self.indices, other.indices, strict=False):
            is_same &= a == b
        return is_same


class Unchanged:
    """For each value, by its id, the loads from outputs that it still equals, and in which elements."""

    def __init__(self, outputs: Sequence[td.Ref]) -> None:
        self._outputs = outputs
        self._known: dict[int, tuple[td.Value, dict[Place, td.Value]]] = {}

    def _loads(self, x: Any) -> dict[Place, td.Value]:
        return self._known[id(x)][1] if id(x) in self._known else {}

    def note_load(self, x: td.Value, place: Place) -> None:
        if x.dtype is place.ref.dtype and any(place.ref is ref for ref in self._outputs):
            self._known[id(x)] = x, {place: td.asarray(True)}

    def note_result(self, op: str, x: td.Value, operands: Sequence[Any]) -> None:
        if op == "convert_element_type":
            loads = {at: mask for at, mask in self._loads(operands[0]).items() if _holds(x.dtype, at.ref.dtype)}
        elif op == "select_n" and operands[0].dtype is td.bool_:
            no, yes = self._loads(operands[1]), self._loads(operands[-1])
            loads = {at: td.where(operands[0], yes.get(at, False), no.get(at, False)) for at in no | yes}
        else:
            return
        self._known[id(x)] = x, loads

    def mask_for_store(self, x: Any, place: Place) -> td.Value | None:
        """Where the store may change something, if not everywhere."""
        kept = [mask & at.equals(place) for at, mask in self._loads(x).items()]
        return td.broadcast_to(~functools.reduce(operator.or_, kept), x.shape) if kept else None

    def forget(self) -> None:
        self._known.clear()


def _holds(dtype: td.DType, stored: td.DType) -> bool:
    return dtype is stored or (dtype is td.float32 and stored.kind == "f" and stored.itemsize < 4)
