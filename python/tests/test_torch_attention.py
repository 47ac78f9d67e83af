"""scaled_dot_product_attention under the backend."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as attend
from torch_support import CPU_MODE, needs_cuda, on_each_device, randn

import tandem.torch


def invariant(function, dynamic=False):
    torch.compiler.reset()
    options = {"on": CPU_MODE, "invariant": True}
    return torch.compile(function, backend="tandem", fullgraph=True, dynamic=dynamic, options=options)


def heads(device, *counts, dtype=torch.float32):
    """q, k and v of these heads and lengths, laid out as a model's projections give them."""
    sizes = (*counts[:2],), (*counts[2:],), (*counts[2:],)
    return [randn(2, length, count, 16, device=device, dtype=dtype).transpose(1, 2) for count, length in sizes]


@on_each_device
@pytest.mark.parametrize(
    ("counts", "keywords"),
    [
        ((4, 9, 2, 9), {"is_causal": True, "enable_gqa": True}),
        ((2, 5, 2, 9), {"is_causal": True, "scale": 0.5}),
        ((2, 5, 2, 9), {"attn_mask": torch.arange(45).view(5, 9) % 4 != 0}),
        ((2, 1, 2, 9), {"attn_mask": torch.arange(18.0).view(2, 1, 1, 9) / 9}),
    ],
)
def test_both_passes_run_in_tandem(device, counts, keywords):
    keywords = {name: x.to(device) if isinstance(x, torch.Tensor) else x for name, x in keywords.items()}

    def layer(q, k, v):
        return attend(q, k, v, **keywords).transpose(1, 2).flatten(2).sin()

    inputs = [x.requires_grad_() for x in heads(device, *counts)]
    with tandem.torch.report() as report:
        actual, expected = ((y := f(*inputs), torch.autograd.grad(y.sum(), inputs)) for f in (invariant(layer), layer))
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    assert {"attention_with_lse", "attention_backward"} <= {step.kernel for step in report.fused}
    assert not [step for step in report.fallbacks if "attention" in step.op]


@on_each_device
def test_a_token_has_the_bits_of_its_prompt(device):
    q, k, v = heads(device, 2, 40, 2, 40, dtype=torch.bfloat16)
    prompt = invariant(lambda q, k, v: attend(q, k, v, is_causal=True))(q, k, v)
    step = invariant(lambda q, k, v: attend(q, k, v), dynamic=True)
    for n in 7, 30:
        assert torch.equal(step(q[:, :, n : n + 1], k[:, :, : n + 1], v[:, :, : n + 1]), prompt[:, :, n : n + 1])


@pytest.mark.parametrize("hidden", [None, torch.finfo(torch.float32).min], ids=["plain", "a bias that overflows"])
def test_autocast(hidden):
    bias = hidden and torch.randn(5, 9).index_fill(0, torch.tensor(1), hidden)

    def layer(q, k, v):
        with torch.autocast("cpu", torch.bfloat16):
            return attend(query=q, key=k, value=v, attn_mask=bias)

    inputs = heads("cpu", 2, 5, 2, 9)
    with tandem.torch.report() as report:
        torch.testing.assert_close(invariant(layer)(*inputs), layer(*inputs), atol=2e-2, rtol=2e-2)
    assert not report.fallbacks


@pytest.mark.parametrize("case", ["more queries than keys", "a bias that learns"])
def test_what_the_operator_lacks_stays_with_torch(case):
    keywords = {"is_causal": True} if "queries" in case else {"attn_mask": torch.randn(9, 5, requires_grad=True)}
    inputs = heads("cpu", 2, 9, 2, 5)
    with tandem.torch.report() as report:
        torch.testing.assert_close(invariant(lambda *x: attend(*x, **keywords))(*inputs), attend(*inputs, **keywords))
    assert not [step for step in report.fused if step.kernel.startswith("attention")]


@pytest.mark.parametrize(
    ("repeat", "is_seen_through"),
    [
        (lambda x: x[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2), True),
        (lambda x: x.repeat_interleave(2, dim=1), True),
        (lambda x: x[:, None].expand(-1, 2, -1, -1, -1).flatten(1, 2), False),
        (lambda x: (x.repeat_interleave(2, dim=1), x.mul_(2))[0], False),
    ],
    ids=["expanded", "interleaved", "tiled", "changed afterwards"],
)
def test_repeated_heads_are_read_where_they_are(repeat, is_seen_through):
    def layer(q, k, v):
        return attend(q, repeat(k * 2), repeat(v * 2))

    inputs = heads("cpu", 4, 5, 2, 9)
    with tandem.torch.report() as report:
        torch.testing.assert_close(invariant(layer)(*inputs), layer(*inputs))
    assert any("aten.clone.default" in step.ops for step in report.fused) != is_seen_through


@needs_cuda
@pytest.mark.parametrize(
    ("size", "kind", "is_lowered"), [(128, "causal", True), (64, "", True), (80, "masked", True), (128, "", False)]
)
def test_by_default_it_is_lowered_where_it_is_quicker(size, kind, is_lowered):
    inputs = [randn(2, 2, 200, size, device="cuda", dtype=torch.float16).requires_grad_() for _ in range(3)]
    mask = torch.rand(2, 1, 1, 200, device="cuda") < 0.8 if kind == "masked" else None

    def layer(*x):
        return attend(*x, mask, is_causal=kind == "causal")

    torch.compiler.reset()
    with tandem.torch.report() as report:
        functions = torch.compile(layer, backend="tandem"), layer
        actual, expected = ((y := f(*inputs), torch.autograd.grad(y, inputs, inputs[0] / 4)) for f in functions)
    torch.testing.assert_close(actual, expected, atol=2e-3, rtol=2e-3)
    assert bool(report.fallbacks) != (is_lowered and torch.cuda.get_device_capability() == (9, 0))
