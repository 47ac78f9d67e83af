"""A graph that changes an input takes that input to share no memory with another, and Dynamo has no guard for that.

So each call tests it, and one for which it is false runs the graph as Dynamo traced it, uncompiled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch._guards import TracingContext
from torch.fx import Graph

from ._boxed import Boxed, boxed
from ._graph import example_of, mutated_inputs
from ._report import log


class _OverlapError(Exception):
    """Raised before a graph has changed anything."""


def changed_inputs(graph: Graph) -> set[int]:
    """By the graph itself, or by AOTAutograd after it."""
    inputs, changed = graph.find_nodes(op="placeholder"), set(mutated_inputs(graph))
    context = TracingContext.try_get()
    if context and context.fw_metadata and len(context.fw_metadata.input_info) == len(inputs):
        changed |= {n for n, info in enumerate(context.fw_metadata.input_info) if info.mutates_data}
    return changed


def _addresses(x: torch.Tensor) -> Any:
    """An array at the tensor's addresses, which must never be read."""
    size = x.element_size()
    layout = {"shape": tuple(x.shape), "strides": tuple(stride * size for stride in x.stride()), "typestr": f"|V{size}"}
    return np.asarray(SimpleNamespace(__array_interface__={"version": 3, "data": (x.data_ptr(), True), **layout}))


def _any_overlap(args: list[Any], places: Iterable[int], changed: set[int]) -> bool:
    """For tensors of one storage. Only those whose ranges meet get the exact test."""
    earlier: list[tuple[int, int, Any]] = []
    for n in sorted((n for n in places if args[n].numel()), key=lambda n: args[n].data_ptr()):
        array = _addresses(args[n])
        start, end = np.lib.array_utils.byte_bounds(array)
        earlier = [each for each in earlier if each[0] > start]
        if any((n in changed or other in changed) and np.shares_memory(array, x) for _, other, x in earlier):
            return True
        earlier.append((end, n, array))
    return False


def unless_overlapping(run: Boxed, graph: Graph, changed: set[int]) -> Boxed:
    examples = map(example_of, graph.find_nodes(op="placeholder"))
    tensors = [n for n, x in enumerate(examples) if isinstance(x, torch.Tensor) and x.layout == torch.strided]

    def guarded(args: list[Any]) -> Any:
        storages = [args[n].untyped_storage().data_ptr() for n in tensors]
        if len(set(storages)) < len(storages):
            sharers = defaultdict(list)
            for n, storage in zip(tensors, storages, strict=True):
                sharers[storage].append(n)
            suspects = (places for places in sharers.values() if len(places) > 1 and changed.intersection(places))
            if any(_any_overlap(args, places, changed) for places in suspects):
                raise _OverlapError
        return run(args)

    return boxed(guarded)


def or_uncompiled(compiled: Callable[..., Any], traced: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        try:
            return compiled(*args)
        except _OverlapError:
            log.warning("PyTorch runs this call: an input that it changes overlaps another, unlike in the first call")
        return traced(*args)

    return call
