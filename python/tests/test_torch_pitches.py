"""A product's operands get padded rows: in place where only tandem's kernels see them, and else in a copy."""

import pytest
import torch
from torch.nn import functional
from torch_support import compiled, matches_eager, on_each_device

import tandem.torch

LENGTH, PITCH = 67, 68


def whole_numbers(*shape, device):
    """Their sums are exact in any order."""
    return torch.randint(-3, 4, shape).to(device, torch.float32)


def is_padded(report):
    return any(f"{PITCH}, 1)" in graph.source for graph in report.graphs)


def twice(use):
    return lambda x, w: ((y := x.relu()) @ w, use(y))


PADDED = {
    "operand": lambda x, w: x.relu() @ w,
    "transposed": lambda x, w: x.relu().t() @ x[:, :8],
    "batch": lambda x, w: x.view(2, 3, LENGTH).relu() @ w,
    "slices": twice(lambda y: y[1::2, 5:60:3] + y[:3, :19]),
    "gathered": twice(lambda y: y[torch.arange(4, device=y.device) % 3, torch.arange(4, device=y.device) * 22]),
    "joined": lambda x, w: torch.cat([x[:, 7:], x[:, :7] * 2], 1) @ w,
}
KEPT = {
    "input": lambda x, w: x @ w,
    "returned": twice(lambda y: y),
    "flattened": twice(lambda y: y.view(-1)[60:90] + 1),
    "diagonal": twice(lambda y: y.diagonal() + 1),
    "summed_whole": twice(lambda y: y.sum()),
    "updated": twice(lambda y: y.index_fill(0, torch.arange(2, device=y.device), 1).amax(1)),
    "for_pytorch": twice(lambda y: y.sort().values),
}


@on_each_device
@pytest.mark.parametrize("name", [*PADDED, *KEPT])
def test_rows_are_padded_where_no_one_can_tell(name, device):
    x, w = whole_numbers(6, LENGTH, device=device), whole_numbers(LENGTH, 8, device=device)
    report = matches_eager((PADDED | KEPT)[name], x, w, rtol=0, atol=0)
    assert is_padded(report) == (name in PADDED), report.graphs[0].source


@on_each_device
def test_the_gradient_of_logits_is_padded_for_any_batch(device):
    def loss(x, w, labels):
        return functional.cross_entropy(x @ w.t(), labels)

    function, w = compiled(loss, dynamic=True), torch.randn(LENGTH, 8, device=device, requires_grad=True)
    torch._dynamo.mark_static(w)
    with tandem.torch.report() as report:
        for rows in 5, 70:
            x, labels = (
                torch.randn(rows, 8, device=device, requires_grad=True),
                torch.arange(rows, device=device) % LENGTH,
            )
            got, wanted = (torch.autograd.grad(f(x, w, labels), (x, w)) for f in (function, loss))
            torch.testing.assert_close(got, wanted)
    assert len(report.graphs) == 2 and is_padded(report)


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_an_input_that_large_products_share_is_copied_once(dynamic, device):
    def gradients(grad, x, w):
        return grad @ w, grad.t() @ x, grad @ w[:, :8], grad.expand(2, -1, -1) @ w.expand(2, -1, -1)

    grad, x, w = (whole_numbers(*shape, device=device).half() for shape in ((9, LENGTH), (9, 512), (LENGTH, 512)))
    if dynamic:
        torch._dynamo.mark_dynamic(grad, 0), torch._dynamo.mark_dynamic(x, 0)
    with tandem.torch.report() as report:
        torch.testing.assert_close(compiled(gradients)(grad, x, w), gradients(grad, x, w), rtol=0, atol=0)
    source = report.graphs[0].source
    assert source.count("(72, 1), dtype") == 1 and source.count("a=_arg") == 1, source


@on_each_device
def test_a_copy_holds_an_input_as_it_was_before_its_update(device):
    def step(x, w):
        before = x @ w
        return before, x.add_(1) @ w

    x, w = whole_numbers(9, LENGTH, device=device).half(), whole_numbers(LENGTH, 512, device=device).half()
    ours = x.clone()
    torch.testing.assert_close((compiled(step)(ours, w), ours), (step(x, w), x), rtol=0, atol=0)
