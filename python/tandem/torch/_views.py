"""Views of a value that is not in memory. Each gives None if the value has to be stored first."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch._ops import OpOverload
from torch.fx import Node

from ._builder import Value, view_of
from ._coordinates import along, same_coordinates, taken
from ._graph import by_name
from ._sizes import (
    Hint,
    canonical,
    exact_quotient,
    innermost_first,
    reshaped_strides,
    shared_pieces,
    sizes_of,
    strides_of,
)
from ._terms import MOST_RANK, Buffer, restride, views_of

SLICES = frozenset({"slice", "split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes"})


def rearranged(value: Value, whole: torch.Tensor, view: torch.Tensor, hint: Hint) -> Value | None:
    """For a view that reorders, reshapes or repeats all of the value."""
    sizes, nowhere = sizes_of(view), Buffer("", view.dtype, view.device, (), ())
    ours = view_of(nowhere, value.sizes, strides_of(whole)).strides
    theirs = view_of(nowhere, sizes, strides_of(view)).strides
    pieces = shared_pieces(value.sizes, innermost_first(ours, hint), sizes, innermost_first(theirs, hint))
    if pieces is None or canonical(view.storage_offset() - whole.storage_offset()) != 0:
        return None
    moved = {x.strides: reshaped_strides(x.strides, pieces, len(sizes)) for x in views_of([value.term])}
    if reshaped_strides(ours, pieces, len(sizes)) != theirs or None in moved.values():
        return None
    if any(len(sizes) + len(x.indexed) > MOST_RANK for x in views_of([value.term])):
        return None
    return Value(restride([value.term], lambda strides: moved[strides] or ())[0], sizes, value.dtype)


def sliced(value: Value, op: Node, whole: torch.Tensor, part: torch.Tensor) -> Value | None:
    assert isinstance(op.target, OpOverload)
    axis, sizes = by_name(op.target, op.args, op.kwargs)["dim"] % whole.dim(), sizes_of(part)
    if (stride := strides_of(whole)[axis]) == 0:
        return replace(value, sizes=sizes)
    start = exact_quotient(canonical(part.storage_offset() - whole.storage_offset()), stride)
    step = exact_quotient(strides_of(part)[axis], stride)
    if start is None or step is None:
        return None
    positions = same_coordinates(sizes)
    positions[axis] = along(sizes, axis, start, step)
    return Value(taken(value, positions, len(sizes)), sizes, value.dtype)
