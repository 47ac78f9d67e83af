"""Convolutions that are matrix products, and max pooling."""

import pytest
import torch
from torch.nn import functional
from torch_support import compiled, matches_eager, on_each_device, randn, runs_in_tandem, widened

import tandem.torch

pytestmark = on_each_device
on_each_layout = pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)


def whole_numbers(*shape, device):
    """Their products and sums are exact."""
    return torch.randint(-2, 3, shape).to(device, torch.bfloat16)


@on_each_layout
@pytest.mark.parametrize(("window", "step"), [((1, 1), 1), ((1, 1), 2), ((2, 2), 2), ((3, 1), (3, 2))])
def test_a_convolution_with_no_overlap_is_a_product(window, step, layout, device):
    x, weight = (whole_numbers(*shape, device=device) for shape in ((2, 8, 7, 6), (16, 8, *window)))
    args = x.to(memory_format=layout), weight.to(memory_format=layout), whole_numbers(16, device=device)
    report = matches_eager(lambda *args: functional.conv2d(*args, step).relu(), *args, rtol=0, atol=0)
    assert not report.fallbacks


def test_a_batch_norm_is_the_epilogue_of_its_convolution(device):
    def block(x, weight, mean, variance):
        return (functional.batch_norm(functional.conv2d(x, weight), mean, variance, mean, variance) + x).relu()

    x = whole_numbers(3, 8, 5, 5, device=device).to(memory_format=torch.channels_last)
    args = x, whole_numbers(8, 8, 1, 1, device=device), *(torch.rand(2, 8) + 1).to(x)
    with tandem.torch.report() as report:
        actual = compiled(block)(*args)
    torch.testing.assert_close(actual, block(*map(widened, args)).to(x), atol=1e-2, rtol=2e-2)
    assert report.fused[-1].kernel.startswith("gemm")
    assert "aten.relu.default" in report.fused[-1].ops


def test_other_convolutions_stay_with_pytorch(device):
    x, weight = whole_numbers(2, 8, 9, device=device), whole_numbers(8, 8, 2, device=device)
    assert not matches_eager(lambda x, weight: functional.conv1d(x, weight, stride=2), x, weight).fallbacks
    assert matches_eager(functional.conv1d, x, weight).fallbacks


@on_each_layout
@pytest.mark.parametrize("settings", [(2,), (3, 2, 1), ((2, 3), (1, 2), (1, 0), 1, True)])
def test_max_pooling_picks_the_elements_that_eager_does(settings, layout, device):
    x = randn(2, 3, 7, 8, device=device).round().to(memory_format=layout)
    x[0, 0, 2:4, 3] = torch.nan
    x[1, 1, 1:] = -torch.inf

    def pool(x):
        return functional.max_pool2d(x * 2, *settings, return_indices=True)

    values, indices = compiled(pool)(x)
    # PyTorch's own kernels disagree about the index in a window that has nothing but minus infinity.
    torch.testing.assert_close((values, indices), pool(x.contiguous()), equal_nan=True)
    runs_in_tandem(lambda x: pool(x)[0] + 1, x, kernels=1)
