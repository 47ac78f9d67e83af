"""Numbers, control and templates give the right result or an error, and never a wrong one."""

import collections
import contextlib
import dataclasses
import enum
import functools
import itertools
import logging
import types

import ml_dtypes
import numpy as np
import pytest

import tandem as td

X = np.float32([1, -2, 3, 4])


def run(kernel, *arrays, shape=(), dtype=td.float32, **options):
    return td.pallas_call(kernel, td.ShapeDtypeStruct(shape, dtype), interpret="checked", **options)(*arrays).tolist()


def stored(function, *arrays, **result):
    return run(lambda *refs: td.store(refs[-1], function(*(ref[...] for ref in refs[:-1]))), *arrays, **result)


# Weak floats

WEAK = {
    "scale": 0.1,
    "1 / n": 1 / 3,
    "scale * scale + n / 7": 0.1 * 0.1 + 3 / 7,
    "n**-0.5": 3**-0.5,
    "td.sqrt(2.0)": 2**0.5,
    "td.where(x > 0, scale, 0.3)": 0.1,
    "td.full((3,), 0.1)[None].T.sum(1)": 0.1,
    "td.cond(x[0] > 0, lambda: scale, lambda: 0.3)": 0.1,
    "td.fori_loop(0, 2, lambda i, total: total + 0.1, scale)": 0.1 + 0.1 + 0.1,
    "td.cond(x[0] > 0, lambda: td.full((3,), 0.1), lambda: 0.3)": 0.1,
    "td.multiply(100000, 100000) / 1e11": 0.1,
    "td.variable(1 / n)[...]": 1 / 3,
    "(td.arange(3) * 0 + 1) / 3": 1 / 3,
}


def scaling(expression):
    @td.jit
    def scaled(x, scale: float = 0.1):
        tile = td.window(x)[...]
        result = tile * eval(expression, {"td": td, "x": tile, "n": x.shape[0], "scale": scale})
        td.output(x.shape, result.dtype)[...] = result

    return scaled


@pytest.mark.parametrize("expression", WEAK)
def test_a_weak_float_keeps_its_precision_beside_float64(expression):
    for given in {}, {"scale": 0.1}:
        np.testing.assert_allclose(scaling(expression)(np.ones(3), on="checked", **given), WEAK[expression], rtol=4e-16)


@pytest.mark.parametrize("expression", WEAK)
def test_a_float32_kernel_has_no_float64_on_the_device(expression):
    kernel, x = scaling(expression), np.ones(3, np.float32)
    np.testing.assert_allclose(kernel(x, scale=0.1, on="checked"), np.full(3, WEAK[expression], np.float32), rtol=3e-7)
    source = kernel.emit(x, scale=0.1, target="opencl")
    assert "td_f64" not in source[source.index("__kernel") :]
    assert "_f64(" not in source


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("expression", ["scale", "1 / n", "n**-0.5", "td.where(x > 0, scale, 0.3)"])
def test_a_weak_float_becomes_a_narrow_one(expression, dtype):
    result = scaling(expression)(np.ones(3, dtype), scale=0.1, on="checked")
    assert result.dtype == dtype
    assert result.tolist() == np.full(3, WEAK[expression], dtype).tolist()


def test_a_number_that_overflows_the_dtype_that_it_meets_is_refused():
    assert scaling("scale")(np.ones(3), scale=1e300).tolist() == [1e300] * 3
    for dtype, expression, scale in (
        (np.float32, "scale", 1e300),
        (np.float16, "scale", 1e5),
        (np.float16, "n * 30000", 0),
    ):
        with pytest.raises(td.ArgumentError, match="range"):
            scaling(expression)(np.ones(3, dtype), scale=scale)


def test_a_dot_computes_in_a_preferred_float64():
    x = np.float32([1, 2**-20])
    assert stored(lambda x: td.dot(x, x, preferred_element_type=td.float64), x, dtype=td.float64) == 1 + 2**-40


# Integers

WIDE = np.int64([2**40, 5])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "cumprod"])
def test_integers_total_as_in_numpy(name, dtype):
    x = np.array([np.iinfo(dtype).max, 100, 3], dtype)
    expected = getattr(np, name)(x)
    assert stored(getattr(td, name), x, shape=expected.shape, dtype=td.int64) == expected.tolist()


def test_a_sum_has_the_dtype_that_it_states():
    assert stored(lambda x: x.sum(dtype=td.uint8), np.uint8([200, 100]), dtype=td.uint8) == 44


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
@pytest.mark.parametrize(
    "total", [lambda x: x.sum(), lambda x: x.sum(0).sum() + x[0, 0], lambda x: td.cumsum(x, 1).max()]
)
def test_a_sum_of_32_bit_data_is_stored_only_if_it_fits(total, dtype):
    x = np.ones((2, 3), dtype)
    assert stored(total, x, dtype=dtype) == stored(total, x, dtype=td.int64)
    with pytest.raises(td.FindingError, match=r"test_language.py:\d+: .*fits"):
        stored(total, x * np.iinfo(dtype).max, dtype=dtype)


