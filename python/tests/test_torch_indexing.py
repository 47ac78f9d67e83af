"""cat, padding, gathers, scatters and cross entropy: what they fuse with, their gradients, and bad indices."""

import subprocess
import sys

import pytest
import torch
from torch.nn import functional
from torch_support import compiled, matches_eager, needs_cuda, on_each_device, randn, runs_in_tandem

import tandem.torch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def rotated(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def with_gradients(function, *args):
    args = [x.detach().requires_grad_(x.is_floating_point()) for x in args]
    y = function(*args)
    weights = (torch.arange(y.numel()) % 5 - 2).view(y.shape).to(y)
    return y, *torch.autograd.grad(y, [x for x in args if x.requires_grad], weights)


def trains_in_tandem(function, *args, invariant=False, dynamic=False, **tolerances):
    with tandem.torch.report() as report:
        actual = with_gradients(compiled(function, invariant=invariant, dynamic=dynamic), *args)
    torch.testing.assert_close(actual, with_gradients(function, *args), **tolerances)
    assert not report.fallbacks, report
    return report


# Of x[6, 7, 8] and i[3, 4], whose indices run from 0 to 5. Each is one launch.
FUSED = {
    "cat": lambda x, i: torch.cat([x[:, :2].exp(), i[0, 0].expand(6, 1, 8), x[:, 3:]], 1).sum(1),
    "cat_of_many": lambda x, i: torch.cat([x[n:] * n for n in range(6)]),
    "stack": lambda x, i: torch.stack([x, -x], -1).flatten(2) + 1,
    "a_piece_of_a_cat": lambda x, i: torch.cat([x, x * 2])[:1].sin(),
    "pad_and_crop": lambda x, i: functional.pad(x + 1, (2, -3, 0, 1), value=0.5).softmax(-1),
    "embedding": lambda x, i: functional.layer_norm(functional.embedding(i, x[:, 0]), (8,)),
    "neighbouring_indices": lambda x, i: x[:, i, i[0] - 8].relu(),
    "parted_indices": lambda x, i: x[i[:, :1], :, i.int()] * 2,
    "index_of_an_index": lambda x, i: x.index_select(1, i[1])[i[0]],
    "gather": lambda x, i: (x[:, 0] * 3).gather(0, i).sum(0),
    "one_in_each_row": lambda x, i: x[0, :4].scatter(1, i[:1].t(), 9.0) + 1,
    "put_under_a_mask": lambda x, i: x.index_put((x[:, :, 0] > 0,), x[0, 0, 0]),
}


@on_each_device
@pytest.mark.parametrize("name", FUSED)
def test_fuses(name, device):
    runs_in_tandem(FUSED[name], randn(6, 7, 8, device=device), torch.randint(6, (3, 4), device=device), kernels=1)


GRADIENTS = {
    "slices": lambda x, i: x[1:-1, ::3, -5:] * x[2, 4, 3:] + x[:, 0, 0].sum(),
    "cat_and_pad": lambda x, i: functional.pad(torch.cat([x, x.sin()], 1), (1, 2)),
    "embedding": lambda x, i: functional.embedding(i, x.flatten(1), padding_idx=2),
    "index": lambda x, i: x[i, :, i - 3],
    "gather": lambda x, i: x.gather(1, i[..., None].expand(3, 4, 8)),
    "index_add": lambda x, i: x.index_add(1, i[0], x[:, 3:].exp(), alpha=2),
    "index_copy": lambda x, i: x.index_copy(2, torch.arange(7, 1, -2, device=x.device), x[..., :3] * 2),
}


@on_each_device
@pytest.mark.parametrize("invariant", [False, True], ids=["default", "invariant"])
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients(name, invariant, device):
    x, i = randn(6, 7, 8, device=device), torch.randint(6, (3, 4), device=device)
    trains_in_tandem(GRADIENTS[name], x, i, invariant=invariant)


@pytest.mark.large
@on_each_device
def test_sizes_may_change(device):
    def joined(x, y, i):
        both = functional.pad(torch.cat([x, y], 1), (1, 0))[:, -y.shape[1] :]
        return functional.embedding(i, both).sum(1) + x[i[:, 0], 1:].mean()

    function = compiled(joined, dynamic=True, invariant=True)
    with tandem.torch.report() as report:
        for rows, columns, count in (5, 4, 7), (9, 70, 3):
            args = randn(rows, 6, device=device), randn(rows, columns, device=device)
            args += (torch.randint(rows, (count, 2), device=device),)
            torch.testing.assert_close(with_gradients(function, *args), with_gradients(joined, *args))
    assert len(report.graphs) == 2
    assert not report.fallbacks


@on_each_device
def test_rotary_embedding_is_one_launch_each_way(device):
    q, k = (randn(2, 9, heads, 16, device=device).transpose(1, 2).requires_grad_() for heads in (4, 2))
    cos, sin = randn(2, 9, 16, device=device)

    def both(q, k):
        return rotated(q, cos, sin), rotated(k, cos, sin)

    with tandem.torch.report() as report:
        actual, expected = ((y := f(q, k), torch.autograd.grad(y, (q, k), y)) for f in (compiled(both), both))
    torch.testing.assert_close(actual, expected)
    assert [len(graph.steps) for graph in report.graphs] == [1, 1]


@on_each_device
def test_the_gradient_of_an_embedding_is_summed_in_order_and_rounded_once(device):
    ids = torch.cat([torch.zeros(600, dtype=torch.int64), torch.randint(40, (100,))]).to(device)
    table = randn(40, 8, device=device, dtype=torch.bfloat16).requires_grad_()
    with tandem.torch.report() as report:
        compiled(functional.embedding, invariant=True)(ids, table).sum().backward()
    assert torch.equal(table.grad, ids.bincount(minlength=40).bfloat16()[:, None].expand(40, 8))
    assert [step.kernel for step in report.graphs[1].steps][-2:] == ["rank_rows", "sum_runs"]


@on_each_device
@pytest.mark.parametrize(
    "keywords", [{}, {"reduction": "none"}, {"reduction": "sum", "weight": torch.rand(50)}, {"label_smoothing": 0.1}]
)
def test_cross_entropy_keeps_no_log_probabilities(keywords, device):
    keywords = {name: x.to(device) if isinstance(x, torch.Tensor) else x for name, x in keywords.items()}
    logits, targets = randn(12, 50, device=device), torch.randint(50, (12,), device=device)
    targets[::5] = -100
    forward, backward = trains_in_tandem(lambda *x: functional.cross_entropy(*x, **keywords), logits, targets).graphs
    assert "empty((12, 50)" not in forward.source
    assert backward.source.count("empty((12, 50)") == 1


@on_each_device
@pytest.mark.parametrize("invariant", [False, True], ids=["default", "invariant"])
def test_the_gradient_of_a_narrow_cross_entropy_sums_no_row(invariant, device):
    args = randn(12, 50, device=device, dtype=torch.bfloat16), torch.randint(50, (12,), device=device)
    report = trains_in_tandem(functional.cross_entropy, *args, invariant=invariant, atol=1e-3, rtol=2e-2)
    assert not any("sum" in step.kernel for step in report.graphs[1].steps)


@on_each_device
def test_deterministic_mode_keeps_the_last_of_repeated_indices(device):
    x, i, values = (
        torch.zeros(3, device=device),
        torch.ones(9000, dtype=torch.int64, device=device),
        randn(9000, device=device),
    )
    torch.use_deterministic_algorithms(True)
    try:
        matches_eager(lambda x, i, values: x.index_put((i,), values), x, i, values)
    finally:
        torch.use_deterministic_algorithms(False)


@on_each_device
def test_cross_entropy_with_nothing_to_count(device):
    logits, targets = randn(3, 5, device=device), torch.full((3,), -100, device=device)
    logits[0, 0] = -torch.inf
    trains_in_tandem(functional.cross_entropy, logits, targets, equal_nan=True)


@on_each_device
def test_an_empty_piece_of_a_cat_is_left_out(device):
    x = randn(2, 3, 4, device=device)
    runs_in_tandem(lambda x: torch.cat([torch.tensor([], device=x.device), x + 1], -2), x, kernels=1)
    matches_eager(lambda x: torch.cat([x[:0].double(), x]), x)


# Of x[4, 4], and the index that is bad for each.
OUT_OF_RANGE = {
    "embedding": (lambda x, i: functional.embedding(i, x), -1),
    "index": (lambda x, i: x[i] + 1, -5),
    "an index that a slice drops": (lambda x, i: x[:, i][:, :1] + 1, 4),
    "index_select": (lambda x, i: x.index_select(0, i), -1),
    "gather": (lambda x, i: x.gather(1, i[None]), 4),
    "index_copy": (lambda x, i: x.index_copy_(0, i, x * 2), 4),
    "index_put": (lambda x, i: x.index_put((i,), x, accumulate=True), 2**40),
    "scatter": (lambda x, i: x.scatter(1, i[:, None], 0.0), -1),
    "cross_entropy": (functional.cross_entropy, -1),
    "arange": (lambda x, i: x[torch.arange(4, device=x.device) + i[-1]], 1),
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_an_index_out_of_range_raises_what_eager_does(name):
    function, bad = OUT_OF_RANGE[name]
    x, ours = torch.randn(4, 4), compiled(function)
    with pytest.raises((IndexError, RuntimeError)) as eager:
        function(x, torch.tensor([3, 2, 1, bad]))
    with pytest.raises(eager.type, match="an index is out of range in"):
        ours(x, torch.tensor([3, 2, 1, bad]))
    torch.testing.assert_close(*(f(x.clone(), torch.tensor([3, 2, 1, 0])) for f in (ours, function)))


MISFITS = {
    "a source longer than its slice": lambda x, i: x.copy_(x.slice_scatter(x * 2, 0, 2)),
    "a select past the end": lambda x, i: x.copy_(x.select_scatter(x[0] * 2, 0, 4)),
    "indices that do not broadcast": lambda x, i: x.index_put((i, i[:2]), x[0, 0]),
    "a mask of another shape": lambda x, i: x.index_put((x[:2] > 0,), x[0, 0]),
    "values of another dtype": lambda x, i: x.index_put((i,), x.double()),
}


@pytest.mark.parametrize("name", MISFITS)
def test_what_tracing_does_not_check_still_raises(name):
    for function in MISFITS[name], compiled(MISFITS[name]):
        with pytest.raises((IndexError, RuntimeError)):
            function(torch.randn(4, 4), torch.arange(4))


REPLAYED = """
import torch, tandem.torch
x, i = torch.randn(4, 4, device="cuda"), torch.tensor([3, 0], device="cuda")
function = torch.compile(lambda x, i: x[i] + 1, backend="tandem")
function(x, i)
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    y = function(x, i)
graph.replay()
print(torch.equal(y, x[i] + 1), flush=True)
i += 1
graph.replay()
torch.cuda.synchronize()
"""


@needs_cuda
def test_a_cuda_graph_checks_its_indices():
    """In a process of its own, since a failure ends CUDA there."""
    child = subprocess.run([sys.executable, "-c", REPLAYED], capture_output=True, text=True, timeout=120, check=False)
    assert child.stdout.startswith("True")
    assert child.returncode != 0
    assert "an index is out of range in index" in child.stdout + child.stderr


@on_each_device
@pytest.mark.parametrize("view", [lambda x: x.unfold(0, 2, 1), lambda x: x.expand(3, -1)], ids=["unfold", "expand"])
@torch._functorch.config.patch(guess_tangent_strides_as_outputs=True)  # the default since PyTorch 2.12
def test_the_gradient_of_a_result_whose_elements_overlap(view, device):
    def function(x):
        return view(x.abs())

    x = torch.arange(1.0, 6, device=device)
    torch.testing.assert_close(with_gradients(compiled(function), x), with_gradients(function, x))
