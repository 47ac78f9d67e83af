"""mode="reduce-overhead"."""

import copy

import pytest
import torch
from test_torch_llama import VOCABULARY, Llama, StaticCache
from torch_support import needs_cuda, on_each_device

import tandem.torch  # noqa: F401


def replayed(function, **settings):
    torch.compiler.reset()
    return torch.compile(function, backend="tandem", fullgraph=True, **(settings or {"mode": "reduce-overhead"}))


def calls_made(function):
    """Of the CUDA driver and runtime, that launch something."""
    with torch.profiler.profile() as profile:
        function()
    return {event.name for event in profile.events() if "Launch" in event.name}


@on_each_device
def test_training(device):
    torch.manual_seed(0)
    ours, steps = Llama().to(device), torch.randint(VOCABULARY, (4, 2, 9), device=device)
    theirs, function = copy.deepcopy(ours), replayed(ours)

    def train(model, run, ids):
        weights = list(model.parameters())
        for weight, gradient in zip(weights, torch.autograd.grad(run(ids).square().mean(), weights), strict=True):
            weight.data -= 0.1 * gradient

    for ids in steps:
        train(ours, function, ids)
        train(theirs, theirs, ids)
    torch.testing.assert_close(list(ours.parameters()), list(theirs.parameters()))


@needs_cuda
@torch.no_grad()
def test_a_step_of_decoding_is_one_launch():
    model, ids = Llama().cuda(), torch.randint(VOCABULARY, (2, 6), device="cuda")
    function, cache = replayed(model, options={"cuda_graphs": True, "invariant": True}), StaticCache("cuda")
    for x in vars(cache).values():
        torch._dynamo.mark_static_address(x)
    tokens = [token.clone() for token in ids.split(1, 1)]
    torch.testing.assert_close(torch.cat([function(token, cache).clone() for token in tokens], 1), model(ids))
    calls = calls_made(lambda: function(tokens[0], cache))
    assert any("Graph" in name for name in calls)
    assert not any(name.startswith("cuLaunchKernel") for name in calls), calls


@needs_cuda
def test_a_constant_on_the_host_is_captured():
    def cleared(x, i):
        (y := x + 1)[i] = 0
        return y

    function, x, i = replayed(cleared), torch.randn(9, device="cuda"), torch.tensor([2, 5], device="cuda")
    for _ in range(3):
        torch.testing.assert_close(function(x, i), cleared(x, i))
    assert any("Graph" in name for name in calls_made(lambda: function(x, i)))


@needs_cuda
@pytest.mark.parametrize(
    "function",
    [lambda x, scale: x.mul_(2) + 1, lambda x, scale: x * scale, lambda x, scale: x[x > 0].sum() + x],
    ids=["an input that changes", "a number on the host", "a size that depends on data"],
)
def test_what_cannot_be_captured_still_runs(function):
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        ours = replayed(function)
        for step in range(4):
            x, scale = torch.randn(9, device="cuda"), torch.tensor(step + 0.5)
            torch.testing.assert_close((ours(y := x.clone(), scale), y), (function(x, scale), x))
