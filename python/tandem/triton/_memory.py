"""Pointers, and the accesses through them.

Each storage is a flat array, and a pointer is an int64 that counts elements from the start of its storage. So an access
is a gather or a scatter, in which the core finds the boxes. A pointer that may have several roots also holds a tag that
says which, in its top bits."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import tandem as td
from tandem import Ref, Value, _declare

from ._arithmetic import UNSIGNED, named, select, viewed
from ._function import ATOMICS, BY_ADDRESS, Function, access_dtype
from ._layout import EXTENTS, REGIONS, STRAYS, Layout
from ._tiles import spread
from ._ttir import Op, Var

_TAG_SHIFT = 48
_ATOMIC_FUNCTIONS = {
    "add": td.atomic_add, "max": td.atomic_max, "min": td.atomic_min, "exchange": td.atomic_xchg,
    "and": td.atomic_and, "or": td.atomic_or, "xor": td.atomic_xor,
}  # fmt: skip


def _flat(name: str, dtype: td.DType, *, is_written: bool = False) -> Ref:
    role, shape = ("output", [td.size(f"{name}.length")]) if is_written else ("input", None)
    return _declare._declare(role, name, dtype, [td.WHOLE], [shape, *[None] * 4], None, (), partial=is_written)


def _both(mask: Value | None, other: Value) -> Value:
    return other if mask is None else mask & other


def _untagged(pointer: Value) -> tuple[Value, Value]:
    """The tag, and the offset, which may be negative."""
    tag = (pointer + (1 << _TAG_SHIFT - 1)) >> _TAG_SHIFT
    return tag, pointer - (tag << _TAG_SHIFT)


@dataclass(frozen=True)
class _Target:
    """The part of an access that goes to one root."""

    ref: Ref
    offset: Value
    mask: Value | None
    dtype: td.DType  # of the access, which may be wider than the ref's

    def _pieces(self) -> Iterator[tuple[Ref, int]]:
        size = self.ref.dtype.itemsize
        count = self.dtype.itemsize // size
        return ((self.ref.at[self.offset * count + n], 8 * size * n) for n in range(count))

    def load(self, other: Value | None) -> Value:
        stored, bits = self.ref.dtype, UNSIGNED[self.dtype.itemsize]
        if stored.itemsize == self.dtype.itemsize:
            other = None if other is None else viewed(other, stored)
            return viewed(td.load(self.ref.at[self.offset], mask=self.mask, other=other), self.dtype)
        pieces = (
            viewed(td.load(place, mask=self.mask), UNSIGNED[stored.itemsize]).astype(bits) << shift
            for place, shift in self._pieces()
        )
        x = viewed(functools.reduce(named("or"), pieces), self.dtype)
        return x if other is None else select(self.mask, x, other)

    def store(self, x: Value) -> None:
        stored = self.ref.dtype
        if stored.itemsize == self.dtype.itemsize:
            td.store(self.ref.at[self.offset], viewed(x, stored), mask=self.mask)
            return
        for place, shift in self._pieces():
            piece = (viewed(x, UNSIGNED[self.dtype.itemsize]) >> shift).astype(UNSIGNED[stored.itemsize])
            td.store(place, viewed(piece, stored), mask=self.mask)

    def _atomic_place(self) -> Ref:
        if self.ref.dtype.itemsize != self.dtype.itemsize:
            raise NotImplementedError("an atomic on memory that the kernel also accesses in a narrower type")
        return self.ref.at[self.offset]

    def swap(self, expected: Value, x: Value, mask: Value | None) -> Value:
        stored = self.ref.dtype
        old = td.atomic_cas(self._atomic_place(), viewed(expected, stored), viewed(x, stored), mask=mask)
        return viewed(old, self.dtype)

    def update(self, op: str, x: Value, *, gives_old: bool) -> Value | None:
        stored, x = self.ref.dtype, viewed(x, self.dtype)
        same_bits = op == "exchange" or (op not in ("min", "max") and "f" not in (stored.kind, self.dtype.kind))
        if stored is not self.dtype and not same_bits:
            return self._update_by_swaps(op, x)
        old = _ATOMIC_FUNCTIONS[op](self._atomic_place(), viewed(x, stored), mask=self.mask, old=gives_old)
        return viewed(old, self.dtype) if gives_old else None

    def _update_by_swaps(self, op: str, x: Value) -> Value:
        """For memory that is held as another dtype, as where a float's maximum is a signed and an unsigned atomic."""
        bits, shape = UNSIGNED[self.dtype.itemsize], self.offset.shape

        def attempt(state: tuple[Value, Value]) -> tuple[Value, Value]:
            guess, pending = state
            old = self.swap(guess, td.apply(op, guess, x), pending)
            return select(pending, old, guess), pending & (viewed(old, bits) != viewed(guess, bits))

        start = td.zeros(shape, self.dtype), spread(td.asarray(True) if self.mask is None else self.mask, shape)
        old: Value = td.while_loop(lambda state: state[1].any() if shape else state[1], attempt, start)[0]
        return old


