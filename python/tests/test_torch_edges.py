"""Roundings, strides, numbers, errors and lengths at which a fused graph could part from eager PyTorch."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch_support import compiled, matches_eager, on_each_device, randn, runs_in_tandem

import tandem.torch

pytestmark = on_each_device
on_narrow_floats = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["f16", "bf16"])


def with_gradients(function: Callable[..., Tensor], *args: Tensor) -> tuple[Tensor, ...]:
    leaves = [x.detach().requires_grad_() for x in args]
    y = function(*leaves)
    return y, *torch.autograd.grad(y.sum(), leaves)


def trains_as_eager(function: Callable[..., Tensor], *args: Tensor, **tolerances: Any) -> None:
    torch.testing.assert_close(with_gradients(compiled(function), *args), with_gradients(function, *args), **tolerances)


@pytest.fixture(autouse=True)
def _seeded() -> None:
    torch.manual_seed(0)


# Narrow floats


ONE_VALUE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "stored_and_widened": lambda x, s: (y := x * s).float().amax(1, keepdim=True) + y.flip(0),
    "computed_again_in_the_backward": lambda x, s: (x * s * s).amax(1),
    "checkpointed_product": lambda x, s: checkpoint(lambda: (x @ s * 3).amax(1), use_reentrant=False),
    "read_through_a_view": lambda x, s: (y := x * s) - y.t(),
    "before_a_jump": lambda x, s: (x * s * 64).floor() + (x * s * 8) % 1,
}


@on_narrow_floats
@pytest.mark.parametrize("name", ONE_VALUE)
def test_all_readers_see_one_value(name: str, dtype: torch.dtype, device: str) -> None:
    # Sums of these are exact in any order, and products are not.
    x, s = ((torch.randint(128, 256, (8, 8)) / 128).to(device, dtype) for _ in range(2))
    trains_as_eager(ONE_VALUE[name], x, s)


@on_narrow_floats
def test_a_value_less_its_stored_self_is_zero(dtype: torch.dtype, device: str) -> None:
    x = randn(6, 9, device=device, dtype=dtype)
    y, wide = compiled(lambda x: (y := x * 1.1, y.float() * 2))(x)
    assert torch.equal(y.float() * 2, wide)


def test_the_backward_repeats_no_sum(device: str) -> None:
    with tandem.torch.report() as report:
        trains_as_eager(lambda x: (x.sum(1) * x[:, 0]).sin(), randn(50, 3, device=device))
    assert [
        sum("sum" in step.kernel for step in graph.steps if isinstance(step, tandem.torch.Fused))
        for graph in report.graphs
    ] == [1, 0]


def test_a_product_is_scaled_before_it_is_rounded(device: str) -> None:
    q = torch.full((1, 4, 4), 200, dtype=torch.float16, device=device)
    runs_in_tandem(lambda q: torch.baddbmm(q * math.nan, q, q.mT, beta=0, alpha=0.125).softmax(-1), q, kernels=2)
    runs_in_tandem(lambda q: torch.addmm(q, q, q, beta=-600, alpha=0.75).relu(), q[0], kernels=1)


@on_narrow_floats
def test_numbers_beside_narrow_floats(dtype: torch.dtype, device: str) -> None:
    def mixed(x: Tensor, scalar: Tensor) -> list[Tensor]:
        rests = [x % 0.3, x.fmod(0.3), 0.3 % x, x % scalar, x - 0.3, x * 0.3]
        return [*rests, x <= 0.3, x.clamp(max=0.3), functional.threshold(x, 0.3, 2), torch.where(x > 0, x, 0.3) == 0.3]

    x = torch.tensor([0.3, -0.3, 0.6, 0.9, 30], dtype=dtype, device=device)
    assert not matches_eager(mixed, x, torch.tensor(0.3), rtol=0, atol=0).fallbacks
    trains_as_eager(lambda x: functional.threshold(x, 0.3, 2), x)


def test_a_quotient_by_a_number_is_cut_before_it_is_rounded(device: str) -> None:
    x = torch.tensor([2047, -2047], dtype=torch.float16, device=device)
    runs_in_tandem(lambda x: x.div(1.0001, rounding_mode="trunc"), x, kernels=1, rtol=0, atol=0)


# Strides


def test_a_fallback_saves_its_own_strides(device: str) -> None:
    x = torch.rand(2, 8, 3, 3, device=device).to(memory_format=torch.channels_last)
    trains_as_eager(lambda x: x.roll(1, 1).asinh(), x)


def test_hooks_may_change_the_strides_of_saved_tensors(device: str) -> None:
    x, row = randn(5, 7, device=device).t(), randn(5, device=device).expand(7, 5)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().contiguous(), lambda x: x):
        trains_as_eager(lambda x, row: (x * row).sin(), x, row)


def test_gradients_that_are_not_in_memory(device: str) -> None:
    x = randn(5, device=device)
    trains_as_eager(lambda x: x.sin().sgn() * x, x)
    function = compiled(torch.sin)
    assert not with_gradients(lambda x: function(x).sgn(), x)[1].any()
    leaf = x.detach().requires_grad_()
    torch.testing.assert_close(torch.autograd.grad(function(leaf), leaf, torch._neg_view(x))[0], -x * x.cos())


def test_as_strided_counts_from_the_storage_of_a_changed_input(device: str) -> None:
    def changed(x: Tensor, y: Tensor) -> Tensor:
        return x.copy_(y).as_strided((2,), (1,), 4) * 2

    assert compiled(changed)(torch.zeros(8, device=device)[3:7], torch.arange(4.0, device=device)).tolist() == [2, 4]


# Special values


def test_a_long_scan_does_not_drift(device: str) -> None:
    runs_in_tandem(lambda x: x.cumsum(0), torch.full((16384,), 0.1, device=device), kernels=1, rtol=1e-5, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_the_norm_of_a_constant_row_is_zero(dtype: torch.dtype, dynamic: bool, device: str) -> None:
    def norms(x: Tensor) -> list[Tensor]:
        by_batch = functional.batch_norm(x.t(), None, None, training=True)
        return [functional.layer_norm(x, x.shape[1:]), functional.group_norm(x, 1), by_batch, x.var(1)]

    rows = torch.tensor([1000, 0.1, -33333.3, torch.finfo(dtype).min], dtype=dtype, device=device)
    assert not any(y.any() for y in compiled(norms, dynamic=dynamic)(rows[:, None].repeat(1, 7)))


def test_the_statistics_of_long_columns_share_their_kernels(device: str) -> None:
    runs_in_tandem(lambda x: x.var(0), randn(700, 20, device=device), kernels=4)


def test_signs_of_zeros_and_nans(device: str) -> None:
    def signs(x: Tensor, nan: Tensor) -> list[Tensor]:
        zeros = [x % 2, x % -2, x.frac(), x[:, None].sum(1), x.relu(), x.clamp(0, 1)]
        return [*(y.signbit() for y in zeros), nan.signbit(), x.copysign(nan)]

    x = torch.tensor([-0.0, -0.0, 0.0, -4, 4], device=device)
    assert not matches_eager(signs, x, torch.full((5,), -math.nan).to(device)).fallbacks


def test_infinite_and_nan_arguments(device: str) -> None:
    def special(x: Tensor) -> list[Tensor]:
        products = [torch.addmm(x, x, x, alpha=0), torch.addmm(x, x, x, beta=0)]
        return [x.clamp(min=math.nan), x.clamp(math.nan, 1), x**0.5, x.half() ** 0.5, x.half() ** -0.5, *products]

    matches_eager(special, torch.tensor([[-math.inf, -0.0], [2, 3]], device=device))


def test_floats_wrap_into_small_integers(device: str) -> None:
    x = torch.tensor([200.5, -200.5, 40000, -3], device="cpu")
    results = compiled(lambda x: [x.to(dtype) for dtype in (torch.uint8, torch.int8, torch.int16)])(x.to(device))
    assert [y.tolist() for y in results] == [[200, 56, 64, 253], [-56, 56, 64, -3], [200, -200, -25536, -3]]


@on_narrow_floats
def test_the_gradient_of_logit_at_a_bound_that_the_dtype_cannot_hold(dtype: torch.dtype, device: str) -> None:
    x = torch.tensor([0.3, 0.5, 0.7], dtype=dtype, device=device)
    trains_as_eager(lambda x: x.logit(0.3), x, atol=0, rtol=2 * torch.finfo(dtype).eps)


KINKED: dict[str, Callable[[Tensor], Tensor]] = {
    "elu": functional.elu,
    "hardswish": functional.hardswish,
    "hardtanh": functional.hardtanh,
    "hardshrink": lambda x: x.hardshrink(0.3),
    "softshrink": torch.nn.Softshrink(0.3),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("name", KINKED)
def test_activations_at_their_kinks_and_at_nan(name: str, dtype: torch.dtype, device: str) -> None:
    """Eager's vector loop gets the first of these, and its scalar loop the last."""
    x = torch.tensor([math.nan, 0.3, -0.3, 0.31, 1, -1, 3, -3, 0], dtype=dtype, device=device).repeat(15)
    x[-1] = math.nan
    exact = {"atol": 0, "rtol": 0} if "shrink" in name else {}
    trains_as_eager(KINKED[name], x, equal_nan=True, **exact)


