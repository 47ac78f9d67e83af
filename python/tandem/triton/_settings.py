"""What `enable` was asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._launch import Launch


@dataclass(eq=False)
class Settings:
    on: str = "interp"
    options: dict[str, Any] = field(default_factory=dict)
    waived: frozenset[str] = frozenset()
    compares_configs: bool = False
    as_cuda: bool = False

    def waives(self, kind: str, kernel: str) -> bool:
        return kind in self.waived or f"{kind}:{kernel}" in self.waived


current = Settings()
# Each sees every launch before it runs.
observers: list[Callable[[Launch], None]] = []
