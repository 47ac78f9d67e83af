"""Random programs and their gradients, in every dtype and layout, against eager PyTorch.

Fusing changes roundings, so an element that differs from eager's is judged by a run in float64. It may be off by a
few times what eager is, or what that run is when each step's result and gradient are disturbed by one rounding.
"""

from __future__ import annotations

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pytest
import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.nn import functional
from torch_support import CPU_MODE, compiled, on_each_device, widened

import tandem.torch

# A step is drawn before it is known to make sense.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STEPS, DISTURBED_RUNS, LEEWAY = 9, 24, 4
FLOATS = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
INTEGERS = {"u8": torch.uint8, "i8": torch.int8, "i16": torch.int16, "i32": torch.int32, "i64": torch.int64}
SHAPES = [(4, 4, 4), (6, 6), (2, 6, 4), (5, 3, 7), (2, 4, 3, 3), (2, 3, 2, 3), (3, 1, 4, 4), (260, 16)]

# x and y are earlier values, and `other` is y with the shape of x.
TEMPLATES = """
    {x} + {y}; {x} - {other}; torch.add({x}, {y}, alpha=3); {x} + {number}; {number} - {x}
    {x} * {y}; {x} * {other}; {x} * {number}; {x} / ({y}.abs() + 1); {x} / {number}; {x} ** 2; -{x}; {x} % {number}
    torch.maximum({x}, {y}); torch.where({x} > {y}, {x}, {number}); {x}.masked_fill({y} <= {number}, 2); {x} == {y}
    {x}.clamp(-1, 2); {x}.clamp(min={y}); {x}.relu(); {x}.abs(); {x}.sign(); {x}.div(3, rounding_mode="floor")
    {x}.sin(); {x}.sigmoid(); gelu({x}); F.silu({x}); F.softplus({x}); F.leaky_relu({x}, 0.1); {x}.tanh(); {x}.exp()
    {x}.to({float}); {x}.to({float}); {x}.clamp(0, 99).to({integer}); {x}.type_as({y}); {x} & {y}
    ({x} + 0) >> 1; ~{x}
    {x}.permute({order}); {x}.reshape({shape}); {x}.contiguous(); {x}.contiguous(memory_format=torch.channels_last)
    {x}.transpose(0, {axis})[1:]; {x}[..., ::2]; {x}.select({axis}, -1); {x}.diagonal(); {x}.chunk(2, {axis})[1]
    {x}.expand({twice}); {x}.unfold({axis}, 2, 1); {x}.flatten(1); {x}.clone().mul_({y}); {x}.mT
    {x}.sum({axes}, {keep}); {x}.mean({axes}, {keep}); {x}.amax({axes}, {keep}); {x} - {x}.amin({axes}, True)
    {x}.max({axis}, {keep})[0]; {x}.argmin({axis}, {keep}); {x}.any({axis}); {x}.var({axes}, keepdim={keep}); {x}.max()
    {x}.softmax({axis}); {x}.log_softmax({axis}); {x}.logsumexp({axes}); {x}.cumsum({axis}); {x}.prod({axis})
    {x}.norm(2, {axes}, {keep}); {x}.tril(); {x} + torch.arange({x}.shape[-1], device=on); {x}.std({axis})
    F.layer_norm({x}, {last}); F.group_norm({x}, 1); F.batch_norm({x}, None, None, training=True)
    {x} @ {y}.mT; {x}.mT @ {other}; torch.baddbmm({y}[..., :1], {x}, {other}.mT, beta={number}, alpha=0.25)
    {x}.roll(1, {axis}); {x}.asinh(); {x}.flip({axis}); torch.cat([{x}, {y}], {axis}); F.pad({x}, (1, 0))
    F.avg_pool2d({x}, 2, 1); {x}.sort(dim={axis}, stable=True)[0]
    torch.cat([-{x}.chunk(2, {axis})[1], {x}.chunk(2, {axis})[0]], {axis}); torch.stack([{x}, {other}, {x}], {axis})
    F.pad({x}, (2, -1, 0, 1), value={number}); F.pad({x}, (1, 2), "reflect"); F.pad({x}, (2, 0, 1, 1), "replicate")
    {x}[{picks}]; {x}[:, -1 - {picks} % {x}.shape[1]]; {x}[{picks}, ..., {picks} % {x}.shape[-1]]
    {x}.index_select({axis}, {some}); {x}.gather({axis}, {places}); F.embedding({picks}.expand(2, -1), {x}, 1)
    {x}.index_copy({axis}, {distinct}, {other}.narrow({axis}, 0, 2)); {x}.index_fill({axis}, {some}, {number})
    {x}.index_add({axis}, {some}, {other}.index_select({axis}, {some}), alpha=2)
    {x}.index_put(({picks},), {other}[0], accumulate=True); {x}.index_put(({x} > {y},), {x}.new_ones(()))
    {x}.scatter_add({axis}, {places}, {other})
    {x}.scatter({axis}, {places}.narrow({axis}, 0, 1), {other}.narrow({axis}, 0, 1))
    {x}.slice_scatter({other}.type_as({x}).narrow({axis}, 0, 2), {axis}, -3, None, 2)
    assigned({x}, (0, ..., slice(1, 3)), {number})
    assigned({x}, (slice(1, None), {distinct} % 2), {other}[1:, :2])
    {x}.select_scatter({other}[0].type_as({x}), 0, -1)
    F.cross_entropy({x}, {classes}, ignore_index=1); F.nll_loss({x}, {classes}, {y}.detach(), reduction="none")
"""
# The gradients of these are differences of what they saved, such as 1 - y * y, so that is disturbed too.
CANCELLING = r"tanh|sigmoid|silu|gelu|softmax|logsumexp|_norm|var|std|entropy"
SUMMING = r"@|baddbmm|sum|mean|norm|var|std|softmax|entropy|_add|accumulate|embedding"
# Some of these add to one element several times, in their gradients if not before.
INDICES = {
    "picks": "(torch.arange(5, device=on) * 3 // 2 % {x}.shape[0])",
    "some": "(torch.arange(4, device=on) ** 2 % {x}.shape[{axis}])",
    "distinct": "({x}.shape[{axis}] - 1 - torch.arange(2, device=on))",
    "places": "(torch.arange({x}.numel(), device=on).view({x}.shape) ** 2 // 3 % {x}.shape[{axis}])",
    "classes": "(torch.arange({x}[:, 0].numel(), device=on).view({x}[:, 0].shape) * 2 % {x}.shape[1])",
}