class Memory:
    def __init__(self, function: Function, layout: Layout, program_number: Callable[[], Value]) -> None:
        self._function, self._layout, self._program_number = function, layout, program_number
        self._places = dict(layout.places)
        self._refs = {each: _flat(each.name, each.dtype, is_written=each.is_written) for each in layout.operands}
        self._offsets = {root: td.size(f"{layout.name_of(root)}.offset") for root, place in layout.places if place.unit}
        addressed = function.pointers if function.takes_addresses else []
        self._addresses = {root: td.scalar(f"{layout.name_of(root)}.address", td.int64) for root in addressed}
        if layout.region_count:
            self._regions = _flat(REGIONS, td.int64)
        if layout.watched:
            self._extents, self._strays = _flat(EXTENTS, td.int64), _flat(STRAYS, td.int64, is_written=True)

    # Pointers

    def _start(self, root: int, size: int) -> Value:
        """Where a parameter points, in elements of that size."""
        unit = self._places[root].unit
        if not unit:
            return td.zeros((), td.int64)
        return self._offsets[root] * (unit // size) if unit >= size else self._offsets[root] // (size // unit)

    def argument(self, root: int) -> Value:
        return self._start(root, self._function.parameters[root].var.pointee.itemsize)

    def _is_tagged(self, var: Var) -> bool:
        roots = self._function.roots[var]
        return len(roots) > 1 or BY_ADDRESS in roots

    def _is_raw(self, var: Var) -> bool:
        """An address that the kernel never follows may be any integer, so it is kept as it is."""
        return self._function.roots[var] == {BY_ADDRESS} and BY_ADDRESS not in self._function.accesses

    def _advance(self, op: Op, pointer: Value, offset: Value) -> Value:
        step = offset.astype(td.int64)
        return pointer + (step * op.result.pointee.itemsize if self._is_raw(op.result) else step)

    def moved(self, pointer: Value, source: Var, to: Var) -> Value:
        """The pointer as another variable holds it."""
        if self._is_raw(source):
            return self._pointer(to, pointer)
        if self._is_tagged(source) or not self._is_tagged(to):
            return pointer
        return pointer + (min(self._function.roots[source], default=0) << _TAG_SHIFT)

    def _region(self, column: int, tag: Value) -> Value:
        """The tags after the parameters' are those of REGIONS: their addresses, lengths and starts in one array."""
        count, region = self._layout.region_count, tag - len(self._function.parameters)
        return self._regions[td.clip(region, 0, count - 1) + column * count]

    def _by_root(self, var: Var, pointer: Value) -> Iterator[tuple[int, Value, Value, Value | None]]:
        """Each root that a pointer may have, with its tag, its offset, and where it has that root."""
        roots = sorted(self._function.roots[var])
        tag, offset = _untagged(pointer) if self._is_tagged(var) else (pointer, pointer)
        for root in roots:
            if len(roots) == 1:
                yield root, tag, offset, None
            else:
                yield root, tag, offset, tag >= len(self._function.parameters) if root == BY_ADDRESS else tag == root

    def _address(self, var: Var, pointer: Value) -> Value:
        if self._is_raw(var):
            return pointer
        size, address = var.pointee.itemsize, td.zeros_like(pointer)
        for root, tag, offset, holds in self._by_root(var, pointer):
            own = offset * size + (self._region(0, tag) if root == BY_ADDRESS else self._addresses[root])
            address = own if holds is None else select(holds, own, address)
        return address

    def _pointer(self, var: Var, address: Value) -> Value:
        """The regions ascend from an empty one at address 0, so a binary search finds the one that holds an address."""
        if self._is_raw(var):
            return address
        region, step = td.zeros_like(address), self._layout.region_count
        while step := step // 2:
            region = select(self._regions[region + step] <= address, region + step, region)
        offset = td.clip(address - self._regions[region], 0, (1 << _TAG_SHIFT - 1) - 1) // var.pointee.itemsize
        return offset + ((region + len(self._function.parameters)) << _TAG_SHIFT)

    def _bitcast(self, op: Op, pointer: Value) -> Value:
        before, after = op.args[0].pointee.itemsize, op.result.pointee.itemsize
        if before == after or self._is_raw(op.result):
            return pointer
        offset = _untagged(pointer)[1] if self._is_tagged(op.result) else pointer
        scaled = offset * (before // after) if before > after else offset // (after // before)
        return pointer - offset + scaled if self._is_tagged(op.result) else scaled

    # Accesses

    def _note_strays(self, op: Op, root: int, target: _Target) -> None:
        """Counts the elements that lie in the storage but not in the tensor, and keeps the first of them. EXTENTS has a
        size and a stride in bytes for each axis of each such tensor, the longest stride first."""
        length = target.ref.shape[0] * target.ref.dtype.itemsize
        byte = target.offset * target.dtype.itemsize
        rest = byte - self._start(root, 1)
        is_stray = rest < 0
        first = 2 * sum(place.rank for other, place in self._layout.places if other < root)
        for at in range(first, first + 2 * self._places[root].rank, 2):
            size, stride = self._extents[at], self._extents[at + 1]
            is_stray |= rest >= size * stride
            rest = rest % stride
        is_stray = _both(target.mask, is_stray & (byte >= 0) & (byte < length))
        row = 2 * self._layout.watched.index((root, self._function.accesses[root].index(op)))
        count = is_stray.reshape(-1).sum().astype(td.int64)
        earliest = self._program_number() * (length + 1) + select(is_stray, byte, length).reshape(-1).min()
        td.atomic_add(self._strays.at[row], count, mask=count > 0)
        td.atomic_min(self._strays.at[row + 1], earliest, mask=count > 0)

    def _targets(self, op: Op, pointer: Value, mask: Value | None) -> Iterator[_Target]:
        dtype = access_dtype(op)
        for root, tag, offset, holds in self._by_root(op.args[0], pointer):
            if root == BY_ADDRESS:
                is_inside = (offset >= 0) & (offset < self._region(1, tag) // dtype.itemsize)
                offset = select(is_inside, offset + self._region(2, tag) // dtype.itemsize, -1)
            place = self._places[root]
            ref = next(
                ref
                for each, ref in self._refs.items()
                if each.leader == place.leader and (each.is_written or each.dtype.itemsize == dtype.itemsize)
            )
            target = _Target(ref, offset, mask if holds is None else _both(mask, holds), dtype)
            if place.rank:
                self._note_strays(op, root, target)
            yield target

    def _load(self, op: Op, pointer: Value, mask: Value | None = None, other: Value | None = None) -> Value:
        x = None if other is None else other.astype(access_dtype(op))
        for target in self._targets(op, pointer, mask):
            x = target.load(x)
        x = td.zeros_like(pointer) if x is None else x
        return self._pointer(op.result, x) if op.result.is_pointer else x.astype(op.result.dtype)

    def _store(self, op: Op, pointer: Value, x: Value, mask: Value | None = None) -> None:
        x = self._address(op.args[1], x) if op.args[1].is_pointer else x.astype(access_dtype(op))
        for target in self._targets(op, pointer, mask):
            target.store(x)

    def _atomic(self, op: Op, pointer: Value, x: Value, last: Value | None = None) -> Value | None:
        """The last operand is a mask, or what a compare-and-swap stores."""
        kind, result = ATOMICS[op.integer("atomic_rmw_op")], None
        for target in self._targets(op, pointer, last if kind else None):
            if kind:
                old = target.update(kind.removeprefix("u"), x, gives_old=op.result.uses > 0)
            else:
                assert last is not None
                old = target.swap(x, last, target.mask)
            result = old if result is None or old is None else select(target.mask, old, result)
        return None if result is None else viewed(result, op.result.dtype)

    RULES: ClassVar[dict[str, Callable[..., Any]]] = {
        "tt.addptr": _advance,
        "tt.ptr_to_int": lambda self, op, pointer: self._address(op.args[0], pointer),
        "tt.int_to_ptr": lambda self, op, address: self._pointer(op.result, address),
        "tt.bitcast": _bitcast,
        "tt.load": _load,
        "tt.store": _store,
        "tt.atomic_rmw": _atomic,
        "tt.atomic_cas": _atomic,
    }
