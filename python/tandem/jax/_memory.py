"""Refs: their views, loads, stores and atomics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax._src import core
from jax._src.state import indexing, types

import tandem as td

from ._dtypes import held_as
from ._errors import unsupported
from ._jaxpr import Empty, Equation, Translation, rule
from ._unchanged import Place

Coordinates = list[Any]  # for each axis an integer, or a tile that broadcasts to the shape of the access


@dataclass(frozen=True)
class Memory:
    """Mosaic GPU starts each access to a block with the inverses of its spec's transforms. tandem's ref has the logical
    shape already, so it skips `undone` of them. An array with no elements has no ref."""

    ref: Any
    undone: int = 0


def new_scratch(aval: Any, name: str) -> Memory:
    is_signal = "sem" in aval.dtype.name or "barrier" in aval.dtype.name
    if is_signal or 0 in aval.shape:  # a semaphore is refused where it is used
        return Memory(None)
    if "Accumulator" in type(aval).__name__:
        return Memory(td.variable(td.zeros(aval.shape, held_as(aval.dtype)), name))
    return Memory(td.scratch(aval.shape, held_as(aval.dtype), name=name))


def positions(shape: Sequence[int]) -> Coordinates:
    """Each element's own coordinates."""
    return [td.iota([side if n == axis else 1 for n in range(len(shape))], axis) for axis, side in enumerate(shape)]


def _indices(t: Translation, indexer: Any, is_masked: bool) -> list[Any]:
    """Negative ones count from the end, but under a mask a slice hangs over either edge."""

    def index(item: Any, side: int) -> Any:
        if not isinstance(item, indexing.Slice):
            return t.ranges.wrapped(item, side)
        if isinstance(item.size, td.Value):
            unsupported("a slice whose size is computed")
        start = item.start if isinstance(item.start, td.Value) else int(item.start)
        return td.ds(start if is_masked else t.ranges.wrapped(start, side), item.size, item.stride)

    return list(map(index, indexer.indices, indexer.shape))


def _is_tile(index: Any) -> bool:
    return isinstance(index, td.Value) and index.ndim > 0


def _hangs_over(index: Any, side: int) -> bool:
    """Whether it is a constant that the language would refuse."""
    start, span = (index.start, (index.size - 1) * index.stride) if isinstance(index, td.Slice) else (index, 0)
    return isinstance(start, int) and not 0 <= start < int(side) - span


def _through_indices(indices: Sequence[Any], at: Coordinates) -> Coordinates:
    """As in NumPy, the axes of the tiles stand where those do if they are adjacent, and else first."""
    picked = [n for n, index in enumerate(indices) if not isinstance(index, td.Slice)]
    shape = np.broadcast_shapes(*(index.shape for index in indices if _is_tile(index)))
    first = picked[0] if picked and picked[-1] - picked[0] == len(picked) - 1 else 0
    in_tiles, in_slices = tuple(at[first : first + len(shape)]), iter(at[:first] + at[first + len(shape) :])

    def coordinate(index: Any) -> Any:
        if isinstance(index, td.Slice):
            return index.start + next(in_slices) * index.stride
        return td.variable(td.broadcast_to(index, shape))[in_tiles] if _is_tile(index) else index

    return list(map(coordinate, indices))


