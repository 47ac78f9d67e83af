"""What the kernel files share. Each has `case(make, full) -> Case`, which is checked or timed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import torch

LOG2E = 1.4426950408889634
Result: TypeAlias = torch.Tensor | Sequence[torch.Tensor]
# `call(kernel, *arrays, **parameters)`. It runs a tandem kernel, or explains it, with the config's options.
Call = Callable[..., Any]


@dataclass
class Case:
    tandem: Callable[..., Result]  # takes a Call, then a config's parameters
    configs: list[dict[str, int]]  # at most three; warps, stages, split and cluster are options of the calls
    peers: dict[str, Callable[[], Result]]
    reference: Callable[[], Result]  # plain torch, for small sizes
    graph: bool = True  # whether a CUDA graph can capture the peers


@dataclass
class Maker:
    """Makes seeded inputs."""

    device: str
    half: torch.dtype = torch.bfloat16

    def normal(self, *shape: int, scale: float = 1, dtype: torch.dtype | None = None) -> torch.Tensor:
        return (torch.randn(shape, device=self.device) * scale).to(dtype or self.half)

    def uniform(self, *shape: int, low: float, high: float) -> torch.Tensor:
        return torch.rand(shape, device=self.device) * (high - low) + low

    def ints(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(values).to(self.device, torch.int32)


def calling(kernel: Any, *arrays: torch.Tensor) -> Callable[..., Result]:
    """The `tandem` of a case that is one kernel."""
    return lambda call, **config: call(kernel, *arrays, **config)


def triton_peers(function: Callable[..., Result], *configs: tuple[int, ...]) -> dict[str, Callable[[], Result]]:
    return {f"triton({','.join(map(str, config))})": partial(function, *config) for config in configs}
