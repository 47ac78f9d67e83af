"""How a launch's pointers lie in memory, as far as that changes the kernel. Each layout is traced once."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import tandem as td

from ._function import BY_ADDRESS, Function, access_dtype

# The arrays that are no storage. No parameter's name has a dot.
REGIONS, EXTENTS, STRAYS = "tandem.regions", "tandem.extents", "tandem.strays"


@dataclass(frozen=True)
class Place:
    """Of one root."""

    leader: int  # the first root in its memory; roots share memory only if one of them is written
    unit: int  # the bytes in which its offset there is counted; 0 if it is at the start
    rank: int = 0  # of its tensor, if the checked mode watches for accesses that leave it


@dataclass(frozen=True)
class Operand:
    """A memory as a flat array."""

    name: str
    leader: int
    dtype: td.DType
    is_written: bool


@dataclass(frozen=True)
class Layout:
    function: Function
    places: tuple[tuple[int, Place], ...]  # by root
    grid_rank: int
    region_count: int  # of the storages that are found by address, rounded up to a power of two
    is_checked: bool

    @property
    def grid_names(self) -> list[str]:
        return [f"grid.{axis}" for axis in "xyz"[: self.grid_rank]]

    def name_of(self, n: int) -> str:
        """A parameter's own name, where a call of tandem's can have that."""
        if n == BY_ADDRESS:
            return "tandem.addressed"
        name = self.function.parameters[n].name
        is_usable = re.fullmatch(r"(?!on$|out$)\w{1,48}", name, re.ASCII)
        return name if is_usable else "{}.{}".format(re.sub(r"\W", "_", name, flags=re.ASCII)[:48], n)

    def members(self, leader: int) -> list[int]:
        return [root for root, place in self.places if place.leader == leader]

    def _operands_of(self, leader: int) -> Iterator[Operand]:
        """Memory that is only read is one array for each width. Else it is one array, of the narrowest."""
        accesses = [op for root in self.members(leader) for op in self.function.accesses.get(root, ())]
        accesses.sort(key=lambda op: (access_dtype(op).itemsize, "atomic" not in op.name))
        dtypes = sorted({access_dtype(op).itemsize: access_dtype(op) for op in reversed(accesses)}.items())
        is_written = any(op.name != "tt.load" for op in accesses)
        for n, (_, dtype) in enumerate(dtypes[:1] if is_written else dtypes):
            yield Operand(self.name_of(leader) + (f".{dtype}" if n else ""), leader, dtype, is_written)

    @functools.cached_property
    def operands(self) -> list[Operand]:
        return [each for root, place in self.places if place.leader == root for each in self._operands_of(root)]

    @functools.cached_property
    def watched(self) -> list[tuple[int, int]]:
        """Each root that has a rank, with the number of each of its accesses. These are the rows of STRAYS."""
        accesses = self.function.accesses
        return [(root, n) for root, place in self.places if place.rank for n in range(len(accesses.get(root, ())))]