@pytest.mark.parametrize(
    "total",
    [
        lambda x: x.sum(dtype=td.int32),
        lambda x: x.astype(td.int8).sum(),
        lambda x: (x > 0).astype(td.int32).sum(),
        lambda x: (x > 0).sum(0).sum(),
    ],
)
def test_a_sum_that_fits_or_states_its_dtype_has_no_check(total):
    call = td.pallas_call(lambda x, out: td.store(out, total(x[...])), td.ShapeDtypeStruct((), td.int32))
    assert "assert" not in call.emit(np.ones((2, 3), np.int32), target="ir")


def test_int32_sums_accumulate_along_a_reduction_axis():
    @td.jit
    def total(x):
        step = td.reduction(4)
        piece, out = td.window(x, block=(2,), index=step), td.output((), td.int32)
        so_far = td.scratch((), td.int32, combine="add")
        with td.when(td.is_first(step)):
            so_far[...] = 0
        so_far[...] += piece[...].sum()
        with td.when(td.is_last(step)):
            out[...] = so_far[...]

    x = np.arange(8, dtype=np.int32)
    assert total(x, on="checked") == 28
    assert "assert" not in total.emit(x)


@pytest.mark.parametrize("on", ["interp", "checked"])
@pytest.mark.parametrize(
    "kernel",
    [
        lambda x, out: td.store(out, x[0]),
        lambda x, out: td.store(out, -x[0]),
        lambda x, out: td.store(out, x[1].astype(td.int32).astype(td.int64) << 30),
        lambda x, out: td.store(out, (td.program_id(0) + 1) << 40),
        lambda x, out: td.store(out, 0) or td.atomic_add(out, x[0]),
        lambda x, out: td.store(total := td.variable(0), x[0]) or td.store(out, total[...]),
        lambda x, out: td.store(out, td.fori_loop(0, 2, lambda i, s: s + x[i], td.zeros((), td.int32))),
        lambda x, out: td.store(out, td.fori_loop(0, 70000, lambda i, s: s + i, 0)),
    ],
)
def test_an_integer_that_does_not_fit_fails_the_call(kernel, on):
    with pytest.raises(td.FindingError, match="fits"):
        td.pallas_call(kernel, td.ShapeDtypeStruct((), td.int32), grid=1)(WIDE, on=on)


def test_an_integer_that_fits_is_stored():
    def masked(x, out):
        out[...] = 0
        td.store(out, x[...], mask=x[...] < 9)

    assert run(masked, WIDE, shape=(2,), dtype=td.int32) == [0, 5]
    assert stored(lambda x: x.sum(), np.uint8([1, 2]), dtype=td.uint8) == 3
    with pytest.raises(td.FindingError, match="fits"):
        stored(lambda x: x.sum(), np.uint8([200, 200]), dtype=td.uint8)


def test_indices_are_stored_with_no_check_on_the_device():
    @td.jit
    def indices(x, extra: int = 0):
        i = td.parallel(td.cdiv(x.shape[0], 4))
        tile = td.window(x, block=(4,), index=i, fill=0)[...]
        td.output(x.shape, td.int32, block=(4,), index=i)[...] = tile + i * 4 + td.arange(4) + tile.argmax()
        td.output((), td.int8)[...] = x.shape[0]

    assert "assert" not in indices.emit(np.zeros(4, np.int32))
    assert [x.tolist() for x in indices(np.zeros(4, np.int32))] == [[0, 1, 2, 3], 4]
    with pytest.raises(td.ArgumentError, match="fits"):
        indices(np.zeros(200, np.int32))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: td.fori_loop(0, 2, lambda i, total: total + x.sum(), 0), 2**41 + 10),
        (lambda x: td.fori_loop(0, 2, lambda i, s: (s[1], s[1] + x[0]), (0, 0))[0], 2**40),
        (lambda x: td.while_loop(lambda total: total < 1, lambda total: total + x[0], 0), 2**40),
        (lambda x: td.cond(x[0] < 0, lambda: 0, lambda: x[0]), 2**40),
        (lambda x: td.cond(x[0] < 0, lambda: x[1].astype(td.int8), lambda: x[0]), 2**40),
        (lambda x: td.cond(x[0] > 0, lambda: x[0], lambda: x[1].astype(td.int8)), 2**40),
    ],
)
def test_state_widens_to_what_it_is_given(function, expected):
    assert stored(function, WIDE, dtype=td.int64) == expected


def test_float_state_widens_too():
    x = np.float64([0.1, 0.2])
    for start in 0, 0.0:
        assert (
            stored(lambda x, s=start: td.fori_loop(0, 1, lambda i, t: t + x.sum(), s), x, dtype=td.float64) == x.sum()
        )
    assert stored(lambda x: td.cond(x[0] < 0, lambda: 1, lambda: 0.5), x) == 0.5


def test_arange_does_not_wrap():
    with pytest.raises(td.KernelError, match="out of range"):
        run(lambda out: td.store(out, td.arange(300, dtype=td.uint8).max()), dtype=td.uint8)


# All axes

CUBE = np.random.default_rng(0).standard_normal((3, 4, 5), np.float32)


