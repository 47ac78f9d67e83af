"""Each of two processes sees half of a batch, and trains as eager PyTorch does on all of it."""

import copy
import datetime
import os

import torch
import torch.distributed as distributed
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.nn import functional
from torch_support import on_each_device, randn

import tandem.torch


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(20), nn.Linear(20, 33), nn.Linear(33, 20)

    def forward(self, x):
        return x + self.down(functional.gelu(self.up(self.norm(x))))


def replicated(model):
    return torch.compile(nn.parallel.DistributedDataParallel(model), backend="tandem")


def sharded(model):
    """Each layer is compiled, and FSDP2 gathers its weights around it. They live in new memory at each step."""
    mesh = distributed.init_device_mesh(next(model.parameters()).device.type, (2,))
    for layer in model.children():
        layer.compile(backend="tandem")
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def check_gradient(ours, theirs, rank):
    if isinstance(ours, DTensor):
        ours, theirs = ours.to_local(), theirs.chunk(2)[rank]
    torch.testing.assert_close(ours, theirs)


def train(wrap, rank, device):
    torch.manual_seed(0)
    torch.compiler.reset()
    model, (x, target) = nn.Sequential(Layer(), Layer()).to(device), randn(2, 2, 16, 20, device=device)
    twin = copy.deepcopy(model)
    run = wrap(model)
    optimizer = torch.optim.SGD([*model.parameters(), *twin.parameters()], lr=0.1, foreach=False)
    with tandem.torch.report() as report:
        for _ in range(3):
            optimizer.zero_grad()
            functional.mse_loss(run(x[rank]), target[rank]).backward()
            functional.mse_loss(twin(x.flatten(0, 1)), target.flatten(0, 1)).backward()
            for ours, theirs in zip(model.parameters(), twin.parameters(), strict=True):
                check_gradient(ours.grad, theirs.grad, rank)
            optimizer.step()
    assert {graph.kind for graph in report.graphs} == {"forward", "backward"}
    assert any(step.kernel.startswith("gemm") for step in report.fused)
    assert not report.fallbacks


def one_rank(rank, device, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    patience = datetime.timedelta(seconds=120)
    distributed.init_process_group("gloo", init_method=store.as_uri(), rank=rank, world_size=2, timeout=patience)
    for wrap in replicated, sharded:
        train(wrap, rank, device)
    distributed.destroy_process_group()


@on_each_device
def test_ddp_and_fsdp2(device, tmp_path):
    torch.multiprocessing.spawn(one_rank, (device, tmp_path / "store"), nprocs=2)
