"""Joins groups into larger kernels, drops stores that nothing reads, and turns groups into epilogues."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ._sizes import Hint, Piece, Place, Sizes, innermost_first, product, reshaped_strides, shared_pieces, strides_at
from ._steps import Call, Copy, Group, Product, Step, device_of
from ._terms import MOST_RANK, NARROW_FLOATS, SLOW_OPS, Buffer, View, in_order, is_plain_load, load, rewrite, views_of

MOST_TERMS = 256
MOST_OPERANDS = 24
MOST_EXTRAS = 6
SMALL_PRODUCT = 1 << 18  # elements
# How many steps back a group looks for another that reads the same data.
SIBLING_DISTANCE = 8


def fuse(steps: list[Step], hint: Hint, invariant: bool) -> list[Step]:
    fused: list[Step] = []
    position: dict[Buffer, int] = {}
    for step in _without_dead_stores(steps):
        place = len(fused)
        ready = max((position.get(buffer, 0) for buffer in step.reads), default=0)
        for candidate in dict.fromkeys([ready, *range(max(ready, place - SIBLING_DISTANCE), place)] if fused else []):
            host = fused[candidate]
            if not (isinstance(host, Group) and isinstance(step, Group)):
                continue
            # A row that is cut into several axes is summed in another order.
            if (joined := _join(host, step, hint)) and not (invariant and _splits_row(joined, hint)):
                fused[candidate], place = joined, candidate
                break
        else:
            fused.append(step)
        position.update({buffer: max(place, position.get(buffer, 0)) for buffer in step.writes})
    return _with_epilogues(_without_dead_stores(fused), hint)


def _splits_row(group: Group, hint: Hint) -> bool:
    return not group.cut and len(group.merged(hint).row) > 1


def _has_effect(step: Step) -> bool:
    updates_input = isinstance(step, Copy) and step.target.memory.over is not None
    return updates_input or isinstance(step, Call) or (isinstance(step, Group) and step.is_check)


def _without_dead_stores(steps: list[Step]) -> list[Step]:
    live: set[Buffer] = set()
    kept = []
    for step in reversed(steps):
        if isinstance(step, Group) and not step.is_check:
            step = replace(step, stores={view: x for view, x in step.stores.items() if view.buffer in live})
        if _has_effect(step) or live.intersection(step.writes):
            live.update(step.reads)
            kept.append(step)
    return kept[::-1]


def _join(host: Group, guest: Group, hint: Hint) -> Group | None:
    """One group that does the work of both, if they share data and can share their axes."""
    if device_of(host) != device_of(guest) or host.stands_alone or guest.stands_alone:
        return None
    stored, loads = {view.buffer: view for view in host.stores}, [view for view in guest.loads if not view.indexed]
    anchors = [(stored[view.buffer], view) for view in loads if view.buffer in stored]
    if host.cut or guest.cut:
        if anchors or (host.sizes, host.row, host.cut) != (guest.sizes, guest.row, guest.cut):
            return None
        return _combined(host, guest) if set(host.loads) & set(guest.loads) else None
    if not anchors:
        whole = {view.buffer: view for view in host.loads if 0 not in view.strides and not view.indexed}
        anchors = [(whole[view.buffer], view) for view in loads if view.buffer in whole and 0 not in view.strides]
    if not anchors:
        are_parts_of_one_op = host.row and (host.sizes, host.row, host.origins) == (
            guest.sizes,
            guest.row,
            guest.origins,
        )
        return _combined(host, guest) if are_parts_of_one_op else None
    ours, theirs = min(anchors, key=lambda pair: pair[0].strides.count(0))
    pieces = _common_axes(host, ours, guest, theirs, hint)
    if pieces is None or len(pieces) > MOST_RANK:
        return None

    lefts, rights = [piece.left for piece in pieces], [piece.right for piece in pieces]
    host_row = {n for n, place in enumerate(lefts) if place.axis in host.row}
    guest_row = {n for n, place in enumerate(rights) if place and place.axis in guest.row}
    lacking = {n for n, place in enumerate(rights) if not place}
    if (host_row and guest_row and host_row != guest_row) or (lacking and (guest_row or lacking != host_row)):
        return None
    sizes, row = tuple(piece.size for piece in pieces), host_row | guest_row
    return _combined(
        host.over(sizes, row, lambda strides: strides_at(strides, lefts)),
        guest.over(sizes, row, lambda strides: strides_at(strides, rights)),
    )


def _common_axes(host: Group, ours: View, guest: Group, theirs: View, hint: Hint) -> list[Piece] | None:
    """Matches the axes along which two views of a buffer vary, then those along which they repeat."""
    pieces = shared_pieces(
        host.sizes, innermost_first(ours.strides, hint), guest.sizes, innermost_first(theirs.strides, hint)
    )
    host_rest = [axis for axis in host.memory_order(hint) if ours.strides[axis] == 0]
    guest_rest = [axis for axis in guest.memory_order(hint) if theirs.strides[axis] == 0]
    rest: list[Piece] | None = [Piece(host.sizes[axis], Place(axis, 1), None) for axis in host_rest]
    if guest_rest:
        rest = shared_pieces(host.sizes, host_rest, guest.sizes, guest_rest)
    return None if pieces is None or rest is None else (rest + pieces)[::-1]


def _combined(host: Group, guest: Group) -> Group | None:
    """For groups over the same axes. The guest may read of the host's results only the element at hand."""
    written = set(host.writes)
    if any(view.buffer in written and view not in host.stores for view in guest.loads):
        return None
    forwarded = rewrite(guest.stores.values(), lambda x: host.stores.get(x.detail, x))
    stores = host.stores | dict(zip(guest.stores, forwarded, strict=True))
    group = replace(host, stores=stores, origins=host.origins | guest.origins, is_part=host.is_part and guest.is_part)
    terms, loads = in_order(stores.values()), group.loads
    if len(terms) > MOST_TERMS or len(stores) + len(loads) > MOST_OPERANDS:
        return None
    if any(view.rank > MOST_RANK for view in loads):
        return None
    return None if len(group.row) > 1 and any(x.op == "scan" for x in terms) else group


