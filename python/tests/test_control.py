"""Python's own control in a traced region gives the right result or an error, and never a wrong one."""

import argparse
import array
import collections
import contextlib
import dataclasses
import enum
import functools
import io
import itertools
import logging
import pathlib
import queue
import random
import tempfile
import types

import numpy as np
import pytest
from language_support import X, run

import tandem as td


@contextlib.contextmanager
def unless(condition):
    with td.when(~condition):
        yield


def returns(x, out):
    with td.when(x[0] < 0):
        out[...] = 0
        return
    out[...] = 1


def returns_from_two(x, out):
    with td.when(x[0] < 0):
        with td.when(x[1] < 0):
            return
        out[...] = 0


def returns_a_choice(x, out):
    def sign():
        with td.when(x[0] < 0):
            return -1
        return 1

    out[...] = sign()


def returns_under_a_wrapper(x, out):
    with unless(x[0] > 0):
        return
    out[...] = 1


def returns_in_a_python_loop(x, out):
    for k in range(4):
        out[k] = 0
        with td.when(x[k] < 0):
            return


def breaks(x, out):
    for k in range(4):
        out[k] = 0
        with td.when(x[k] < 0):
            break


def continues(x, out):
    for i in td.loop(0, 4):
        with td.when(x[i] < 0):
            continue
        out[i] = 1


def lags(x, out):
    previous = x[0]
    for i in td.loop(0, 4):
        out[i] = previous
        previous = x[i]


def starts_from_none(x, out):
    previous = None
    for i in td.loop(0, 4):
        out[i] = 0 if previous is None else previous[0]
        previous = (x[i],)


def counts(x, out):
    count = 0
    for i in td.loop(0, 4):
        count += 2
        out[i] = count


def counts_for_later(x, out):
    count = 0
    for _ in td.loop(0, 4):
        count = 1
    out[...] = count


def swaps(x, out):
    front, back = td.variable(1.0), td.variable(2.0)
    for i in td.loop(0, 4):
        out[i] = front[...]
        front, back = back, front


def carries_in_a_list(x, out):
    totals = [x[0], x[1]]
    for i in td.loop(0, 4):
        totals[1] += x[i]
        out[i] = totals[1]


def carries_in_a_closure(x, out):
    total = x[0]

    def plus(i):
        return total + x[i]

    for i in td.loop(0, 4):
        total = plus(i)
        out[i] = total


def carries_by_nonlocal(x, out):
    total = x[0]

    def step(i, _):
        nonlocal total
        total += x[i]
        out[i] = total

    td.fori_loop(0, 4, step, None)


def carries_by_appending(x, out):
    totals = [x[0]]
    for i in td.loop(0, 4):
        totals.append(totals[-1] + x[i])
        out[i] = totals[-1]


def appends_a_number(x, out):
    weights = [1.0]
    with td.when(x[0] < 0):
        weights.append(2.0)
    out[...] = x[...] * sum(weights)


def appends_an_earlier_value(x, out):
    terms, tile = [], x[...]
    td.when(x[0] < 0)(lambda: terms.append(tile))
    out[...] = sum(terms, tile)


def pops_a_number(x, out):
    weights = [1.0, 2.0]
    with td.when(x[0] < 0):
        weights.pop()
    out[...] = x[...] * sum(weights)


def counts_by_appending(x, out):
    steps = []
    for i in td.loop(0, 4):
        steps.append(1)
        out[i] = len(steps)


def carries_in_a_global(x, out):
    global running_total
    running_total = x[0]
    for i in td.loop(0, 4):
        running_total += x[i]
        out[i] = running_total


def carries_in_a_partial(x, out):
    def step(state, i, _):
        state["total"] += x[i]
        out[i] = state["total"]

    td.fori_loop(0, 4, functools.partial(step, {"total": x[0]}), None)


def carries_in_an_attribute(x, out):
    state = types.SimpleNamespace(total=0.0)
    for i in td.loop(0, 4):
        state.total += x[i]
        out[i] = state.total


def chooses_a_number(x, out):
    sign = 1
    with td.when(x[0] < 0):
        sign = -1
    out[...] = sign


def chooses_a_value(x, out):
    chosen, other = x[0], x[1]
    with td.when(x[0] < 0):
        chosen = other
    out[...] = chosen


def chooses_by_nonlocal(x, out):
    sign = 1

    @td.when(x[0] < 0)
    def _():
        nonlocal sign
        sign = -1

    out[...] = sign


class State:
    calls = 0

    def __init__(self):
        self.weights, self.scale, self.tile, self.flags = [1.0], 1.0, None, set()

    @functools.cached_property
    def sides(self):
        return 1, 4

    def double_if(self, condition):
        with td.when(condition):
            self.scale = 2.0


