"""Reads TTIR in MLIR's generic form, in which every op has the same syntax and shows all its attributes."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

import tandem as td

# Integers have no sign in TTIR. Here they are signed, and an unsigned op casts its operands.
_DTYPES = {
    "i1": td.bool_, "i8": td.int8, "i16": td.int16, "i32": td.int32, "i64": td.int64,
    "f8E4M3FN": td.float8_e4m3fn, "f8E5M2": td.float8_e5m2,
    "f16": td.float16, "bf16": td.bfloat16, "f32": td.float32, "f64": td.float64,
}  # fmt: skip
_STRING = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(rf"{_STRING}|->|[][(){{}}<>,]")
_OP = re.compile(r'(?:(%[^=]*) = )?"([\w.]+)"\(([^)]*)\)(?:\[([^\]]*)\])?(.*)')
_FRAME = re.compile(rf"({_STRING}):(\d+):\d+|#loc\d*")
_TRITONS_OWN = "/triton/language/"


def _dtype(element: str) -> td.DType:
    if element.startswith("!tt.ptr"):
        return td.int64
    if element not in _DTYPES:
        raise NotImplementedError(f"the type {element}")
    return _DTYPES[element]


@dataclass(eq=False)
class Var:
    """An SSA value."""

    shape: tuple[int, ...]
    element: str
    producer: Op | None = None
    uses: int = 0

    @property
    def dtype(self) -> td.DType:
        """A pointer is an int64."""
        return _dtype(self.element)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_pointer(self) -> bool:
        return self.element.startswith("!tt.ptr")

    @property
    def pointee(self) -> td.DType:
        """As it is stored: a bool takes a byte."""
        inner = re.sub(r"(, \d+)?>$", "", self.element.removeprefix("!tt.ptr<"))
        return td.int8 if inner == "i1" else _dtype(inner)


@dataclass(eq=False)
class Block:
    label: str
    args: list[Var] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


Region = list[Block]


@dataclass(eq=False)
class Op:
    name: str
    attributes: dict[str, str]
    results: list[Var]
    regions: list[Region]
    line: tuple[str, int] | None  # the innermost that is not in Triton's own library
    args: list[Var] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)

    @property
    def result(self) -> Var:
        return self.results[0]

    def integer(self, name: str, default: int = 0) -> int:
        return int(self.attributes[name].partition(":")[0]) if name in self.attributes else default

    def integers(self, name: str) -> list[int]:
        return [int(n) for n in re.findall(r"-?\d+", self.attributes[name].partition(":")[2])]

    def flag(self, name: str) -> bool:
        return self.attributes.get(name, "false") != "false"

    def text(self, name: str) -> str:
        return _unquoted(self.attributes[name].removeprefix("@"))

    def refuse(self, what: object) -> NoReturn:
        place = "{}:{}: ".format(*self.line) if self.line else ""
        raise td.UnsupportedError(f"{place}tandem cannot translate {what}") from None


def _unquoted(text: str) -> str:
    escape = re.compile(rb"\\([0-9A-F]{2}|\\)")
    raw = escape.sub(lambda m: m[1] if m[1] == b"\\" else bytes.fromhex(m[1].decode()), text.strip('"').encode())
    return raw.decode(errors="surrogateescape")


def _outermost(text: str) -> Iterator[re.Match[str]]:
    """The commas and the brackets that no other brackets enclose."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth -= token[0] in ")]}>"
        if depth == 0 and len(token[0]) == 1:
            yield token
        depth += token[0] in "([{<"


def _items(text: str) -> list[str]:
    cuts = [-1, *(token.start() for token in _outermost(text) if token[0] == ","), len(text)]
    return [text[a + 1 : b].strip() for a, b in itertools.pairwise(cuts)] if text.strip() else []


def _split_attributes(text: str) -> tuple[dict[str, str], str]:
    """The properties `<{...}>` and attributes `{...}` with which a text starts, and the rest."""
    attributes: dict[str, str] = {}
    while (text := text.lstrip()).startswith(("<{", "{")):
        end = next(token.end() for token in _outermost(text) if token[0] in ">}")
        brackets = 1 + text.startswith("<")
        attributes |= {k: v for k, _, v in (item.partition(" = ") for item in _items(text[brackets : end - brackets]))}
        text = text[end:]
    return attributes, text


