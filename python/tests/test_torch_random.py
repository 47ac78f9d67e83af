"""Random programs of views, pointwise ops, reductions and products, against eager PyTorch."""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor
from torch_support import compiled, on_each_device, randn

PROGRAMS = int(os.environ.get("TEST_TORCH_PROGRAMS", 7))
Step = Callable[[list[Tensor]], Tensor]


def random_shape(rng: random.Random, elements: int) -> list[int]:
    shape: list[int] = []
    for _ in range(rng.randrange(4)):
        shape.append(rng.choice([n for n in range(1, 13) if elements % n == 0]))
        elements //= shape[-1]
    return [*shape, elements]


def random_step(rng: random.Random, values: list[Tensor]) -> Step:
    """It may not fit its operands."""
    i, j = (max(rng.randrange(len(values)) for _ in range(2)) for _ in range(2))
    rank = values[i].dim()
    axis, keep, start = rng.randrange(max(rank, 1)), rng.random() < 0.7, rng.randrange(2)
    order, shape = rng.sample(range(rank), rank), random_shape(rng, values[i].numel())
    axes = order[: rng.randint(1, 2)]
    steps: list[Step] = [
        lambda v: v[i] + v[j],
        lambda v: v[i] * v[j].tanh(),
        lambda v: torch.maximum(v[i], v[j]),
        lambda v: v[i].sin(),
        lambda v: v[i] - v[j].reshape(v[i].shape),
        lambda v: v[i].permute(order),
        lambda v: v[i].reshape(shape),
        lambda v: v[i].contiguous(),
        lambda v: v[i].transpose(0, axis)[start :: 2 - start],
        lambda v: v[i].select(axis, -1),
        lambda v: v[i].unsqueeze(axis).expand(*v[i].shape[:axis], 2, *v[i].shape[axis:]),
        lambda v: v[i].mean(axes, keep),
        lambda v: v[i] - v[i].amax(axes, True),
        lambda v: v[i].softmax(axis),
        lambda v: v[i].cumsum(axis),
        lambda v: (v[i] @ v[j].mT).tanh(),
        lambda v: v[i] + torch.arange(v[i].shape[-1], device=v[i].device),
    ]
    return rng.choice(steps)


@on_each_device
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_program(seed: int, device: str) -> None:
    rng = random.Random(seed)
    torch.manual_seed(seed)
    shape = rng.choice([(4, 4, 4), (6, 6), (2, 6, 12), (5, 3, 7), (300, 18)])
    inputs = [randn(*each, device=device, dtype=torch.float64) for each in (shape, shape, shape[-1:])]
    values, steps = list(inputs), list[Step]()
    while len(steps) < 14:
        step = random_step(rng, values)
        try:
            value = step(values)
        except (RuntimeError, IndexError):
            continue
        if 0 < value.numel() < 30000 and value.dim() < 6:
            values.append(value)
            steps.append(step)
    picked = [*rng.sample(range(3, len(values)), 3), -2, -1]

    def program(*values: Tensor) -> Any:
        for step in steps:
            values = (*values, step(list(values)))
        return [values[n] for n in picked]

    torch.testing.assert_close(compiled(program, dynamic=seed % 4 == 3)(*inputs), [values[n] for n in picked])