def test_smooth_l1_gives_nan_a_gradient_of_nan(device: str) -> None:
    x = torch.tensor([math.nan, 0.5, -3], device=device)
    trains_as_eager(functional.smooth_l1_loss, x, torch.zeros_like(x), equal_nan=True)


# Errors


def outcome(function: Callable[..., Tensor], *args: Any) -> Any:
    try:
        return function(*args).tolist()
    except RuntimeError as error:
        return str(error)


BEYOND: dict[str, Callable[[Tensor], Tensor]] = {
    "bounds": lambda x: x.clamp(-70000, 70000),
    "hardtanh": lambda x: functional.hardtanh(x, 0, 70000),
    "mask": lambda x: x.masked_fill(x > 0, -1e9),
    "mask_tensor": lambda x: x.masked_fill(x > 0, torch.full((), 70000, device=x.device)),
    "fill": lambda x: torch.full_like(x, 70000),
    "alpha": lambda x: x.add(x, alpha=70000),
    "exponent": lambda x: x**65536,
    "operand": lambda x: x * 70000,
    "comparison": lambda x: x < 70000,
}


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16], ids=str)
@pytest.mark.parametrize("name", BEYOND)
def test_numbers_beyond_the_dtype(name: str, dtype: torch.dtype, device: str) -> None:
    x = torch.tensor([-100, 0, 100], dtype=dtype, device=device)
    assert outcome(compiled(BEYOND[name]), x) == outcome(BEYOND[name], x)