@functools.cache
def _type(text: str) -> tuple[tuple[int, ...], str]:
    tensor = re.fullmatch(r"tensor<((?:\d+x)*)(.*)>", text)
    return (tuple(map(int, tensor[1].split("x")[:-1])), tensor[2]) if tensor else ((), text)


class _Parser:
    def __init__(self, text: str) -> None:
        self._locations = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", text, re.MULTILINE))
        self._lines = (line.strip() for line in text.split("\n") if line.strip() and not line.startswith("#"))
        # A block may use what a later one defines, so names are looked up at the end.
        self.uses: list[tuple[Op, list[str], list[str], ChainMap[str, Var], Region]] = []

    def _frames(self, location: str) -> Iterator[tuple[str, int]]:
        for frame in _FRAME.finditer(location):
            yield from [(_unquoted(frame[1]), int(frame[2]))] if frame[1] else self._frames(self._locations[frame[0]])

    def region(self, outer: ChainMap[str, Var]) -> tuple[Region, str]:
        """Its blocks, and the line that closes it."""
        scope = outer.new_child()
        blocks: Region = []
        for line in self._lines:
            if line.startswith("}"):
                return blocks, line
            label = re.match(r"(\^\w+)(?:\((.*)\))?:", line.partition("  //")[0])
            if label or not blocks:
                blocks.append(Block(label[1] if label else ""))
            if not label:
                blocks[-1].ops.append(self._op(line, scope, blocks))
                continue
            for name, _, rest in (arg.partition(": ") for arg in _items(label[2] or "")):
                scope[name] = Var(*_type(rest.partition(" loc(")[0]))
                blocks[-1].args.append(scope[name])
        return blocks, ""

    def _op(self, line: str, scope: ChainMap[str, Var], siblings: Region) -> Op:
        if not (parts := _OP.fullmatch(line)):
            raise td.UnsupportedError(f"tandem cannot read this line of TTIR: {line}")
        properties, rest = _split_attributes(parts[5])
        regions = []
        while rest.endswith("{"):
            region, rest = self.region(scope)
            regions.append(region)
        attributes, rest = _split_attributes(rest.removeprefix("})"))
        signature, _, location = rest.partition(" loc(")
        frames = list(self._frames(location))
        place = next((frame for frame in frames if _TRITONS_OWN not in frame[0]), frames[0] if frames else None)
        op = Op(parts[2], properties | attributes, [], regions, place)
        types = signature.rpartition(" -> ")[2]
        groups = (group.partition(":") for group in _items(parts[1] or ""))
        names = [f"{name}#{n}" if count else name for name, _, count in groups for n in range(int(count or 1))]
        for name, text in zip(names, _items(types[1:-1]) if types.startswith("(") else [types], strict=True):
            scope[name] = Var(*_type(text), op)
            op.results.append(scope[name])
        self.uses.append((op, _items(parts[3]), _items(parts[4] or ""), scope, siblings))
        return op


def parse(text: str) -> dict[str, Region]:
    """The bodies of a module's functions, by name."""
    parser = _Parser(text)
    (top,), _ = parser.region(ChainMap())
    for op, names, labels, scope, siblings in parser.uses:
        op.args = [scope[name] for name in names]
        op.successors = [next(block for block in siblings if block.label == label) for label in labels]
        for arg in op.args:
            arg.uses += 1
    return {function.text("sym_name"): function.regions[0] for function in top.ops[0].regions[0][0].ops}


def walk(blocks: Sequence[Block]) -> Iterator[Op]:
    for block in blocks:
        for op in block.ops:
            yield op
            for region in op.regions:
                yield from walk(region)


def branches(op: Op) -> list[tuple[Block, list[Var]]]:
    """The successors of a block's last op, each with the values that it is passed."""
    passed, edges = op.args[len(op.successors) - 1 :], []
    for block in op.successors:
        edges.append((block, passed[: len(block.args)]))
        passed = passed[len(block.args) :]
    return edges
