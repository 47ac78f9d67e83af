"""Where rounding errors could grow, they are measured against float64. The figures are those of the CPU."""

import pytest
import torch
from torch.nn import functional
from torch_support import compiled, widened

EPSILON = torch.finfo(torch.float32).eps


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def error(actual, exact):
    """The root of the mean square."""
    return (actual - exact).square().mean().sqrt().item()


def head(x, weight, bias):
    return functional.linear(x, weight, bias).relu()


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_a_long_product_keeps_its_small_terms(dynamic):
    """One by one, each would be lost beside the first."""
    function = compiled(head, dynamic=dynamic, on="interp")
    for depth in 5, 30000:
        x, weight = torch.rand(3, depth) * EPSILON / 2, torch.ones(4, depth)
        x[:, 0] = 1
        args = x, weight, torch.rand(4)
        assert error(function(*args), head(*map(widened, args))) < 1024 * EPSILON / 2


def test_a_long_product_has_the_same_bits_with_zeros_after_it():
    a, b = torch.randn(2, 3, 3000), torch.randn(2, 3000, 4)
    a[..., 1500:] = 0
    whole = compiled(torch.bmm, invariant=True)(a, b)
    assert torch.equal(compiled(torch.bmm, invariant=True, dynamic=True)(a[..., :1500], b[:, :1500]), whole)


def test_the_loss_of_a_confident_row_is_as_good_as_eagers():
    """It is the log of a sum near 1. So in eager mode too its error is that sum's, however small the loss is."""

    def losses(logits, targets):
        return logits.log_softmax(1)[:, 0], functional.cross_entropy(logits, targets, reduction="none")

    def with_gradient(function, logits):
        results = function(logits := logits.detach().requires_grad_(), torch.zeros(2000, dtype=torch.int64))
        return *results, *torch.autograd.grad(results[1].sum(), logits)

    logits = torch.randn(2000, 7)
    logits[:, 0] += 12
    ours, eager = (with_gradient(function, logits) for function in (compiled(losses, on="interp"), losses))
    for actual, theirs, exact in zip(ours, eager, with_gradient(losses, logits.double()), strict=True):
        assert error(actual, exact) <= error(theirs, exact)
        assert error(theirs, exact) > EPSILON / 10