def random_shape(rng: random.Random, elements: int) -> list[int]:
    shape: list[int] = []
    for _ in range(rng.randrange(4)):
        shape.append(rng.choice([n for n in range(1, 13) if elements % n == 0]))
        elements //= shape[-1]
    return [*shape, -1]


def random_input(rng: random.Random, shape: tuple[int, ...], dtype: torch.dtype, device: str) -> Tensor:
    order = list(range(len(shape)))
    order = rng.choice([order, [0, *order[2:], 1][: len(shape)], rng.sample(order, len(order))])
    step = rng.choice([1, 1, 1, 2])
    x = torch.empty_permuted((*shape[:-1], shape[-1] * step), order, dtype=dtype, device=device)[..., step - 1 :: step]
    if not dtype.is_floating_point:
        return x.copy_(torch.randint(-100, 100, shape))
    has_ties = rng.random() < 0.2
    return x.copy_((torch.randn(shape) * 2).round() * 0.55 if has_ties else torch.randn(shape))


def random_inputs(seed: int, shape: tuple[int, ...], dtypes: list[torch.dtype], device: str) -> list[Tensor]:
    rng = random.Random(f"layouts {seed}")
    return [random_input(rng, *each, device) for each in zip((shape, shape, shape[-1:]), dtypes, strict=True)]


def random_step(rng: random.Random, values: list[Tensor]) -> str:
    """It may not fit its operands."""
    i, j = (max(rng.randrange(len(values)) for _ in range(2)) for _ in range(2))
    rank = values[i].dim()
    order, axis = rng.sample(range(rank), rank), rng.randrange(max(rank, 1))
    return rng.choice(re.split(r"[;\n] +", TEMPLATES.strip())).format(
        **{name: text.format(x=f"v{i}", axis=axis) for name, text in INDICES.items()},
        x=f"v{i}",
        y=f"v{j}",
        other=f"v{j}.reshape(v{i}.shape)",
        number=rng.choice([2, -3, 0.3, -1.1, 0.5]),
        float=rng.choice(list(FLOATS)),
        integer=rng.choice(list(INTEGERS)),
        order=order,
        shape=random_shape(rng, values[i].numel()),
        axis=axis,
        axes=order[: rng.randint(1, 2)],
        keep=rng.random() < 0.7,
        twice=[2] + [-1] * rank,
        last=list(values[i].shape[-1:]),
    )


def assigned(x: Tensor, subscript: Any, value: Any) -> Tensor:
    (x := x.clone()).__setitem__(subscript, value)
    return x


