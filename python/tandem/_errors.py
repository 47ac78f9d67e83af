"""The library's statuses as exceptions."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Finding:
    """One fault that the checked mode found, as it showed at the earliest grid point."""

    kind: str
    file: str
    line: int
    ref: str
    point: tuple[int, ...] | None
    other_point: tuple[int, ...] | None
    in_block: tuple[int, ...] | None
    in_array: tuple[int, ...] | None
    count: int
    message: str
    fix: str
    report: str


class Error(Exception):
    """What every exception of tandem derives from."""


class KernelError(Error):
    """The kernel breaks a rule of the language."""


class SeveralKernels(KernelError):
    """A function under jit calls several kernels, and what was asked of it works on one."""

    def __init__(self) -> None:
        super().__init__("this function under jit calls several kernels, but this works on one; give it each of them")


class ArgumentError(Error, ValueError):
    """An argument or an option is missing, or has the wrong dtype, rank, size or device."""


class FileError(Error, OSError):
    """A file cannot be read, parsed or written."""


class DeviceError(Error):
    """The device or its compiler reported a failure."""


class NoDeviceError(DeviceError):
    """The device, its driver or its compiler is absent or too old."""


class UnsupportedError(Error):
    """The device cannot give a defined result."""


class OutOfMemoryError(Error, MemoryError):
    """Host or device memory ran out. The call can be tried again."""


class FindingError(Error):
    """The checked mode found faults, or an assertion in the kernel failed."""

    findings: tuple[Finding, ...] = ()


class DifferenceError(Error, AssertionError):
    """A device and the interpreter disagree."""


@contextlib.contextmanager
def noting(advice: str) -> Iterator[None]:
    """Adds to the library's refusal what only the Python side knows."""
    try:
        yield
    except KernelError as error:
        error.add_note(advice)
        raise


# In the order of td_status, from TD_ERR_KERNEL.
_BY_STATUS = (
    KernelError,
    ArgumentError,
    FileError,
    NoDeviceError,
    UnsupportedError,
    DeviceError,
    OutOfMemoryError,
    FindingError,
    DifferenceError,
)
for _kind in (Error, Finding, *_BY_STATUS):
    _kind.__module__ = "tandem"  # as tracebacks and pickles should name it

# How Python spells what the library's messages name in C. Any other td_x is x.
_SPELLINGS = {
    "TD_WHEN": "when",
    "TD_FOR": "loop",
    "TD_WHILE": "while_loop",
    "TD_SQUEEZED": "None",
    "TD_WHOLE": "WHOLE",
    "td_array_clone": "a copy",
    "td_assert": "debug_check",
    "td_at": "indexing",
    "td_bind_new": "the call",
    "td_cast": "astype",
    "td_expand": "expand_dims",
    "td_floor_div": "//",
    "td_input": "window",
    "td_max": "maximum",
    "td_print": "debug_print",
    "td_select": "where",
    "td_swizzle": "SwizzleTransform",
    "td_tile": "TilingTransform",
    "td_transpose_axes": "TransposeTransform",
    "td_trunc_div": "div",
    "td_var": "variable",
}
_OPTIONS = "alias|block|combine|fill|halo|halo_end|index|mask|offset|other|partial|shape|transforms"


def _in_python(text: str) -> str:
    def respell(match: re.Match[str]) -> str:
        return _SPELLINGS.get(match[0], match[0].removeprefix("td_"))

    text = re.sub(r'(?<![\w/".])(td_[a-z0-9_]+|TD_[A-Z]+)\b(?![/"]|\.\w)', respell, text)
    return re.sub(rf"(?<= )\.({_OPTIONS})\b( = )?", r"\1=", text)


def _finding(record: dict[str, Any]) -> Finding:
    record |= {key: tuple(value) for key, value in record.items() if isinstance(value, list)}
    record |= {key: _in_python(record[key]) for key in ("message", "fix", "report")}
    return Finding(**{field.name: record[field.name] for field in fields(Finding)})


def error_for(status: int, message: str, findings: str | None) -> Error:
    """The exception for a td_error, and for the findings that came with it as JSON."""
    if findings is None:
        plain = (_BY_STATUS[status - 1] if status <= len(_BY_STATUS) else Error)(_in_python(message))
        if isinstance(plain, NoDeviceError) and "libnvrtc.so" in message:
            plain.add_note("NVIDIA's wheel will do too: it is the extra cuda13, or cuda12, of tandem-kernels.")
        return plain
    found = tuple(map(_finding, json.loads(findings)["findings"]))
    error = FindingError("\n".join(finding.report.rstrip() for finding in found))
    error.findings = found
    return error