def _with_epilogues(steps: list[Step], hint: Hint) -> list[Step]:
    """A product whose only reader is one pointwise store takes that reader's place."""
    readers = Counter(buffer for step in steps for buffer in set(step.reads))
    waiting: dict[Buffer, Product] = {}
    result: dict[int, Step] = {}
    for step in steps:
        if isinstance(step, Product) and readers[step.out.memory] == 1:
            waiting[step.out.memory] = step
        for buffer in reversed(step.reads):
            if isinstance(step, Group) and buffer in waiting and (both := _as_epilogue(waiting[buffer], step, hint)):
                del result[id(waiting.pop(buffer))]
                step = both
        result[id(step)] = step
    return list(result.values())


def _is_too_slow(gemm: Product, epilogue: Group, hint: Hint) -> bool:
    """Tensor cores are idle during an epilogue, whose few warps take several times as long as a kernel of its own."""
    is_large = gemm.a.memory.dtype in NARROW_FLOATS and hint(product(*gemm.sizes)) > SMALL_PRODUCT
    return is_large and any(x.op in SLOW_OPS for x in in_order(epilogue.stores.values()))


def _as_epilogue(gemm: Product, group: Group, hint: Hint) -> Product | None:
    leaves = [x for x in in_order(group.stores.values()) if x.op in ("load", "index", "size")]
    extras = len(leaves) - 1 + len(views_of([gemm.epilogue]))
    if group.row or group.stands_alone or len(group.stores) > 1:
        return None
    if extras > MOST_EXTRAS or not all(map(is_plain_load, leaves)):
        return None
    if _is_too_slow(gemm, group, hint):
        return None
    source = next(view for view in group.loads if view.buffer is gemm.out.buffer)
    pieces = shared_pieces(
        group.sizes, innermost_first(source.strides, hint), gemm.sizes, innermost_first(gemm.out.strides, hint)
    )
    if pieces is None or 0 in source.strides:
        return None
    moved: dict[Sizes, Sizes] = {}
    for view in [*group.stores, *group.loads]:
        if (strides := reshaped_strides(view.strides, pieces, len(gemm.sizes))) is None:
            return None
        moved[view.strides] = strides
    ((out, value),) = group.over(gemm.sizes, (), moved.__getitem__).stores.items()
    (epilogue,) = rewrite([value], lambda x: gemm.epilogue if x is load(gemm.out) else x)
    if any(view.buffer is gemm.out.buffer for view in views_of([epilogue])):
        return None
    return replace(gemm, out=out, epilogue=epilogue, origins=gemm.origins | group.origins)
