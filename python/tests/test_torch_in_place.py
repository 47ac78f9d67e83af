"""Graphs that change their inputs."""

import random
import re

import pytest
import torch
from torch.fx import symbolic_trace as trace
from torch_support import CPU_MODE, compiled, on_each_device, randn

import tandem.torch

pytestmark = on_each_device


def updates_as_eager(function, make_args, dynamic=False):
    """Compares the inputs afterwards too, with whatever lies between their elements."""
    ours, outcomes = compiled(function, dynamic=dynamic), []
    with tandem.torch.report() as report:
        for each in ours, function:
            torch.manual_seed(0)
            args = make_args()
            results = [each(*args) for _ in range(2)]
            outcomes.append((results, [x if x._base is None else x._base for x in args]))
    torch.testing.assert_close(*outcomes)
    return report


def assign(x, subscript, value):
    x[subscript] = value


# Of a cache [2, 3, 9, 4], new rows [2, 3, 2, 4], and the count of rows in use.
CACHE_UPDATES = {
    "index_copy": lambda cache, new, used: cache.index_copy_(2, used + torch.arange(2, device=used.device), new.sin()),
    "index_put": lambda cache, new, used: assign(cache, (slice(None), slice(None), used[None]), new[:, :, :1]),
    "slice": lambda cache, new, used: assign(cache, (slice(None), slice(None), slice(3, 5)), new * 2),
    "slice_of_a_slice": lambda cache, new, used: assign(cache, (1, slice(1, None), slice(-2, None)), new[0, 1:]),
    "index_of_a_slice": lambda cache, new, used: cache[:1].index_copy_(2, used[None], new[:1, :, 1:]),
    "a_slice_from_itself": lambda cache, new, used: cache[:, :, 7:].mul_(new),
    "through_a_view": lambda cache, new, used: cache.view(6, 9, 4).index_add_(1, used[None], new.view(6, 2, 4)[:, 1:]),
}


@pytest.mark.parametrize("name", CACHE_UPDATES)
def test_a_cache_is_never_copied(name, device):
    def step(cache, new, used):
        CACHE_UPDATES[name](cache, new, used)
        used += 2
        return cache.sum(2)

    def make_args():
        return randn(2, 3, 9, 4, device=device), randn(2, 3, 2, 4, device=device), torch.tensor(3, device=device)

    report = updates_as_eager(step, make_args)
    assert not report.fallbacks
    assert report.graphs[0].source.count("empty(") == 1, report.graphs[0].source


def test_an_optimiser_step_is_one_launch(device):
    def step(weight, mean, square, gradient):
        mean.lerp_(gradient, 0.1)
        square.mul_(0.99).addcmul_(gradient, gradient, value=0.01)
        weight.sub_(mean / (square.abs().sqrt() + 1e-3))

    (graph,) = updates_as_eager(step, lambda: [randn(30, 70, device=device) for _ in range(4)]).graphs
    assert len(graph.steps) == 1
    assert "empty(" not in graph.source


def swap(x, y, i):
    old = x.clone()
    x.copy_(y)
    y.copy_(old.t())


# Each needs an old element after a new one is known. x and y are [5, 5].
HAZARDS = {
    "swap": swap,
    "transpose": lambda x, y, i: x.copy_(x.t() * 2),
    "shift": lambda x, y, i: assign(x, slice(1, None), x[:-1] + 1),
    "old_value_returned": lambda x, y, i: (x * 2, x.add_(1) * 3),
    "old_value_in_a_product": lambda x, y, i: (x @ y) + x.index_fill_(0, i, 0).sum(),
    "old_value_for_pytorch": lambda x, y, i: (x.clone(), x.index_copy_(0, i, y[:2]))[0].sort().values,
    "rows_from_rows": lambda x, y, i: assign(x, i, x[i + 1] * 2),
    "product_of_itself": lambda x, y, i: x.copy_((x @ y).tanh()),
    "less_its_column_sums": lambda x, y, i: x.sub_(x.sum(0)).div_(x.abs().amax(1, keepdim=True)),
    "new_value_kept": lambda x, y, i: x.index_copy_(0, i, x[:2] + 1).clone(),
    "a_copy_is_updated": lambda x, y, i: (x.index_copy(0, i, y[:2]), y.mul_(2).sum()),
    "start_of_an_updated_copy": lambda x, y, i: assign(x, slice(3), x.index_copy(0, i, y[:2])[:3]),
    "start_of_a_copy_with_a_slice": lambda x, y, i: assign(x, slice(2), x.slice_scatter(y[:2], 0, 3)[:2]),
    "another_dtype": lambda x, y, i: (x.view(torch.int32).bitwise_and(7), x.neg_().sum()),
    "by_pytorch": lambda x, y, i: (x.sum(), x.copy_(x.sort().values), y.add_(x)),
}


@pytest.mark.parametrize("layout", ["dense", pytest.param("with gaps", marks=pytest.mark.large)])
@pytest.mark.parametrize("name", HAZARDS)
def test_old_values_are_read_first(name, layout, device):
    def make_args():
        x = randn(5, 5, device=device) if layout == "dense" else randn(6, 10, device=device)[1:, ::2].t()
        return x, randn(5, 5, device=device), torch.tensor([3, 2], device=device)

    updates_as_eager(HAZARDS[name], make_args)