@dataclasses.dataclass(slots=True)
class Cursor:
    place: int = 0


OFFSETS = {"next": 0}


def next_offset():
    OFFSETS["next"] += 1
    return OFFSETS["next"] % 4


def with_a_count():
    def function():
        pass

    function.count = 0
    return function


def a_module():
    module = types.ModuleType("settings")
    module.inner = types.ModuleType("settings.inner")
    module.scale, module.inner.scale, module.inner.outer = 1, 1, module
    return module


def a_worn_cycle():
    stages = itertools.cycle([0, 1, 2])
    for _ in range(5):
        next(stages)
    return stages


def a_tensor(is_inference):
    torch = pytest.importorskip("torch")
    with torch.inference_mode(is_inference):
        return torch.zeros(1)


def increment(tensor):
    with pytest.importorskip("torch").inference_mode():
        tensor.add_(1)


CHANGES = {
    "a list in an attribute": (State, lambda s: s.weights.append(2.0), lambda s: sum(s.weights)),
    "a number in an attribute": (State, lambda s: setattr(s, "scale", s.scale * 2), lambda s: s.scale),
    "a new attribute": (State, lambda s: setattr(s, "bias", 1), lambda s: getattr(s, "bias", 0)),
    "a set in an attribute": (State, lambda s: s.flags.add("negate"), lambda s: len(s.flags)),
    "a class's attribute": (State, lambda s: setattr(State, "calls", s.calls + 1), lambda s: s.calls),
    "a slot": (Cursor, lambda s: setattr(s, "place", s.place + 1), lambda s: s.place),
    "a new key": (dict, lambda s: s.update(bias=1.0), lambda s: s.get("bias", 0)),
    "a key with a default": (lambda: collections.defaultdict(int), lambda s: s.update(bias=1), lambda s: s["bias"]),
    "a cached property": (State, lambda s: setattr(s, "sides", (2, 4)), lambda s: s.sides[0]),
    "a key of None": (dict, lambda s: s.update(bias=None), len),
    "a lost key": (lambda: {"bias": 1.0}, lambda s: s.clear(), lambda s: s.get("bias", 0)),
    "a set": (lambda: {1}, lambda s: s.symmetric_difference_update({1, 2}), max),
    "a deque": (lambda: collections.deque([1, 2]), lambda s: s.rotate(), lambda s: s[0]),
    "a deep list": (lambda: [[[[[[0]]]]]], lambda s: s[0][0][0][0][0].append(1), lambda s: len(s[0][0][0][0][0])),
    "an array": (lambda: np.zeros(1), lambda s: s.fill(1), lambda s: float(s[0])),
    "a large array": (lambda: np.zeros((512, 512))[::2].T, lambda s: s[-1].fill(1), lambda s: float(s[-1, 0])),
    "an array of rank 0": (lambda: np.zeros(()), lambda s: s.fill(1), float),
    "an array of lists": (lambda: np.array([[], [1]], object), lambda s: s[0].append(1), lambda s: len(s[0])),
    "a tensor": (lambda: a_tensor(False), increment, float),
    "an inference tensor": (lambda: a_tensor(True), increment, float),
    "bytes": (lambda: bytearray(b"ab"), bytearray.reverse, lambda s: s[0]),
    "a typed list": (lambda: array.array("f", [1, 2]), lambda s: s.reverse(), lambda s: s[0]),
    "a chain of dicts": (collections.ChainMap, lambda s: s.update(bias=1), lambda s: s.get("bias", 0)),
    "options": (lambda: argparse.Namespace(scale=1), lambda s: setattr(s, "scale", 2), lambda s: s.scale),
    "a queue": (queue.Queue, lambda s: s.put(1), lambda s: s.qsize()),
    "a text": (lambda: io.StringIO("1234"), lambda s: s.read(1), lambda s: s.tell()),
    "a random generator": (lambda: random.Random(0), lambda s: s.random(), lambda s: s.random()),
    "NumPy's generator": (lambda: np.random.default_rng(0), lambda s: s.random(), lambda s: s.random()),
    "the global generator": (lambda: lambda: random.uniform(0, 1), lambda s: s(), lambda s: s()),
    "NumPy's global generator": (lambda: lambda: np.random.rand(), lambda s: s(), lambda s: s()),
    "a bound method": (lambda: [1, 2, 3, 4].pop, lambda s: s(), lambda s: s()),
    "a function's attribute": (with_a_count, lambda s: setattr(s, "count", s.count + 1), lambda s: s.count),
    "a mapped iterator": (lambda: map(abs, [1, 2, 3, 4]), next, next),
    "a cycle": (a_worn_cycle, next, next),
    "an iterator": (lambda: iter([1, 2, 3]), next, next),
    "a counter": (itertools.count, next, next),
    "a generator": (lambda: (n for n in range(9)), next, next),
    "a global of a helper": (lambda: next_offset, lambda s: s(), lambda s: s()),
}