@pytest.mark.parametrize(
    "x", [CUBE, CUBE.T, CUBE[:, ::2, 1:4], CUBE[::-1], CUBE[0, 0, 0, ...], CUBE[:1, :1]], ids=np.shape
)
def test_ready_operators_take_none_for_all_axes(x):
    for name in "sum", "mean", "min", "max", "argmin", "argmax":
        result = getattr(td.ops, name)(x, axis=None, on="checked")
        assert result.shape == ()
        np.testing.assert_allclose(result, getattr(np, name)(x), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(td.ops.softmax(x, axis=None, on="checked"), np.exp(x) / np.exp(x).sum(), rtol=1e-5)
    weight = np.arange(x.size, dtype=np.float32)
    expected = x / np.sqrt((x * x).mean() + 1e-5) * weight.reshape(x.shape)
    np.testing.assert_allclose(td.ops.rms_norm(x, weight, axis=None, on="checked"), expected, rtol=1e-5)


def test_all_axes_of_an_empty_array():
    empty = np.zeros((2, 0, 3), np.float32)
    assert td.ops.sum(empty, axis=None) == 0
    with pytest.raises(td.ArgumentError):
        td.ops.max(empty, axis=None)


# Control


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
    with pytest.raises(td.KernelError, match=r"test_language.py:\d+: .*is rebound or changed"):
        run(lambda x, out: kernel(x, out, *CHANGES[kind]), X, shape=(4,))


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
              chooses_in_a_method, sums_what_it_appends, lags_in_an_attribute, carries_in_a_new_key]  # fmt: skip


@pytest.mark.parametrize("kernel", JUMPS + REBINDINGS)
def test_what_python_would_mistrace_is_refused(kernel):
    with pytest.raises(
        td.KernelError, match=rf"test_language.py:\d+: .*{'is left' if kernel in JUMPS else 'is rebound'}"
    ):
        run(kernel, X, shape=(4,))


def enumerates(x, out):
    for count, i in enumerate(td.loop(0, 4)):
        out[i] = count


def zips(x, out):
    for i, weight in zip(td.loop(0, 4), [5, 6, 7, 8], strict=False):
        out[i] = weight


@pytest.mark.parametrize("kernel", [enumerates, zips])
def test_a_loop_is_not_paired_with_a_sequence(kernel):
    with pytest.raises(td.KernelError, match=rf"test_language.py:{kernel.__code__.co_firstlineno + 1}: "):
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


def makes_defaults_at_first_use(x, out):
    state, biases, flags = State(), collections.defaultdict(int), enum.Flag("Flags", "CAUSAL MASKED")
    for i in td.loop(0, 4):
        if flags.CAUSAL in flags.CAUSAL | flags.MASKED:
            out[i] = x[i] * state.sides[0] + biases["first"]


@pytest.mark.parametrize(
    "kernel",
    [
        makes_defaults_at_first_use,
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


# Templates

NOT_ELEMENTWISE = [
    lambda x: x - x.max(),
    lambda x: td.cumsum(x, -1),
    lambda x: x / x.size,
    lambda x: x * int(x.shape[-1]),
    lambda x: x + td.iota(x.shape, -1),
    lambda x: x.T,
    lambda x: x - x[0],
    lambda x: x @ x,
]


@pytest.mark.parametrize("body", NOT_ELEMENTWISE)
def test_a_body_that_is_not_elementwise_is_refused(body):
    square = np.ones((4, 4), np.float32)
    for kernel, arrays in (td.pointwise(body), [square]), (td.gemm_with(body), [square, square]):
        with pytest.raises(td.KernelError, match=r"test_language.py:\d+: .*elementwise"):
            kernel(*arrays)


def test_a_body_may_make_tiles_like_its_own_and_loop():
    cube = td.pointwise(lambda x: td.fori_loop(0, 3, lambda i, y: y * x, td.ones_like(x)) + x**0)
    assert cube(X, on="checked").tolist() == (X**3 + 1).tolist()


def test_a_pointwise_result_is_never_cut():
    numbers = np.uint8([1, 200])
    with pytest.raises(td.KernelError, match=r"test_language.py:\d+: .*would cut"):
        td.pointwise(lambda x: x / 2)(numbers)
    assert td.pointwise(lambda x: x / 2, to_float=True)(numbers).tolist() == [0.5, 100]
    assert td.pointwise(lambda x: x.astype(td.int32) - 1)(numbers, on="checked").tolist() == [0, 199]
    for body, arrays in [
        (lambda x: x.astype(td.int32) * 2, [numbers]),
        (lambda x: x * 2, [np.array([True])]),
        (lambda x, y: x + y, [numbers, np.array(300)]),
    ]:
        with pytest.raises(td.FindingError, match="fits"):
            td.pointwise(body)(*arrays)


def test_an_integer_products_epilogue_is_never_cut():
    ones, half = np.ones((3, 3), np.int8), lambda product: product / 2
    with pytest.raises(td.KernelError, match="would cut"):
        td.gemm_with(half)(ones, ones)
    assert td.gemm_with(half, output_dtype=td.float32)(ones, ones)[0, 0] == 1.5
