"""What becomes one kernel, at any layout and size, and what stays with PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import Tensor
from torch.nn import functional
from torch_support import compiled, matches_eager, on_each_device, randn, runs_in_tandem, widened

import tandem as td
import tandem.torch
from tandem.torch import _kernels, _program

Shapes = list[tuple[int, ...]]
# The function, its inputs' shapes, and how many kernels it takes.
CASES: dict[str, tuple[Callable[..., Any], Shapes, int]] = {
    "bias_gelu_residual": (lambda x, b, r: functional.gelu(x + b) + r, [(3, 50, 96), (96,), (3, 50, 96)], 1),
    "several_outputs": (lambda x, y: ((z := x * y).sin(), z + 1, z), [(70, 33), (70, 33)], 1),
    "crossing_layouts": (lambda x, y: x.t() * 2 + y, [(130, 70), (70, 130)], 1),
    "per_channel": (lambda x, w: functional.prelu(x, w), [(3, 20, 7, 7), (20,)], 1),
    "through_views": (lambda x, y: (x + 1).view(6, 4, 5).permute(1, 0, 2).relu() * y, [(24, 5), (4, 1, 5)], 1),
    "slices": (lambda x: x[1:, 2::3] * x[:-1, 1::3] + x.diagonal()[:4], [(9, 12)], 1),
    "halves_of_a_result": (lambda x: torch.mul(*(x * 2).chunk(2, -1)), [(5, 16)], 1),
    "reshape_that_copies": (lambda x: (x.t() + 1).reshape(-1) * 2, [(6, 10)], 1),
    "rank_0": (lambda x, y: x * y + 1, [(), ()], 1),
    "softmax_with_mask": (
        lambda x: (x / 8).masked_fill(x.new_ones(9, 9).triu(1) > 0, -1e9).softmax(-1),
        [(4, 9, 9)],
        1,
    ),
    "softmax_down_columns": (lambda x: x.softmax(0), [(40, 100)], 1),
    "residual_layer_norm": (
        lambda x, r, w: (y := x + r, functional.layer_norm(y, (48,), w)),
        [(2, 9, 48)] * 2 + [(48,)],
        1,
    ),
    "rms_norm_by_hand": (lambda x, w: x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt() * w, [(37, 80), (80,)], 1),
    "two_statistics": (lambda x: (x.amax(1), x.argmin(1)), [(37, 80)], 1),
    "rows_and_columns": (lambda x: x.sum(0)[:, None] + x.sum(1), [(12, 12)], 2),
    "row_of_two_axes": (lambda x: x - x.mean((0, 2), keepdim=True), [(5, 6, 7)], 1),
    "sum_of_a_repeat": (lambda x: x.expand(7, 5).sum(0), [(5,)], 1),
    "long_row_in_parts": (lambda x: (x.mean(), x.amax()), [(3, 7001)], 2),
    "long_columns_in_parts": (lambda x: x.mean(0), [(700, 20)], 2),
    "long_row_of_two_axes": (lambda x: x.mean((0, 2)), [(90, 3, 200)], 2),
    "scan": (lambda x: x.abs().cumsum(1) * 2, [(9, 33)], 1),
    "linear_relu": (lambda x, w, b: functional.linear(x, w, b).relu(), [(2, 35, 24), (40, 24), (40,)], 1),
    "linear_residual": (lambda x, w, r: functional.gelu(x @ w) + r, [(2, 35, 24), (24, 40), (2, 35, 40)], 1),
    "gated_linear": (lambda x, v, w: functional.silu(x @ v) * (x @ w), [(17, 8), (8, 40), (8, 40)], 2),
    "product_read_twice": (lambda x, w: (y := x @ w) + y.t(), [(16, 8), (8, 16)], 2),
    "batched_product": (lambda q, k: q @ k.mT / 4, [(2, 3, 20, 16), (2, 3, 30, 16)], 1),
}


@on_each_device
@pytest.mark.parametrize("name", CASES)
def test_fuses(name: str, device: str) -> None:
    function, shapes, kernels = CASES[name]
    torch.manual_seed(0)
    runs_in_tandem(function, *(randn(*shape, device=device) for shape in shapes), kernels=kernels)


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["f16", "bf16"])
def test_activations_are_within_an_ulp_for_every_narrow_float(dtype: torch.dtype, device: str) -> None:
    def activations(x: Tensor) -> list[Tensor]:
        return [x.exp(), x.sigmoid(), functional.silu(x), functional.gelu(x, approximate="tanh"), functional.gelu(x)]

    x = torch.arange(-(2**15), 2**15, device=device).to(torch.int16).view(dtype)
    x = x[x.isfinite()]
    expected = [y.to(dtype) for y in activations(x.double())]
    atol = torch.finfo(torch.float16).smallest_normal * torch.finfo(torch.float16).eps
    torch.testing.assert_close(compiled(activations)(x), expected, rtol=torch.finfo(dtype).eps, atol=atol)


@on_each_device
@pytest.mark.parametrize("name", ["bias_gelu_residual", "softmax_with_mask", "rms_norm_by_hand", "batched_product"])
def test_narrow_floats_are_rounded_once(name: str, device: str) -> None:
    function, shapes, _ = CASES[name]
    args = [randn(*shape, device=device, dtype=torch.bfloat16) for shape in shapes]
    torch.testing.assert_close(
        compiled(function)(*args), function(*map(widened, args)).bfloat16(), rtol=2**-7, atol=1e-4
    )


@on_each_device
def test_a_slow_function_of_a_large_narrow_product_has_its_own_kernel(device: str) -> None:
    x = torch.randint(-2, 3, (600, 8)).to(device, torch.bfloat16)
    runs_in_tandem(lambda x: (x @ x.t()).erf(), x, kernels=2)
    runs_in_tandem(lambda x: (x @ x.t()).relu(), x, kernels=1)


@on_each_device
def test_integers_bools_and_casts(device: str) -> None:
    def mixed(i: Tensor, u: Tensor, x: Tensor) -> list[Tensor]:
        flags = (i > 0) + (u < 99)
        ints = [i // -3, i % 5, i / 2, i**3, u - 200, u + i, flags.sum(), flags.any(0), flags * flags, i.max(1).indices]
        return [
            *ints,
            x.half().float(),
            x.bfloat16() == 0.1,
            (x * 9).long(),
            torch.arange(2, 20, 3, device=i.device) * x,
        ]

    i = torch.randint(-99, 99, (4, 6), device=device, dtype=torch.int32)
    x = torch.tensor([0.1, -1.7, 2.5, 1e-3, 0.0, 3.3], device=device)
    assert not matches_eager(mixed, i, i.to(torch.uint8), x, rtol=0, atol=0).fallbacks


@on_each_device
def test_nan_and_infinity_in_reductions(device: str) -> None:
    x = torch.tensor(
        [[1, torch.nan, 3, torch.nan], [-torch.inf] * 4, [2, torch.inf, 2, -1], [5, 5, 0, 0]], device=device
    )
    matches_eager(lambda x: (x.max(1), x.argmin(1), x.softmax(1), x.logsumexp(1), x.relu(), x.sign()), x)


@on_each_device
def test_dynamic_sizes_trace_nothing_again(device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    def block(x: Tensor, w: Tensor) -> tuple[Tensor, ...]:
        y = functional.layer_norm(x @ w, (24,))
        return (
            y.softmax(1),
            y.mean((0, 1)),
            y[:, 1:] / x.shape[1] + torch.arange(x.shape[1] - 1, device=x.device)[:, None],
        )

    function, w = compiled(block, dynamic=True), randn(16, 24, device=device)
    torch._dynamo.mark_static(w)

    def check(batch: int, length: int) -> None:
        x = randn(batch, length, 16, device=device)
        torch.testing.assert_close(function(x, w), block(x, w))

    with tandem.torch.report() as report:
        check(3, 20)
        with monkeypatch.context() as patch:
            patch.setattr(_kernels, "_Body", None)
            check(7, 31)
            check(2, 5)
        check(5, 300)
    assert len(report.graphs) == 1
    assert not report.fallbacks


@on_each_device
def test_host_scalars_do_not_break_a_kernel(device: str) -> None:
    x = randn(5, 7, device=device)
    runs_in_tandem(lambda x, scale: (x * scale).softmax(1) + scale, x, torch.tensor(0.3), kernels=1)
    runs_in_tandem(lambda x, scale: x * scale, (x / 64).half(), torch.tensor(1e5), kernels=1)
    function = compiled(lambda x, eps: (x.square().mean(1) + eps).rsqrt(), dynamic=True)
    for eps in 0.5, 2.0:
        torch.testing.assert_close(function(x, eps), (x.square().mean(1) + eps).rsqrt())


@on_each_device
def test_views_are_passed_as_they_are(device: str) -> None:
    x, w = randn(40, 60, device=device)[3:, 1::2], randn(50, 31, device=device)[:, 1:].t()
    function = compiled(lambda x, w: (x @ w).tanh().sum(1))
    function(x, w)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function(x, w)
    assert [event.name for event in profile.events() if event.name.startswith("aten::")] == ["aten::empty_strided"] * 2


@on_each_device
def test_the_report_lists_what_stays_with_pytorch(device: str) -> None:
    report = matches_eager(lambda x: (x * 2).t().sort().values[1:].exp(), randn(5, 7, device=device))
    assert str(report) == (
        "inference graph:\n"
        "  tandem   fused_mul: aten.mul.Tensor\n"
        "  PyTorch  aten.sort.default: tandem has no rule for it\n"
        "  tandem   fused_exp: aten.exp.default"
    )


@on_each_device
@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x[:0] + 1, "it has an empty tensor"),
        (lambda x: x.to(torch.complex64).abs(), "it has the dtype torch.complex64"),
        (lambda x: (x > 0).nonzero() + 1, "it has a size that depends on data"),
        (lambda x: x.round(decimals=1), "it rounds to decimals"),
    ],
)
def test_falls_back(function: Callable[[Tensor], Tensor], reason: str, device: str) -> None:
    assert matches_eager(function, randn(5, 7, device=device)).fallbacks[-1].reason == reason


@on_each_device
def test_mutation_and_aliasing_are_eager(device: str) -> None:
    def update(x: Tensor) -> tuple[Tensor, ...]:
        x[1:].mul_(2)
        y = x + 1
        return x[0], y, y.t(), y.clone()

    x = randn(4, 5, device=device)
    ours, theirs = x.clone(), x.clone()
    actual, expected = compiled(update)(ours), update(theirs)
    for results in actual, expected:
        results[0].add_(1)
        results[1].zero_()
    torch.testing.assert_close((ours, actual), (theirs, expected))


@pytest.mark.parametrize(
    ("settings", "message"), [({"options": {"wraps": 4}}, "no option 'wraps'"), ({"mode": "max-autotune"}, "no mode")]
)
def test_refuses_unknown_settings(settings: dict[str, Any], message: str) -> None:
    torch.compiler.reset()
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend="tandem", **settings)(torch.ones(2))


def test_compiles_a_graphs_kernels_ahead(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("TANDEM_CACHE_DIR", str(tmp_path))
    try:
        td.ops.sum.compile(torch.ones(2), target="sm_90a")
    except td.NoDeviceError:
        pytest.skip("there is no NVRTC")
    before = set(tmp_path.rglob("*"))
    monkeypatch.setattr(_program, "_target_of", lambda device: "sm_90a")
    x = randn(2, 43, 64, device="cpu", dtype=torch.bfloat16)
    compiled(lambda x, w: (x.softmax(-1) @ w).relu())(x, x[0].t())
    assert sum(path.is_file() for path in set(tmp_path.rglob("*")) - before) == 2
