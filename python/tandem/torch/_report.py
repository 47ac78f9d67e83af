"""What each compiled graph runs in tandem, and what it leaves to PyTorch."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

log = logging.getLogger("tandem.torch")


@dataclass(frozen=True)
class Fused:
    """One launch, and the ATen ops whose work it does."""

    kernel: str
    ops: tuple[str, ...]

    def __str__(self) -> str:
        return f"tandem   {self.kernel}: {', '.join(self.ops)}"


@dataclass(frozen=True)
class Fallback:
    """An op that PyTorch runs."""

    op: str
    reason: str

    def __str__(self) -> str:
        return f"PyTorch  {self.op}: {self.reason}"


@dataclass(frozen=True)
class GraphReport:
    kind: str  # "inference", "forward" or "backward"
    steps: tuple[Fused | Fallback, ...]
    source: str  # of the Python function that runs the graph

    def __str__(self) -> str:
        return "\n  ".join([f"{self.kind} graph:", *map(str, self.steps)])


@dataclass(eq=False)
class Report:
    graphs: list[GraphReport] = field(default_factory=list)

    @property
    def fused(self) -> list[Fused]:
        return [step for graph in self.graphs for step in graph.steps if isinstance(step, Fused)]

    @property
    def fallbacks(self) -> list[Fallback]:
        return [step for graph in self.graphs for step in graph.steps if isinstance(step, Fallback)]

    def __str__(self) -> str:
        return "\n".join(map(str, self.graphs))


# Not one for each thread: autograd compiles a backward graph on a thread of its own.
_open_reports: list[Report] = []


@contextlib.contextmanager
def report() -> Iterator[Report]:
    """Collects the graphs that are compiled inside the block: at a model's first call, and its first backward."""
    _open_reports.append(collected := Report())
    try:
        yield collected
    finally:
        _open_reports.remove(collected)


def publish(graph: GraphReport) -> None:
    log.info("%s", graph)
    log.debug("%s", graph.source)
    for collected in tuple(_open_reports):
        collected.graphs.append(graph)
