"""A user's kernel as an op of PyTorch."""

from __future__ import annotations

from typing import Any

import pytest
import torch
from torch import Tensor
from torch_support import compiled, on_each_device, randn

import tandem as td
import tandem.torch


def swiglu_body(gate: td.Value, up: td.Value, beta: td.Value) -> td.Value:
    return gate * td.sigmoid(beta * gate) * up


def swiglu_gradients(grad: td.Value, gate: td.Value, up: td.Value, beta: td.Value) -> tuple[td.Value, td.Value]:
    s = td.sigmoid(beta * gate)
    return grad * up * s * (1 + beta * gate * (1 - s)), grad * gate * s


swiglu = tandem.torch.custom_op(
    "tandem_test::swiglu(Tensor gate, Tensor up, float beta=1.0) -> Tensor",
    td.pointwise(swiglu_body),
    backward=td.pointwise(swiglu_gradients, output_dtypes=[None, None]),
)
softmax: Any = tandem.torch.custom_op(
    "tandem_test::softmax(Tensor x, int axis) -> Tensor",
    td.ops.softmax,
    backward=lambda grad, x, axis: (y := softmax(x, axis)) * (grad - (grad * y).sum(axis, keepdim=True)),
    fake=lambda x, axis: x.new_empty(x.shape),
)


def leaves(*shapes: tuple[int, ...], device: str) -> list[Tensor]:
    return [randn(*shape, device=device, dtype=torch.float64).requires_grad_() for shape in shapes]


@on_each_device
def test_gradients_are_right(device: str) -> None:
    gate, up = leaves((3, 5), (5,), device=device)
    torch.testing.assert_close(swiglu(gate, up), torch.nn.functional.silu(gate) * up)
    assert torch.autograd.gradcheck(swiglu, (gate, up, 1.7))
    assert torch.autograd.gradcheck(swiglu, (gate, up))
    assert torch.autograd.gradcheck(softmax, (gate.t(), 0))


@on_each_device
def test_trains_under_compile(device: str) -> None:
    def ours(gate: Tensor, up: Tensor) -> Any:
        return softmax(swiglu(gate * 2, up, 0.5), 1).square().sum()

    def theirs(gate: Tensor, up: Tensor) -> Tensor:
        return (gate * 2 * gate.sigmoid() * up).softmax(1).square().sum()

    inputs = leaves((4, 9), (4, 9), device=device)
    actual, expected = (torch.autograd.grad(run(*inputs), inputs) for run in (compiled(ours), theirs))
    torch.testing.assert_close(actual, expected)


@on_each_device
def test_a_fake_keeps_sizes_dynamic(device: str) -> None:
    function = compiled(lambda x: softmax(x + 1, 1), dynamic=True)
    with tandem.torch.report() as report:
        for x in randn(4, 9, device=device), randn(6, 11, device=device):
            torch.testing.assert_close(function(x), x.softmax(1))
    assert len(report.graphs) == 1


@pytest.mark.parametrize(
    "signature",
    [
        "plain(Tensor x) -> Tensor",
        "tandem_test::text(Tensor x, str how) -> Tensor",
        "tandem_test::in_place(Tensor(a!) x) -> Tensor",
        "tandem_test::number(Tensor x) -> int",
    ],
)
def test_refuses_a_signature(signature: str) -> None:
    with pytest.raises(ValueError, match=r"namespace|must take"):
        tandem.torch.custom_op(signature, td.ops.softmax)


def test_a_kernel_keeps_the_mode_that_it_names() -> None:
    racy = td.pallas_call(
        lambda x, out: td.store(out, x[...]),
        torch.zeros(4),
        grid=2,
        dimension_semantics=["parallel"],
        interpret="checked",
    )
    with pytest.raises(td.FindingError, match="race"):
        tandem.torch.custom_op("tandem_test::racy(Tensor x) -> Tensor", racy)(torch.zeros(4))