def _through_reshape(before: Sequence[int], after: Sequence[int], at: Coordinates) -> Coordinates:
    flat = sum(x * math.prod(after[n + 1 :]) for n, x in enumerate(at))
    return [flat // math.prod(before[n + 1 :]) % side for n, side in enumerate(before)]


def _through(t: Translation, transform: Any, before: Any, at: Coordinates, is_masked: bool) -> Coordinates:
    """From coordinates in a view to those in what it views, whose type is `before`."""
    match type(transform).__name__:
        case "NDIndexer":
            return _through_indices(_indices(t, transform, is_masked), at)
        case "TransposeTransform":
            return [at[transform.permutation.index(n)] for n in range(len(at))]
        case "ReshapeTransform":
            return _through_reshape(before.shape, transform.shape, at)
        case "UntilingTransform":
            tiled = list(zip(at[-len(transform.tiling) :], transform.tiling, strict=True))
            return [*at[: -len(tiled)], *(x // side for x, side in tiled), *(x % side for x, side in tiled)]
        case name:
            unsupported(f"a ref's {name}")


def _gathered(t: Translation, ref: td.Ref, transforms: Sequence[Any], is_masked: bool) -> td.Ref:
    """Any chain of views is one gather."""
    avals = [core.ShapedArray(tuple(map(int, ref.shape)), ref.dtype.dtype)]
    for transform in transforms:
        avals.append(transform.transform_type(avals[-1]))
    shape = avals.pop().shape
    at = positions(shape)
    for transform, before in zip(transforms[::-1], avals[::-1], strict=True):
        at = _through(t, transform, before, at, is_masked)
    return ref.at[tuple(td.broadcast_to(x, shape) for x in at)]


def view(t: Translation, memory: Memory, transforms: Sequence[Any], *, is_masked: bool = False) -> td.Ref:
    """It has the dtype of the memory, whatever bitcast is among the transforms."""
    ref: td.Ref = memory.ref
    rest = [x for x in transforms[memory.undone :] if _moves_elements(x, ref)]
    while rest:
        if isinstance(rest[0], types.TransposeTransform):
            ref = ref.transpose(rest.pop(0).permutation)
            continue
        if not isinstance(rest[0], indexing.NDIndexer):
            break
        indices = _indices(t, rest[0], is_masked)
        if any(map(_hangs_over, indices, ref.shape)) or (rest[1:] and any(map(_is_tile, indices))):
            break
        ref = ref.at[tuple(indices)]
        del rest[0]
    return _gathered(t, ref, rest, is_masked) if rest else ref


def _moves_elements(transform: Any, ref: td.Ref) -> bool:
    if isinstance(transform, types.BitcastTransform):
        if held_as(np.dtype(transform.dtype)).itemsize != ref.dtype.itemsize:
            unsupported("a bitcast of a ref to another width", "; load it, and use bitcast_convert_type")
        return False
    if isinstance(transform, indexing.NDIndexer):
        return not all(map(_is_whole, transform.indices, transform.shape))
    return type(transform).__name__ != "UnswizzleRef"


def _is_whole(index: Any, side: int) -> bool:
    is_constant = isinstance(index, indexing.Slice) and not any(
        isinstance(x, td.Value) for x in (index.start, index.size)
    )
    return is_constant and (index.start, index.size, index.stride) == (0, side, 1)


def _as(x: Any, dtype: td.DType) -> Any:
    return x if x is None or x.dtype is dtype else x.view(dtype)


def _load(e: Equation, memory: Memory, transforms: Any, mask: Any = None, other: Any = None) -> td.Value | Empty:
    if 0 in e.result.shape:
        return Empty(e.result.shape)
    ref = view(e.translation, memory, transforms, is_masked=mask is not None)
    other = None if mask is None or other is None else _as(td.asarray(other, e.dtype), ref.dtype)
    loaded: td.Value = _as(td.load(ref, mask=mask, other=other), e.dtype)
    return loaded


def _swap(e: Equation, memory: Memory, transforms: Any, x: Any, mask: Any = None, *, changes: Any = None) -> Any:
    if isinstance(x, Empty):
        return x
    old = _load(e, memory, transforms, mask, x) if e.is_used else None
    ref = view(e.translation, memory, transforms, is_masked=mask is not None)
    td.store(ref, _as(x, ref.dtype), mask=changes if mask is None else mask)
    return old


@rule("get")
def _get(e: Equation, memory: Memory, *leaves: Any, tree: Any) -> Any:
    x = _load(e, memory, tree.unflatten(leaves))
    if (unchanged := e.translation.unchanged) and isinstance(x, td.Value) and not any(map(_is_tile, leaves)):
        unchanged.note_load(x, Place(memory.ref, tree, leaves))
    return x


@rule("swap")
def _set(e: Equation, memory: Memory, x: Any, *leaves: Any, tree: Any) -> Any:
    changes = None
    if unchanged := e.translation.unchanged:
        changes = None if any(map(_is_tile, leaves)) else unchanged.mask_for_store(x, Place(memory.ref, tree, leaves))
        unchanged.forget()
    return _swap(e, memory, tree.unflatten(leaves), x, changes=changes)


@rule("masked_load")
def _masked_load(e: Equation, *leaves: Any, args_tree: Any) -> Any:
    return _load(e, *args_tree.unflatten(leaves))


@rule("masked_swap")
def _masked_swap(e: Equation, *leaves: Any, args_tree: Any) -> Any:
    return _swap(e, *args_tree.unflatten(leaves))


@rule("addupdate")
def _addupdate(e: Equation, memory: Memory, x: Any, *leaves: Any, tree: Any) -> None:
    if isinstance(x, Empty):
        return
    ref = view(e.translation, memory, tree.unflatten(leaves))
    if any(map(_is_tile, leaves)):  # an index may repeat
        td.atomic_add(ref, x)
    else:
        ref[...] = _as(_as(ref[...], x.dtype) + x, ref.dtype)


@rule("atomic_rmw")
def _atomic(e: Equation, *leaves: Any, args_tree: Any, atomic_type: Any) -> Any:
    memory, transforms, x, mask = args_tree.unflatten(leaves)
    ref = view(e.translation, memory, transforms, is_masked=mask is not None)
    return getattr(td, f"atomic_{atomic_type.value}")(ref, x.astype(ref.dtype), mask=mask, old=e.is_used)


@rule("atomic_cas")
def _atomic_cas(e: Equation, memory: Memory, expected: td.Value, x: td.Value) -> td.Value:
    return td.atomic_cas(memory.ref, expected, x)


@rule("new_ref")
def _new_ref(e: Equation, x: td.Value) -> Memory:
    return Memory(td.variable(x))


@rule("empty_ref")
def _empty_ref(e: Equation) -> Memory:
    return new_scratch(e.result, "ref")


@rule("freeze", "wgmma_accumulator_deref", "wgmma_accumulator_deref_p")
def _contents(e: Equation, memory: Memory) -> Any:
    return memory.ref[...]


@rule("wgmma_ref")
def _wgmma(e: Equation, *args: Any, acc_transforms_tree: Any, a_transforms_tree: Any, b_transforms_tree: Any) -> None:
    leaves = iter(args[3:])

    def operand(x: Any, tree: Any) -> Any:
        transforms = tree.unflatten([next(leaves) for _ in range(tree.num_leaves)]) if tree else ()
        return view(e.translation, x, transforms) if isinstance(x, Memory) else x

    acc, a, b = map(operand, args, (acc_transforms_tree, a_transforms_tree, b_transforms_tree))
    total = acc[...].astype(td.float32 if acc.dtype.kind == "f" else acc.dtype)
    acc[...] = td.dot(a[...], b[...], acc=total, allow_tf32=b.dtype is td.float32).astype(acc.dtype)


@rule("debug_barrier_p", "delay", "commit_smem", "wgmma_wait", "free_ref", "trace_start", "trace_stop")
def _ordering(e: Equation, *_: Any) -> None:
    """Accesses act in program order anyway."""
