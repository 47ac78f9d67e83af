"""Refusals, at the line of the Pallas program that is being translated."""

from __future__ import annotations

from typing import NoReturn

import tandem as td
from tandem._source import locate


def unsupported(what: str, advice: str = "") -> NoReturn:
    file, line = locate()
    raise td.UnsupportedError(f"{file}:{line}: tandem cannot run a Pallas kernel that uses {what}{advice}")
