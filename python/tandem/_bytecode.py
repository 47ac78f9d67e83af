"""What a function will do next, read from its bytecode, which is there even where its source is not."""

from __future__ import annotations

import bisect
import dis
import functools
from collections.abc import Collection, Iterator
from types import CodeType
from typing import NamedTuple

_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_GOTOS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
# These only tidy the stack, in ways that depend on where a jump came from.
_TIDYING = ("NOP", "NOT_TAKEN", "EXTENDED_ARG", "SWAP", "POP_TOP", "POP_ITER", "POP_EXCEPT", "PRECALL")


def _accesses(instruction: dis.Instruction) -> list[tuple[str, str]]:
    """Each "LOAD" or "STORE" of a variable, with its name. One instruction may make two."""
    words = instruction.opname.replace("DELETE", "STORE").split("_")
    if not {"FAST", "DEREF", "CLOSURE", "GLOBAL"}.intersection(words) or "CLEAR" in words:
        return []
    names = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
    return list(zip((word for word in words if word in ("LOAD", "STORE")), names, strict=False))


class Variable(NamedTuple):
    name: str
    readers: Collection[str]  # itself, and the functions that have captured it
    is_collection: bool  # a list or a set, which is not read by adding to it


class Flow:
    """The instructions of one function. A place among them is an index."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self._instructions = list(bytecode)
        self._offsets = [instruction.offset for instruction in self._instructions]
        self._inner: list[Flow] = [flow_of(each) for each in code.co_consts if isinstance(each, CodeType)]
        named = {each.argval for each in self._instructions if each.opname.endswith("_GLOBAL")}
        self.globals: set[str] = named.union(*(inner.globals for inner in self._inner))
        self.names: frozenset[str] = frozenset(code.co_names).union(*(inner.names for inner in self._inner))
        self._reads: dict[tuple[str, bool], bool] = {}
        self._names_a_pairing = not {"enumerate", "zip"}.isdisjoint(code.co_names)
        self._handlers = bytecode.exception_entries  # type: ignore[attr-defined]

    def place(self, offset: int) -> int:
        return bisect.bisect_right(self._offsets, offset) - 1

    def _target(self, place: int) -> int | None:
        instruction = self._instructions[place]
        return self.place(instruction.argval) if instruction.opcode in dis.hasjrel else None

    def after_for(self, place: int) -> int | None:
        """Where the `for` whose next item is fetched here goes when there is none."""
        return self._target(place) if self._instructions[place].opname == "FOR_ITER" else None

    def pairs_its_items(self, place: int) -> bool:
        """Whether that `for` unpacks what `enumerate` or `zip` may have made."""
        if not self._names_a_pairing or self.after_for(place) is None:
            return False
        return self._instructions[place + 1].opname == "UNPACK_SEQUENCE"

    def after_with(self, place: int) -> int | None:
        """The statement that follows the `with` that is entered here: where its handler goes on."""
        inside = self._offsets[place + 1]
        for entry in self._handlers:
            handler = self.place(entry.target)
            if entry.start <= inside < entry.end and self._instructions[handler + 1].opname == "WITH_EXCEPT_START":
                return next(filter(None, map(self._target, range(handler, len(self._instructions)))))
        return None

    def _is_added_to(self, place: int) -> bool:
        """Whether what is loaded last here is only added to, which reads none of it."""
        return any(
            each.opname in ("LOAD_ATTR", "LOAD_METHOD") and each.argval in ("append", "add", "extend")
            for each in self._instructions[place + 1 : place + 2]
        )

    def _first_uses(self, start: int, variable: Variable, stop: int | None) -> Iterator[tuple[str, int]]:
        """On each path from `start`, short of `stop`, the first LOAD of one of its readers or STORE of it."""
        name, readers, is_collection = variable
        pending, seen = [start], {stop}
        while pending:
            if (place := pending.pop()) in seen:
                continue
            seen.add(place)
            instruction = self._instructions[place]
            accesses = _accesses(instruction)[: -1 if is_collection and self._is_added_to(place) else None]
            uses = [how for how, what in accesses if (what in readers if how == "LOAD" else what == name)]
            if uses:
                yield uses[0], place
                continue
            if instruction.opname not in _ENDS + _GOTOS:
                pending.append(place + 1)
            if (target := self._target(place)) is not None:
                pending.append(target)

    def is_live(self, start: int, variable: Variable) -> bool:
        """Whether it may be read from here on, before it is set."""
        name, _, is_collection = variable
        if any(name in inner.globals and inner.reads(name, is_collection) for inner in self._inner):
            return True
        return any(how == "LOAD" for how, _ in self._first_uses(start, variable, None))

    def reads(self, name: str, is_collection: bool) -> bool:
        if (name, is_collection) not in self._reads:
            self._reads[name, is_collection] = self.is_live(0, Variable(name, {name}, is_collection))
        return self._reads[name, is_collection]

    def is_carried(self, head: int, variable: Variable) -> bool:
        """Whether a step of the loop at `head` that changed it may have read it first."""

        def is_set_after(place: int) -> bool:
            return any(self._first_uses(place + 1, variable._replace(readers=()), head))

        reads = [place for how, place in self._first_uses(head + 1, variable, head) if how == "LOAD"]
        return any(map(is_set_after, reads)) if is_set_after(head) else bool(reads)

    def _steps(self, place: int) -> Iterator[tuple[int, object]]:
        """What happens from here on, for as long as no conditional jump is taken."""
        seen = set()
        while place not in seen:
            seen.add(place)
            instruction, target = self._instructions[place], self._target(place)
            name = instruction.opname
            if name in ("LOAD_CONST", "RETURN_CONST") and instruction.argval is not None:
                yield place, ("LOAD_CONST", instruction.argval)
            if name in _ENDS:
                yield place, name.split("_")[0]
                return
            if accesses := _accesses(instruction):
                yield from ((place, access) for access in accesses)
            elif name not in (*_TIDYING, *_GOTOS, "LOAD_CONST"):
                yield place, (name, instruction.argval)
            place = target if name in _GOTOS and target is not None else place + 1

    def goes_on_alike(self, first: int, second: int) -> bool:
        """Whether the same happens from both places. The compiler may have copied the code that they share."""
        for (place, step), (other_place, other_step) in zip(self._steps(first), self._steps(second), strict=False):
            if place == other_place or step != other_step:
                return place == other_place
        return True


flow_of = functools.lru_cache(maxsize=256)(Flow)