def changes_in_a_when(x, out, make, change, read):
    state = make()
    with td.when(x[0] < 0):
        change(state)
    out[...] = read(state)


def changes_in_a_loop(x, out, make, change, read):
    state = make()
    for i in td.loop(0, 4):
        out[i] = read(state)
        change(state)


def changes_in_a_fori_loop(x, out, make, change, read):
    state = make()
    td.fori_loop(0, 4, lambda i, _: (td.store(out, i, read(state)), change(state), None)[-1], None)


def changes_in_a_cond(x, out, make, change, read):
    state = make()
    out[...] = td.cond(x[0] < 0, lambda: (change(state), 0.0)[1], lambda: read(state) * 1.0)


@pytest.mark.parametrize("kind", CHANGES)
@pytest.mark.parametrize("kernel", [changes_in_a_when, changes_in_a_loop, changes_in_a_fori_loop, changes_in_a_cond])
def test_a_change_inside_a_variable_is_refused(kernel, kind):
    with pytest.raises(td.KernelError, match=r"test_control.py:\d+: .*is rebound or changed"):
        run(lambda x, out: kernel(x, out, *CHANGES[kind]), X, shape=(4,))


@pytest.mark.parametrize("kind", ["global", "in place", "own"])
@pytest.mark.parametrize("kernel", [changes_in_a_when, changes_in_a_loop, changes_in_a_fori_loop, changes_in_a_cond])
def test_a_draw_from_torch_is_refused(kernel, kind):
    torch = pytest.importorskip("torch")
    make, draw = {
        "global": (lambda: lambda: torch.rand(()).item(), lambda s: s()),
        "in place": (lambda: lambda: torch.empty(()).uniform_().item(), lambda s: s()),
        "own": (torch.Generator, lambda s: torch.rand((), generator=s).item()),
    }[kind]
    with pytest.raises(td.KernelError, match=r"test_control.py:\d+: .*is rebound or changed"):
        run(lambda x, out: kernel(x, out, make, draw, draw), X, shape=(4,))


def test_a_draw_from_torch_ahead_of_a_region_is_a_constant():
    torch = pytest.importorskip("torch")

    def kernel(x, out):
        one = torch.randint(1, 2, ()).item()
        for i in td.loop(0, 4):
            out[i] = x[i] * one * torch.ones(()).item()

    assert run(kernel, X, shape=(4,)) == X.tolist()


settings = a_module()


def carries_in_a_module(x, out):
    for i in td.loop(0, 4):
        out[i] = settings.scale
        settings.scale += 1


def chooses_in_an_inner_module(x, out):
    def double():
        settings.inner.scale *= 2

    td.cond(x[0] < 0, double, lambda: None)
    out[...] = settings.inner.scale


def chooses_in_a_method(x, out):
    state = State()
    state.double_if(x[0] < 0)
    out[...] = state.scale


def sums_what_it_appends(x, out):
    terms = []
    for i in td.loop(0, 4):
        terms.append(x[i])
        out[i] = sum(terms)


def lags_in_an_attribute(x, out):
    state = State()
    for i in td.loop(0, 4):
        out[i] = 0 if state.tile is None else state.tile
        state.tile = x[i]


def carries_in_a_new_key(x, out):
    totals = {}

    def step(i, _):
        out[i] = totals["x"] = totals.get("x", 0) + x[i]

    td.fori_loop(0, 4, step, None)


JUMPS = [
    returns,
    returns_from_two,
    returns_a_choice,
    returns_under_a_wrapper,
    returns_in_a_python_loop,
    breaks,
    continues,
]
REBINDINGS = [lags, starts_from_none, counts, counts_for_later, swaps, carries_in_a_list, carries_in_a_closure,
              carries_by_appending, carries_in_a_global, carries_in_a_partial, carries_in_an_attribute,
              carries_by_nonlocal, chooses_a_number, chooses_a_value, chooses_by_nonlocal,
              appends_a_number, appends_an_earlier_value, pops_a_number, counts_by_appending,
              chooses_in_a_method, sums_what_it_appends, lags_in_an_attribute, carries_in_a_new_key,
              carries_in_a_module, chooses_in_an_inner_module]  # fmt: skip


@pytest.mark.parametrize("kernel", JUMPS + REBINDINGS)
def test_what_python_would_mistrace_is_refused(kernel):
    with pytest.raises(
        td.KernelError, match=rf"test_control.py:\d+: .*{'is left' if kernel in JUMPS else 'is rebound'}"
    ):
        run(kernel, X, shape=(4,))


