"""A Llama written as transformers writes it: nothing is left to PyTorch, and with `invariant` its bits never change."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_support import compiled, on_each_device, randn

import tandem.torch

VOCABULARY, WIDTH, HEADS, CACHE_HEADS, HEAD = 53, 64, 4, 2, 16
pytestmark = on_each_device


class GrowingCache:
    def __init__(self, device):
        self.keys = self.values = torch.tensor([], device=device)
        self.used = 0

    def update(self, k, v, positions):
        self.keys, self.values = torch.cat([self.keys, k], -2), torch.cat([self.values, v], -2)
        self.used = self.keys.shape[2]
        return self.keys, self.values


class StaticCache:
    def __init__(self, device, batch=2, dtype=torch.float32):
        self.keys, self.values = (torch.zeros(batch, CACHE_HEADS, 12, HEAD, device=device, dtype=dtype) for _ in "kv")
        self.used = torch.tensor(0, device=device)

    def update(self, k, v, positions):
        self.used.add_(k.shape[2])
        return self.keys.index_copy_(2, positions, k), self.values.index_copy_(2, positions, v)


def normed(x):
    return (x.float() * (x.float().pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)


def repeated(x):
    batch, heads, length, size = x.shape
    return x[:, :, None].expand(batch, heads, HEADS // heads, length, size).reshape(batch, HEADS, length, size)


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        widths = WIDTH, CACHE_HEADS * HEAD, CACHE_HEADS * HEAD, WIDTH, WIDTH, WIDTH, WIDTH
        self.q, self.k, self.v, self.out, self.gate, self.up, self.down = (nn.Linear(WIDTH, n, False) for n in widths)

    def forward(self, ids, cache=None):
        x = self.embedding(ids)
        positions = torch.arange(ids.shape[1], device=ids.device) + (cache.used if cache else 0)
        angles = positions[:, None] * 0.6 ** torch.arange(HEAD // 2, device=ids.device)
        cos, sin = (f(torch.cat([angles, angles], -1)).to(x.dtype) for f in (torch.cos, torch.sin))
        q, k, v = (f(normed(x)).unflatten(-1, (-1, HEAD)).transpose(1, 2) for f in (self.q, self.k, self.v))
        q, k = (y * cos + torch.cat([-y[..., HEAD // 2 :], y[..., : HEAD // 2]], -1) * sin for y in (q, k))
        if cache:
            k, v = cache.update(k, v, positions)
        mask = torch.arange(k.shape[2], device=ids.device) <= positions[:, None]
        heads = functional.scaled_dot_product_attention(q, repeated(k), repeated(v), mask)
        x = x + self.out(heads.transpose(1, 2).flatten(2))
        x = x + self.down(functional.silu(self.gate(normed(x))) * self.up(normed(x)))
        return normed(x) @ self.embedding.weight.t() / 8


@pytest.fixture
def model(device):
    torch.manual_seed(0)
    return Llama().to(device)


@pytest.fixture
def ids(model, device):
    return torch.randint(VOCABULARY, (2, 9), device=device)


def test_training(model, ids):
    def loss(ids):
        labels = functional.pad(ids, (0, 1), value=-100)[:, 1:]
        return functional.cross_entropy(model(ids).flatten(0, 1), labels.flatten())

    with tandem.torch.report() as report:
        losses = compiled(loss, invariant=True)(ids), loss(ids)
        torch.testing.assert_close(*((y, torch.autograd.grad(y, list(model.parameters()))) for y in losses))
    assert not report.fallbacks


@torch.no_grad()
@pytest.mark.parametrize("kind", [StaticCache, pytest.param(GrowingCache, marks=pytest.mark.large)])
def test_decoding(kind, model, ids, device):
    function, cache = compiled(model, invariant=True, dynamic=None), kind(device)
    with tandem.torch.report() as report:
        logits = [function(piece.clone(), cache) for piece in ids.split([6, 1, 1, 1], 1)]
    torch.testing.assert_close(torch.cat(logits, 1), model(ids))
    assert not report.fallbacks
    # Seven products and the head; three norms, the first with the rotation's angles; the rotation; attention.
    assert len(report.graphs[-1].steps) <= 15, report.graphs[-1]
    assert not any("aten.clone.default" in step.ops for step in report.graphs[-1].steps), "it repeats the cache's heads"


def test_the_same_bits_in_training_and_decoding_alone(model, ids, device):
    function = compiled(model.bfloat16(), invariant=True)
    trained, cache = function(ids), StaticCache(device, 1, torch.bfloat16)
    with torch.no_grad():
        served = [function(ids[1:, n : n + 1].clone(), cache) for n in range(ids.shape[1])]
    assert torch.equal(torch.cat(served, 1), trained[1:])


REDUCTIONS = {
    "a long row": (lambda x: x.sum(1), (70, 20000)),
    "a strided row": (lambda x: x.t().contiguous().relu_().sum(0), (20, 700)),
    "two axes": (lambda x: x[:, :, 1:].var((1, 2)), (3, 130, 150)),
    "a row that its reader cuts": (lambda x: (x / x.sum(1, True)).view(-1, 9, 7) * x[:, None, :7], (5, 63)),
    "a scan": (lambda x: x.cumsum(1), (40, 300)),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_has_the_same_bits_in_any_batch(name, device):
    function, shape = REDUCTIONS[name]
    x = randn(*shape, device=device)
    alone = compiled(function, invariant=True, on="interp")(x[-1:])
    for dynamic in False, True:
        assert torch.equal(compiled(function, invariant=True, on="interp", dynamic=dynamic)(x)[-1:], alone)