def exact_gelu(x: Tensor) -> Tensor:
    """PyTorch's 1 + erf cancels to 0 below -8, even in float64."""
    return x * 0.5 * torch.erfc(x * -(0.5**0.5))


@dataclass
class Program:
    inputs: list[Tensor]
    steps: list[str]
    values: list[Tensor]  # of the inputs and steps, in eager mode
    picked: list[int]
    trains: bool

    def source(self, wrap: Callable[[str, int], str] = lambda step, n: step) -> str:
        count = len(self.inputs)
        lines = [f"v{n} = {wrap(step, n)}" for n, step in enumerate(self.steps, count)]
        lines.append(f"return [{', '.join(f'v{n}' for n in self.picked)}]")
        return "\n    ".join([f"def program({', '.join(f'v{n}' for n in range(count))}):", *lines])

    def names(self) -> dict[str, Any]:
        return {
            "torch": torch,
            "F": functional,
            "gelu": functional.gelu,
            "assigned": assigned,
            "on": str(self.inputs[0].device),
            **FLOATS,
            **INTEGERS,
        }

    def function(self, *wrap: Callable[[str, int], str], **names: Any) -> Any:
        exec(self.source(*wrap), names := self.names() | names)
        return names["program"]

    def leaves(self, inputs: list[Tensor]) -> list[Tensor]:
        return [x.detach().requires_grad_(self.trains and x.is_floating_point()) for x in inputs]

    def run(self, function: Callable[..., list[Tensor]], inputs: list[Tensor]) -> list[Tensor]:
        """The results, then the inputs' gradients."""
        inputs = self.leaves(inputs)
        results = function(*inputs)
        if not (roots := [y for y in results if y.requires_grad]):
            return list(results)
        # Every dtype holds these exactly.
        weights = [(torch.arange(y.numel()) * 5 % 13 / 8 - 0.625).view(y.shape).to(y) for y in roots]
        leaves = [x for x in inputs if x.requires_grad]
        return [*results, *torch.autograd.grad(roots, leaves, weights, materialize_grads=True)]

    def in_float64(self, is_disturbed: bool) -> list[Tensor]:
        def disturb(x: Tensor, n: int, terms: int = 1) -> Tensor:
            """By one rounding to the dtype that value n has in eager mode, or as a running sum of `terms` strays."""
            if not (is_disturbed and x.is_floating_point() and self.values[n].is_floating_point()):
                return x
            dtype = self.values[n].dtype
            error = max(torch.finfo(dtype).eps, terms**0.5 * torch.finfo(torch.promote_types(dtype, torch.float32)).eps)
            unit = (x.detach().abs() + torch.finfo(dtype).tiny * (x != 0)) * error
            return x + unit * (2 * torch.rand_like(x) - 1)

        def operand(x: Tensor, n: int, terms: int = 1) -> Tensor:
            """All readers see one value, and each rounds its own part of the gradient."""
            if x.requires_grad:
                (x := x.clone()).register_hook(lambda gradient: disturb(gradient, n, terms))
            return x

        def result(step: Callable[[], Tensor], n: int, terms: int) -> Tensor:
            text = self.steps[n - len(self.inputs)]

            def through_log(x: Tensor) -> Tensor:
                """A log-probability near 0 is the log of a sum near 1, and is off by that sum's rounding.

                test_torch_accuracy.py shows that eager's is too, and by no less."""
                if not (is_disturbed and re.search("log_softmax|entropy", text) and x.is_floating_point()):
                    return x
                eps = torch.finfo(torch.promote_types(self.values[n].dtype, torch.float32)).eps
                return x + eps * (2 * torch.rand_like(x) - 1) * (x != 0)

            def save(x: Tensor) -> Tensor:
                return through_log(disturb(x.detach(), n)) if re.search(CANCELLING, text) else x.detach()

            with saved_tensors_hooks(save, lambda x: x):
                x = step()
            return operand(through_log(disturb(widened(x), n, terms)), n)

        def wrap(step: str, n: int) -> str:
            sides = [side for k in re.findall(r"\bv(\d+)", step) for side in self.values[int(k)].shape]
            terms = max(sides, default=1) if re.search(SUMMING, step) else 1
            step = re.sub(r"\bv(\d+)", rf"operand(v\1, \1, {terms})", step)
            return f"result(lambda: {step}, {n}, {terms})"

        function = self.function(
            wrap, operand=operand, result=result, gelu=exact_gelu, **dict.fromkeys(FLOATS, torch.float64)
        )
        return self.run(
            lambda *inputs: function(*(disturb(x, n) for n, x in enumerate(inputs))), list(map(widened, self.inputs))
        )