def test_a_size_as_a_bound_may_outgrow_the_dtype(device: str) -> None:
    def bounded(x: Tensor) -> Tensor:
        return x.clamp(max=x.shape[0])

    function = compiled(bounded, dynamic=True)
    for length in 5, 200:
        x = torch.full((length,), 100, dtype=torch.int8, device=device)
        assert outcome(function, x) == outcome(bounded, x)


@pytest.mark.parametrize("divide", [torch.floor_divide, torch.remainder, torch.fmod])
def test_integers_are_divided_in_a_kernel_but_not_by_zero(divide: Callable[..., Tensor], device: str) -> None:
    x = torch.tensor([7, -7, 1], device=device)
    runs_in_tandem(lambda x, y: divide(x * 3, y) + 1, x, x.flip(0), kernels=1)
    if device == "cpu":
        for divisor in x - 1, 0:
            with pytest.raises(RuntimeError, match="ZeroDivisionError"):
                compiled(lambda x, y: divide(x, y))(x, divisor)


# Rows that grow


@pytest.mark.parametrize("function", [torch.sum, torch.softmax, torch.cumsum])
def test_a_row_that_was_short_at_first(function: Callable[..., Tensor], device: str) -> None:
    def run(x: Tensor) -> Tensor:
        return function(x, -1).square()

    ours = compiled(run, dynamic=True, on="interp")
    with tandem.torch.report() as report:
        for length in 8, 70001, 9, 90000:
            x = randn(2, length, device=device, dtype=torch.float64)
            torch.testing.assert_close(with_gradients(ours, x), with_gradients(run, x))
    assert [graph.kind for graph in report.graphs].count("forward") == 2


def test_a_row_of_two_axes_that_trade_lengths(device: str) -> None:
    function = compiled(lambda x: x.sum((0, 2)), dynamic=True, on="interp")
    for shape in (4000, 3, 2), (2, 3, 30000):
        assert function(torch.ones(shape, device=device)).tolist() == [shape[0] * shape[2]] * 3


def test_a_dynamic_row_of_seven_axes(device: str) -> None:
    x = torch.ones([4] * 8, device=device)
    assert (
        compiled(lambda x: x[:, 1:, 1:, 1:, 1:, 1:, 1:, 1:].sum((1, 2, 3, 4, 5, 6, 7)), dynamic=True)(x).tolist()
        == [3**7] * 4
    )


def test_a_divisor_may_equal_the_blocks_side(device: str) -> None:
    x = randn(17, device=device)
    torch.testing.assert_close(compiled(torch.var, dynamic=True)(x), x.var())


def test_a_dynamic_size_that_is_one_broadcasts(device: str) -> None:
    def scaled(x: Tensor) -> list[Tensor]:
        last = x.chunk(2)[1] + 1
        return [x * last, torch.where(x > 0, last, x), torch.addmm(last, x[:, None], x[None]), last.expand(4, 3) * x]

    x = randn(3, device=device)
    torch.testing.assert_close(compiled(scaled, dynamic=True)(x), scaled(x))


def test_a_row_that_becomes_empty(device: str) -> None:
    def tail(x: Tensor) -> list[Tensor]:
        return [x[:, 4:] + 1, x[:, 4:].sum(1), x[:, 4:].softmax(1), x[:, 4:] @ x[:, 4:].t()]

    function = compiled(tail, dynamic=True)
    for length in 9, 5, 4, 3:
        x = randn(2, length, device=device)
        torch.testing.assert_close(function(x), tail(x))


@pytest.mark.large
def test_a_row_longer_than_any_tile(device: str) -> None:
    function = compiled(lambda x: x.sum(-1), dynamic=True, on="interp")
    for length in 8, 2**26 + 1:
        assert function(torch.ones(2, length, dtype=torch.uint8, device=device)).tolist() == [length] * 2
