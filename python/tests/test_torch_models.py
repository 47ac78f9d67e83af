"""Whole models against eager PyTorch, forward and backward."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, nn
from torch_support import compiled, on_each_device, randn

import tandem.torch


class Block(nn.Module):
    def __init__(self, width: int = 32, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.qkv, self.project = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Any:
        batch, length, width = x.shape
        q, k, v = self.qkv(self.norm(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)
        weights = (q @ k.mT * (width // self.heads) ** -0.5).masked_fill(future, -torch.inf).softmax(-1)
        x = x + self.project((weights @ v).transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(x)


class Mlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(20, 48), nn.PReLU(48), nn.LayerNorm(48), nn.Linear(48, 33), nn.PReLU())
        self.head = nn.Linear(33, 5)

    def forward(self, x: Tensor) -> Any:
        return self.head(self.hidden(x))


def gradients(model: nn.Module, run: Callable[[Tensor], Tensor], x: Tensor) -> dict[str, Any]:
    x = x.clone().requires_grad_()
    model.zero_grad()
    torch.manual_seed(1)
    y = run(x)
    y.square().mean().backward()
    return {
        "y": y,
        "x": x.grad,
        **dict(model.named_buffers()),
        **{name: p.grad for name, p in model.named_parameters()},
    }


def trains_as_eager(model: nn.Module, *inputs: Tensor, dynamic: bool = False) -> tandem.torch.Report:
    twin = copy.deepcopy(model)
    run = compiled(model, dynamic=dynamic)
    with tandem.torch.report() as report:
        for x in inputs:
            torch.testing.assert_close(gradients(model, run, x), gradients(twin, twin, x), rtol=1e-5, atol=2e-6)
    assert [graph.kind for graph in report.graphs] == ["forward", "backward"]
    return report


@pytest.fixture(autouse=True)
def _seeded() -> None:
    torch.manual_seed(0)


@on_each_device
def test_transformer_block(device: str) -> None:
    model, x = Block().to(device), randn(2, 19, 32, device=device)
    with torch.no_grad(), tandem.torch.report() as report:
        torch.testing.assert_close(compiled(model)(x), model(x))
    assert not report.fallbacks
    assert sum(step.kernel.startswith("gemm") for step in report.fused) == 6
    assert any({"aten.addmm.default", "aten.gelu.default"} <= set(step.ops) for step in report.fused)


@on_each_device
def test_transformer_block_gradients(device: str) -> None:
    trains_as_eager(Block().to(device), randn(2, 19, 32, device=device))


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_mlp_gradients(device: str, dynamic: bool) -> None:
    inputs = [randn(rows, 20, device=device) for rows in ((37, 300) if dynamic else (37,))]
    assert not trains_as_eager(Mlp().to(device), *inputs, dynamic=dynamic).fallbacks


@on_each_device
def test_trains_around_pytorchs_own_ops(device: str) -> None:
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.3)).double()
    report = trains_as_eager(model.to(device), randn(4, 3, 10, 10, device=device, dtype=torch.float64))
    assert "aten.convolution.default" in {step.op for step in report.fallbacks}