def random_program(seed: int, device: str) -> Program:
    rng = random.Random(seed)
    torch.manual_seed(seed)
    shape, main = rng.choice(SHAPES), rng.choice([*FLOATS.values(), torch.float16, torch.bfloat16, None])
    any_dtype = [*FLOATS.values(), *INTEGERS.values()]
    dtypes = [
        main or rng.choice(list(INTEGERS.values())) if rng.random() < 0.9 else rng.choice(any_dtype) for _ in "xyz"
    ]
    inputs = random_inputs(seed, shape, dtypes, device)
    program = Program(inputs, [], list(inputs), [], trains=rng.random() < 0.5)
    values, names = program.values, program.names()
    while len(program.steps) < STEPS:
        step = random_step(rng, values)
        try:
            value = eval(step, names | {f"v{n}": x for n, x in enumerate(values)})
        except (RuntimeError, IndexError, ValueError, TypeError, AssertionError):
            continue
        if 0 < value.numel() < 5000 and value.dim() < 6 and (value.double().abs() < 1000).all():
            values.append(value)
            program.steps.append(step)
    unread = [n for n in range(3, len(values)) if not any(f"v{n}" in step for step in program.steps[n - 2 :])]
    program.picked = sorted({*unread, rng.randrange(3, len(values))})
    return program


def distance(x: Tensor, y: Tensor) -> Tensor:
    """Equal infinities, and NaNs, are at no distance from each other, and infinitely far from all else."""
    is_same = (x == y) | (x.isnan() & y.isnan())
    return (x.double() - y.double()).abs().nan_to_num(torch.inf, torch.inf).masked_fill(is_same, 0)


def check(program: Program, function: Callable[..., list[Tensor]]) -> None:
    eager, actual = (program.run(each, program.inputs) for each in (program.function(), function))
    assert [(x.shape, x.dtype) for x in actual] == [(x.shape, x.dtype) for x in eager], program.source()
    if all(map(torch.equal, actual, eager)):
        return
    exact = program.in_float64(is_disturbed=False)
    spreads = [distance(theirs, right) for theirs, right in zip(eager, exact, strict=True)]
    for _ in range(DISTURBED_RUNS):
        wrong = [
            n
            for n, (ours, theirs, right, spread) in enumerate(zip(actual, eager, exact, spreads, strict=True))
            if ((distance(ours, theirs) > 0) & (distance(ours, right) > LEEWAY * spread)).any()
        ]
        if not wrong:
            return
        disturbed = map(distance, program.in_float64(is_disturbed=True), exact)
        spreads = list(map(torch.maximum, spreads, disturbed))
    n = wrong[0]
    worst = (distance(actual[n], exact[n]) / spreads[n]).nan_to_num(0).argmax()
    ours, theirs, right, spread = (x[n].flatten()[worst].item() for x in (actual, eager, exact, spreads))
    inputs = [(x.dtype, tuple(x.shape), x.stride()) for x in program.inputs]
    pytest.fail(f"result {n} has {ours}, eager {theirs}, float64 {right} +- {spread}\n{inputs}\n{program.source()}")


def resized(program: Program, seed: int, device: str) -> Program:
    """With longer rows, if its steps allow them."""
    shape = program.inputs[0].shape
    longer = tuple(size + 14 * (size == shape[-1]) for size in shape)
    inputs = random_inputs(seed, longer, [x.dtype for x in program.inputs], device)
    try:
        program.function()(*inputs)
    except (RuntimeError, IndexError, ValueError):
        return program
    return replace(program, inputs=inputs)


def check_seed(seed: int, device: str) -> None:
    program, options = random_program(seed, device), {"on": CPU_MODE, "invariant": seed % 3 == 2}
    if seed % 32 == 0:
        function = compiled(program.function(), dynamic=True, **options)
        check(program, function)
        check(resized(program, seed, device), function)
    else:  # Dynamo would take longer than all the rest.
        graph = torch.fx.symbolic_trace(program.function())
        check(program, tandem.torch.backend(graph, program.leaves(program.inputs), options=options))


@on_each_device
@pytest.mark.parametrize("seed", range(40))
def test_random_program(seed: int, device: str) -> None:
    check_seed(seed, device)


@pytest.mark.large
@on_each_device
@pytest.mark.parametrize("first", range(0, 5000, 100))
def test_many_random_programs(first: int, device: str) -> None:
    for seed in range(first, first + 100):
        check_seed(seed, device)