INSTALLED = """
import tandem as td

count, squares = 0, {}

def next_count():
    global count
    count += 1
    return count

def cached_square(n):
    return squares.setdefault(n, n * n)

def counts(x, out):
    for i in td.loop(0, 4):
        out[i] = next_count()

def counts_in_a_fori_loop(x, out):
    td.fori_loop(0, 4, lambda i, _: td.store(out, i, next_count()), None)
"""


@pytest.fixture
def installed():
    module = types.ModuleType("installed")
    exec(compile(INSTALLED, "site-packages/installed.py", "exec"), vars(module))
    return module


@pytest.mark.parametrize("name", ["counts", "counts_in_a_fori_loop"])
def test_a_kernel_is_watched_as_closely_once_it_is_installed(installed, name):
    with pytest.raises(td.KernelError, match=r"next_count.count is rebound"):
        run(getattr(installed, name), X, shape=(4,))


def test_another_package_may_fill_its_cache(installed):
    def kernel(x, out):
        for i in td.loop(0, 4):
            out[i] = x[i] * installed.cached_square(-1) * np.random.default_rng(0).integers(1, 2).item()

    assert run(kernel, X, shape=(4,)) == X.tolist()


def enumerates(x, out):
    for count, i in enumerate(td.loop(0, 4)):
        out[i] = count


def zips(x, out):
    for i, weight in zip(td.loop(0, 4), [5, 6, 7, 8], strict=False):
        out[i] = weight


@pytest.mark.parametrize("kernel", [enumerates, zips])
def test_a_loop_is_not_paired_with_a_sequence(kernel):
    with pytest.raises(td.KernelError, match=rf"test_control.py:{kernel.__code__.co_firstlineno + 1}: "):
        run(kernel, X, shape=(4,))


def returns_last(x, out):
    out[...] = 0
    with td.when(x[0] > 0), td.when(x[1] < 0):
        out[...] = x[...]
        return


def returns_always(x, out):
    with td.when(True):
        out[...] = x[...]
        return
    out[...] = 0


def continues_last(x, out):
    for i in td.loop(0, 4):
        with td.when(x[i] != 0):
            out[i] = x[i]
            continue


def jumps_in_a_python_loop(x, out):
    with unless(x[0] < 0):
        for k in range(9):
            if k == 4:
                break
            out[k] = x[k]
            if k:
                continue


def reuses_temporaries(x, out):
    value, k, seen = x[0], 7, []
    for i in td.loop(0, 4):
        for k in range(2):
            value = x[i] * k
        value = value + 0
        seen.append(k)
        out[i] = value
    with td.when(x[0] > 0):
        value, k = x[0], 0
        out[k] = value
    for k in range(2):
        value = x[k]
    out[1] = value


def sets_an_optional_temporary(x, out, has_bias=True):
    bias = None
    for i in td.loop(0, 4):
        if has_bias:
            bias = x[i]
        out[i] = 0 if bias is None else bias


def keeps_temporaries_in_an_object(x, out):
    state, tiles = State(), {}
    out[...] = 0
    for i in td.loop(0, 4):
        state.tile, state.place = x[i], out.at[i]
        tiles["halves"] = [state.tile / 2] * 2
        state.place[...] += sum(tiles["halves"]) * state.scale


def logs_its_steps(x, out):
    lines, kinds = [], set()

    def step(i, _):
        lines.append("step"), kinds.add(x.dtype)
        logging.getLogger("steps").debug("step")
        out[i] = x[i]

    td.fori_loop(0, 4, step, None)


def reads_what_libraries_made(x, out):
    limits, path, rng = np.finfo(np.float16), pathlib.Path("a/b"), random.Random(0)
    ones, blanks = np.broadcast_to(np.float32(1), (1 << 20, 1 << 20)), array.array("f", [np.nan])
    with tempfile.TemporaryFile("w") as log:
        for i in td.loop(0, 4):
            print(limits.tiny, path.parts, path, rng.getstate()[0], blanks, settings.inner.outer.scale, file=log)
            out[i] = x[i] * ones[0, 0]


def makes_defaults_at_first_use(x, out):
    state, biases, flags = State(), collections.defaultdict(int), enum.Flag("Flags", "CAUSAL MASKED")
    for i in td.loop(0, 4):
        if flags.CAUSAL in flags.CAUSAL | flags.MASKED:
            out[i] = x[i] * state.sides[0] + biases["first"]


@pytest.mark.parametrize(
    "kernel",
    [
        makes_defaults_at_first_use,
        reads_what_libraries_made,
        keeps_temporaries_in_an_object,
        logs_its_steps,
        returns_last,
        returns_always,
        continues_last,
        jumps_in_a_python_loop,
        reuses_temporaries,
        sets_an_optional_temporary,
    ],
)
def test_right_programs_that_look_alike_run(kernel):
    assert run(kernel, X, shape=(4,)) == X.tolist()
