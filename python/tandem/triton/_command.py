"""Triton's side of `python -m tandem`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from . import Launch, _session, _settings, enable


class _Reporter:
    """Explains and draws the first launch of each trace."""

    def __init__(self, explains: bool, folder: str | None) -> None:
        self._explains, self._folder = explains, folder
        self._seen: list[object] = []

    def __call__(self, launch: Launch) -> None:
        if launch.kernel._program in self._seen:
            return
        self._seen.append(launch.kernel._program)
        if self._explains:
            print(launch.explain(), file=sys.stderr)
        if self._folder:
            Path(self._folder).mkdir(parents=True, exist_ok=True)
            launch.view().save(Path(self._folder, f"{len(self._seen)}-{launch.name}.html"))


def start(on: str, *, explain: bool = False, view: str | None = None, diff: bool = False, **options: Any) -> None:
    enable(on, **options)
    if explain or view:
        _settings.observers.append(_Reporter(explain, view))
    if diff:
        _settings.observers.append(Launch.assert_same)


has_late_findings = _session.report_unseen
