"""How AOTAutograd calls a graph: with a list that the callee empties, so each input is freed after its last use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Boxed: TypeAlias = Callable[[list[Any]], Any]


def boxed(function: Boxed) -> Boxed:
    function._boxed_call = True  # type: ignore[attr-defined]
    return function
