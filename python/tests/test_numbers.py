"""A number keeps its precision and its range, or the kernel gets an error."""

import ml_dtypes
import numpy as np
import pytest
from language_support import run, stored

import tandem as td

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
    with pytest.raises(td.FindingError, match=r"language_support.py:\d+: .*fits"):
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