@pytest.mark.parametrize("trains", [False, True], ids=["inference", "training"])
@pytest.mark.parametrize(
    ("second", "overlaps"), [(slice(0, 8, 2), True), (slice(2, 10, 2), True), (slice(1, 9, 2), False)], ids=str
)
def test_inputs_that_first_share_memory_in_a_later_call(second, overlaps, trains, device, caplog):
    def step(a, b):
        a.mul_(3)
        return b * 2

    def outcome(function, shares):
        leaf = torch.arange(10.0, device=device, requires_grad=trains)
        x = leaf.clone()
        y = function(x[0:8:2], (x if shares else leaf.clone())[second])
        return x, y, trains and torch.autograd.grad(y.sum() + x.sum(), leaf)

    function = compiled(step)
    for shares in False, True, False:
        torch.testing.assert_close(outcome(function, shares), outcome(step, shares))
    assert caplog.text.count("PyTorch runs this call") == overlaps


def test_a_slice_that_moves(device):
    def write(cache, new, start):
        cache[:, start : start + new.shape[1]] = new
        return cache.sum(1)

    function, (ours, theirs) = compiled(write, dynamic=True), torch.zeros(2, 3, 20, device=device)
    for start, length in (2, 4), (9, 5), (-8, 3):
        new = randn(3, length, device=device)
        torch.testing.assert_close(function(ours, new, start), write(theirs, new, start))
        assert torch.equal(ours, theirs)


def test_a_backward_that_needs_the_old_value_raises(device):
    x, weight = randn(5, device=device), randn(5, device=device).requires_grad_()
    y = x * weight
    compiled(lambda x: x.add_(1))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_buffer_that_changes_after_it_is_used_in_training(device):
    def step(weight, scale):
        y = (weight * (scale * 2)).sin()
        scale.add_(1)
        return y.sum()

    gradients = []
    for function in compiled(step), step:
        weight, scale = torch.ones(2, 5, device=device).unbind()
        weight, scale = weight.clone().requires_grad_(), scale.clone()
        gradients.append((torch.autograd.grad(function(weight, scale), weight), scale))
    torch.testing.assert_close(*gradients)


# Each is a statement on values of [4, 4], or gives another. i holds distinct indices, and j does not.
STEPS = """
    {x}.add_({y} * 2); {x}.copy_({y}.t().clone()); {x}.sub_({y}.sum(0)); {x}.neg_(); {x}.clamp_(-9, 9); {x}[1:3].zero_()
    {x}[{n}].copy_({y}[:, {n}] + 1); {x}[::2, 1:].mul_({y}[1:3, :3] % 3); {x}.diagonal().add_({y}.amax(1))
    {x}.index_copy_({axis}, i, {y}.index_select({axis}, j)); {x}.index_add_({axis}, j, {y}.index_select({axis}, i))
    {x}.index_fill_({axis}, j, {n}); {x}.index_put_((i, j), {y}[j, i]); {x}[1:].index_put_((j % 3,), {y}[0] + 0, True)
    {x}.scatter_({axis}, i[:, None], {y} * 1); {x}.t()[{n}].index_fill_(0, i, 7); i.copy_((i + 1) % 4); j.copy_(i // 2)
    {x}[:3].copy_({y}[:3].clone()); {x}[:, :2].copy_({x}.index_fill({axis}, j, 5)[:, :2]); {x}[{n}].copy_({y}[{n}] + 0)
    v = {x} + {y}; v = {x}.clone(); v = {x}.t(); v = {x} % 5 @ ({y} % 3); v = {x}.sort(0)[0]; v = {x}.cumsum({axis})
    v = torch.cat([{x}[2:], {y}[j[:2]]]); v = {x}.index_copy(0, i, {y}[:3]); v = {x}.slice_scatter({y}[:1], 0, 3)
"""


def check_random_updates(seed, device):
    """The numbers are whole, so all is exact."""
    rng, lines, count = random.Random(seed), ["def program(v0, v1, v2, i, j):"], 3
    for _ in range(rng.randint(2, 7)):
        x, y = (f"v{rng.randrange(count)}" for _ in "xy")
        step = rng.choice(re.split(r"[;\n] +", STEPS.strip())).format(
            x=x, y=y, n=rng.randrange(4), axis=rng.randrange(2)
        )
        lines.append(step.replace("v =", f"v{count} ="))
        count += step.startswith("v =")
    lines.append(f"return [{', '.join(f'v{n}' for n in range(count) if rng.random() < 0.4)}]")
    exec(source := "\n    ".join(lines), names := {"torch": torch})
    places = [rng.choice(["[:16].view(4, 4)", "[3:19].view(4, 4).t()", ".view(4, 8)[:, ::2]"]) for _ in range(3)]

    def outcome(function):
        torch.manual_seed(seed)
        memory = [torch.randint(-9, 9, (32,)).to(device, torch.float64) for _ in places]
        args = [eval(f"x{place}", {"x": x}) for x, place in zip(memory, places, strict=True)]
        args += [torch.tensor(x, device=device) for x in ([2, 0, 3], [1, 3, 1])]
        return function(*args), memory, args

    actual = outcome(lambda *args: tandem.torch.backend(trace(names["program"]), args, options={"on": CPU_MODE})(*args))
    torch.testing.assert_close(actual, outcome(names["program"]), rtol=0, atol=0, msg=lambda text: f"{text}\n{source}")


@pytest.mark.parametrize("seed", range(10))
def test_random_updates(seed, device):
    check_random_updates(seed, device)


@pytest.mark.large
def test_many_random_updates(device):
    for seed in range(2000):
        check_random_updates(seed, device)
