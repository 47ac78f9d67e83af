"""Findings in Triton's terms: arguments, pointers and programs, where the core speaks of refs and grid points."""

from __future__ import annotations

import dataclasses
import linecache
import re
from collections.abc import Sequence

import tandem as td

from . import _settings
from ._call import Call
from ._function import BY_ADDRESS, access_dtype
from ._ttir import Op

FIXES = {
    "index-out-of-range": "correct the offset or the grid, or give the access a mask that is false there",
    "outside-tensor": "correct the offset, the strides or the mask; if it is meant, waive outside-tensor:{kernel}",
    "uninitialized": "write it first, or allocate it with torch.zeros",
    "unwritten": "make the grid and the masks cover the tensor, or allocate it with torch.zeros",
    "race": "programs run at once: give each its own elements, use atomics, or split the kernel in two",
    "masked-load": "give the load an `other` that does no harm, or mask the value with tl.where before it is used",
    "division-by-zero": "divide by tl.maximum(divisor, 1), or pick another result with tl.where",
    "index-overflow": "convert with .to(tl.int64) before the arithmetic",
    "not-finite": "keep the operands in range, use a wider dtype, or pick another result with tl.where",
    "loop-step": "a loop counts down only by a constant step",
    "assertion": "",
}


def _quoted(line: tuple[str, int]) -> list[str]:
    text = linecache.getline(*line).strip()
    return [f"  {line[1]:5} | {text}"] if text else []


def finding(
    kind: str,
    kernel: str,
    line: tuple[str, int] | None,
    argument: str,
    message: str,
    *,
    program: tuple[int, ...] | None = None,
    offset: int | None = None,
    count: int = 1,
    quotes: Sequence[str] | None = None,
) -> td.Finding:
    fix, (file, number) = FIXES.get(kind, "").format(kernel=kernel), line or ("", 0)
    places = [] if program is None else [f"in program {_tuple(program)}"]
    places += [] if offset is None else [f"at {_pointer(argument, offset)}"]
    places += [f"{count} times in all"] if count > 1 else []
    lines = [f'{file}:{number}: kernel "{kernel}": {kind}: {message}']
    lines += _quoted((file, number)) if quotes is None else quotes
    lines += [f"  {text}" for text in (", ".join(places), fix and f"fix: {fix}") if text]
    at = None if offset is None else (offset,)
    return td.Finding(kind, file, number, argument, program, None, None, at, count, message, fix, "\n".join(lines))


def _tuple(numbers: Sequence[object]) -> str:
    return f"({', '.join(map(str, numbers))})"


def _pointer(argument: str, offset: int) -> str:
    return f"{argument} {'-' if offset < 0 else '+'} {abs(offset)}"


def _verb(op: Op | None) -> str:
    return {"tt.load": "a load from", "tt.store": "a store to"}.get(op.name if op else "", "an atomic on")


def reworded(found: td.Finding, call: Call) -> td.Finding:
    """A finding of the core, whose arrays are whole storages, and whose grid has x last."""
    function, layout, line = call.function, call.layout, (found.file, found.line)
    operand = next((each for each in layout.operands if each.name == found.ref), None)
    kind, message, argument, offset = found.kind, found.message, "", None
    if operand:
        members = layout.members(operand.leader)
        candidates = [(root, op) for root in members for op in function.accesses.get(root, ()) if op.line == line]
        is_load = kind in ("padding", "uninitialized") or message.startswith("a load")
        candidates.sort(key=lambda pair: (pair[1].name == "tt.load") != is_load)
        root, op = candidates[0] if candidates else (operand.leader, None)
        argument = "an address" if root == BY_ADDRESS else function.parameters[root].name
        size, start = (access_dtype(op) if op else operand.dtype).itemsize, call.offsets[root]
        if found.in_array and root != BY_ADDRESS:
            offset = (found.in_array[0] * operand.dtype.itemsize - start) // size
            message = re.sub(rf"{re.escape(found.ref)}\[-?\d+\]", _pointer(argument, offset), message)
        if kind == "index-out-of-range" and offset is None:
            message = f"{_verb(op)} an address that the kernel has made or loaded leaves the storage of every tensor"
        elif kind == "index-out-of-range" and offset is not None:
            low, high = -start // size, (call.spans[operand.leader].size - start) // size - 1
            allowed = f"the offsets {low}..{high}" if low <= high else "nothing"
            message = f"{_verb(op)} {_pointer(argument, offset)} leaves its storage, which holds {allowed}"
        elif kind == "padding":
            kind = "masked-load"
            lane = f'a masked-off lane of the load from "{argument}", which has no `other`,'
            message = message.replace(f'a zero from past the edge of "{found.ref}"', lane)
        elif kind == "uninitialized":
            message = message.replace(f'"{found.ref}"', f'"{argument}", which comes from torch.empty,', 1)
    message = re.sub(r"grid point \((.*?)\)", lambda m: f"program {_tuple(m[1].split(', ')[::-1])}", message)
    message = re.sub(r'"(\w+)\.\d+"', r'"\1"', message)
    program = None if found.point is None else found.point[::-1]
    quotes = re.findall(r"^ +\d+ \| .*$", found.report, re.MULTILINE)
    result = finding(
        kind, function.name, line, argument, message, program=program, offset=offset, count=found.count, quotes=quotes
    )
    return dataclasses.replace(result, other_point=found.other_point and found.other_point[::-1])


def strays(call: Call, rows: Sequence[int]) -> list[td.Finding]:
    """The accesses that left their tensors, from the counts and the first places that the kernel has kept."""
    found: dict[object, td.Finding] = {}
    places, (x, y, _) = dict(call.layout.places), call.grid
    for (root, n), count, first in zip(call.layout.watched, rows[::2], rows[1::2], strict=True):
        op, tensor = call.function.accesses[root][n], call.pointers[root].tensor
        if not count or (root, op.line) in found:
            continue
        number, byte = divmod(first, call.spans[places[root].leader].size + 1)
        argument, offset = call.function.parameters[root].name, (byte - call.offsets[root]) // access_dtype(op).itemsize
        message = (
            f"{_verb(op)} {_pointer(argument, offset)} stays in the storage but leaves the tensor, whose shape is "
            f"{tuple(tensor.shape)} with the strides {tensor.stride()}"
        )
        program = (number % x, number // x % y, number // x // y)[: call.layout.grid_rank]
        found[root, op.line] = finding(
            "outside-tensor",
            call.function.name,
            op.line,
            argument,
            message,
            program=program,
            offset=offset,
            count=count,
        )
    return list(found.values())


def report(findings: Sequence[td.Finding], kernel: str) -> None:
    """Raises FindingError for those that are not waived."""
    if kept := tuple(each for each in findings if not _settings.current.waives(each.kind, kernel)):
        error = td.FindingError("\n".join(each.report for each in kept))
        error.findings = kept
        raise error
