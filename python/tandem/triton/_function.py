"""A kernel's TTIR, and what holds of it at every launch: which argument each pointer comes from, and how it is used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import tandem as td

from . import _ttir
from ._arithmetic import UNSIGNED
from ._ttir import Op, Var

# A pointer's root is the number of the parameter that it comes from, or this if it is made from an address.
BY_ADDRESS = -1
ATOMICS = (None, "and", "or", "xor", "add", "add", "max", "min", "umax", "umin", "exchange")  # by tt.atomic_rmw's code
_ACCESSES = ("tt.load", "tt.store", "tt.atomic_rmw", "tt.atomic_cas")


@dataclass(frozen=True)
class Parameter:
    name: str
    triton_type: str  # such as "*fp16" or "u32"
    var: Var


def access_dtype(op: Op) -> td.DType:
    """The dtype as which an access sees memory."""
    dtype = op.args[0].pointee
    return UNSIGNED[dtype.itemsize] if ATOMICS[op.integer("atomic_rmw_op")] in ("umax", "umin") else dtype


def returned(body: _ttir.Region) -> Iterator[list[Var]]:
    return (block.ops[-1].args for block in body if not block.ops[-1].successors)


class Function:
    def __init__(self, name: str, text: str, signature: Sequence[tuple[str, str]], *, fuses: bool) -> None:
        """`signature` has the name and the type of each parameter. If it `fuses`, a * b + c may round once."""
        self.name, self.fuses, self.callees = name, fuses, _ttir.parse(text)
        self.body = self.callees[name]
        self.parameters = [Parameter(*named, var) for named, var in zip(signature, self.body[0].args, strict=True)]
        self.ops = [op for body in self.callees.values() for op in _ttir.walk(body)]
        for op in self.ops:
            try:
                _ = [var.pointee if var.is_pointer else var.dtype for var in (*op.args, *op.results)]
            except NotImplementedError as lack:
                op.refuse(lack)
        self.roots = self._find_roots()
        self.accesses: dict[int, list[Op]] = defaultdict(list)  # by root
        for op in self.ops:
            for root in self.roots[op.args[0]] if op.name in _ACCESSES else ():
                self.accesses[root].append(op)
        self.written = {root for root, ops in self.accesses.items() if any(op.name != "tt.load" for op in ops)}
        self.pointers = [n for n, each in enumerate(self.parameters) if each.var.is_pointer and each.var.uses]
        self.numbers = [n for n, each in enumerate(self.parameters) if not each.var.is_pointer and each.var.uses]
        self.takes_addresses = any(
            op.name == "tt.ptr_to_int" or (op.name == "tt.store" and op.args[1].is_pointer) for op in self.ops
        )
        self.follows_addresses = any(BY_ADDRESS in roots for roots in self.roots.values())

    def _passings(self, op: Op) -> list[tuple[list[Var], list[Var]]]:
        """Lists of values, each with the list that may receive them."""
        blocks = [region[0] for region in op.regions if region]
        ends = [block.ops[-1].args for block in blocks]
        if op.name == "scf.for":
            state = blocks[0].args[1:]
            return [(op.args[3:], state), (ends[0], state), (state, op.results)]
        if op.name == "scf.if":
            return [(end, op.results) for end in ends]
        if op.name == "scf.while":
            before, after, passed = blocks[0].args, blocks[1].args, ends[0][1:]
            return [(op.args, before), (ends[1], before), (passed, after), (passed, op.results)]
        if op.name == "tt.call":
            callee = self.callees[op.text("callee")]
            return [(op.args, callee[0].args), *((end, op.results) for end in returned(callee))]
        if op.successors:
            return [(passed, block.args) for block, passed in _ttir.branches(op)]
        return [] if op.name == "tt.load" else [([arg], [result]) for arg in op.args for result in op.results]

    def _find_roots(self) -> dict[Var, set[int]]:
        roots = defaultdict(set, {each.var: {n} for n, each in enumerate(self.parameters) if each.var.is_pointer})
        for op in self.ops:
            if op.name in ("tt.int_to_ptr", "tt.load") and op.result.is_pointer:
                roots[op.result] = {BY_ADDRESS}
        pairs = (pair for op in self.ops for lists in self._passings(op) for pair in zip(*lists, strict=True))
        flows = [(a, b) for a, b in pairs if a.is_pointer and b.is_pointer]
        while not all(roots[a] <= roots[b] for a, b in flows):
            for a, b in flows:
                roots[b] |= roots[a]
        return roots
