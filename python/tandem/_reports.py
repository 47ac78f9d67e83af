"""What the tuner, the comparison and the picture give back."""

from __future__ import annotations

import html
import os
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Trial:
    """What became of one config."""

    config: str
    outcome: str  # "timed", "unfit", "wrong" or "untried"
    is_recalled: bool
    seconds: float
    reason: str | None


@dataclass(frozen=True)
class Tuning:
    best: Trial
    trials: tuple[Trial, ...]
    bucket: str
    file: str | None
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Picture:
    """A page that shows which blocks each grid point touches. A notebook shows it inline."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and ids apart from the notebook's.
        style = "width: 100%; height: 640px; border: 0; resize: vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


@dataclass(frozen=True)
class Device:
    mode: str  # what `on=` takes
    name: str
    target: str | None
    memory_bytes: int
    units: int
    is_gpu: bool
