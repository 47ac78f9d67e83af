"""Each public name reaches the op that it stands for. The ops themselves are tested in C."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from kernels import X, run

import tandem as td

FRACTIONS = np.array([0.125, 0.5, 0.3, 0.9], np.float32)
FLOATS = np.array([-2.5, 0.75, 3.5, -0.25], np.float32)
SPECIALS = np.array([np.nan, -np.inf, 0, 1], np.float32)
INTEGERS = np.array([-7, 9, 0, 1 << 30], np.int32)
DIVISORS = np.array([2, -4, 3, 12], np.int32)

# What NumPy lacks, or calls something else.
REFERENCES: dict[str, Any] = {
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf, [np.float32]),
    "erfc": np.vectorize(math.erfc, [np.float32]),
    "cummin": np.minimum.accumulate,
    "cummax": np.maximum.accumulate,
    "rem": np.fmod,
    "div": lambda x, y: x / y if x.dtype.kind == "f" else np.trunc(x / y).astype(x.dtype),
    "mul_high": lambda x, y: (x.astype(np.int64) * y >> 32).astype(np.int32),
    "clz": np.vectorize(lambda x: 32 - (int(x) % 2**32).bit_length(), [np.int32]),
    "population_count": np.vectorize(lambda x: (int(x) % 2**32).bit_count(), [np.int32]),
    "fma": lambda x, y, z: x * y + z,
}
ARGUMENTS = [
    ("sqrt rsqrt log log2 log1p arcsin arccos rsqrt_approx log_approx log2_approx", [FRACTIONS]),
    ("exp exp2 expm1 erf erfc sigmoid sin cos tan sinh cosh tanh exp_approx exp2_approx tanh_approx", [FLOATS]),
    ("floor ceil trunc round abs sign negative square reciprocal zeros_like ones_like", [FLOATS]),
    ("sum prod mean min max argmin argmax cumsum cumprod cummin cummax", [FLOATS]),
    ("isnan isinf isfinite logical_not any all", [SPECIALS]),
    ("add subtract multiply divide div div_approx minimum maximum arctan2 copysign power", [FRACTIONS, FLOATS]),
    ("fmin fmax", [SPECIALS, SPECIALS[::-1]]),
    ("clz population_count", [INTEGERS]),
    ("floor_divide mod rem div mul_high logical_and logical_or logical_xor", [INTEGERS, DIVISORS]),
    ("fma", [FLOATS, FRACTIONS, FLOATS]),
]


@pytest.mark.parametrize(("name", "arrays"), [(name, arrays) for names, arrays in ARGUMENTS for name in names.split()])
def test_a_function_is_numpys(name: str, arrays: list[Any]) -> None:
    plain = name.removesuffix("_approx")
    expected = np.asarray((REFERENCES.get(plain) or getattr(np, plain))(*arrays))
    np.testing.assert_allclose(run(getattr(td, name), *arrays, like=expected), expected, rtol=2e-6)


@pytest.mark.parametrize(
    "expression",
    [
        "np.floor(x | 1) + np.ceil(x) + np.trunc(x) + np.round(x)",
        "x**0 + x ** int64(3).astype('int32') + x * (x > 0) ** 2",
        "np.fmax(x | 1, y) + np.fmin(x, 3)",
        "np.fmin(x.astype('float32'), 3) + np.fmax(0.5, y.astype('float32'))",
        "x ** abs(y) + 3 ** abs(x) + np.power(2, y * y)",
        "x.astype('uint8') ** y.astype('uint8')",
        "x.astype('int8') ** abs(y).astype('int64')",
        "np.power(1.5, y.astype('float16') * 0 + 2) + y.astype('float16') ** 0",
        "np.arange(7, step=2, dtype='int32')",
        "np.concatenate([x.astype('uint8'), x.astype('int64'), y])",
        "np.stack([x.max(), int64(1 << 40)])",
        "np.swapaxes(x.reshape(1, 4), axis1=0, axis2=1)",
    ],
)
def test_gives_numpys_dtype_and_bits(expression: str) -> None:
    def function(x: Any, y: Any, space: Any = td) -> Any:
        result = eval(expression, {"np": space, "x": x, "y": y, "int64": np.int64})
        assert space is np or result.dtype == expected.dtype
        return result

    expected = function(INTEGERS, DIVISORS, np)
    np.testing.assert_array_equal(run(function, INTEGERS, DIVISORS, like=expected), expected)


def test_a_computed_negative_power_of_an_integer_is_cut_toward_zero() -> None:
    x, y = np.array([1, -1, -1, 3, -2, 0], np.int32), np.array([-5, -3, -2, -1, -1, -1], np.int32)
    assert run(td.power, x, y, like=x).tolist() == [1, -1, 1, 0, 0, 0]
    assert run(lambda x: x**-2, x[:2] * 2, like=X[:2]).tolist() == [0.25, 0.25]


@pytest.mark.parametrize("initial", [np.float64(0.1), np.array(0.1), np.float16(2), np.uint8(255)])
def test_state_keeps_the_dtype_of_a_numpy_scalar(initial: Any) -> None:
    assert run(lambda: td.fori_loop(0, 2, lambda _, x: x, initial), like=initial) == initial


def test_shapes_and_bits() -> None:
    def function(x: td.Value) -> td.Value:
        cube = td.swapaxes(td.broadcast_to(td.expand_dims(x, (0, -1)), (3, 8, 2)), 0, 1).named("cube")
        return (
            td.bitcast_convert_type(cube, td.int32)
            + td.iota((8, 3, 2), 1).astype(td.int32)
            + td.full_like(x, 5, "i32")[0]
        )

    expected = X.view(np.int32)[:, None, None] + np.arange(3, dtype=np.int32)[:, None] + np.full(2, 5, np.int32)
    np.testing.assert_array_equal(run(function, X, like=expected), expected)


def test_random_numbers_have_their_distributions() -> None:
    counters = np.arange(1 << 14)
    draws = np.empty(counters.shape, np.float32)
    uniform = run(lambda n: td.random_uniform(7, n), counters, like=draws)
    normal = run(lambda n: td.random_normal(7, n), counters, like=draws)
    bits = run(lambda n: (td.random_bits(7, n) & 1).astype(td.float32), counters, like=draws)
    moments = [uniform.mean(), uniform.var(), normal.mean(), normal.var(), bits.mean()]
    np.testing.assert_allclose(moments, [0.5, 1 / 12, 0, 1, 0.5], atol=0.03)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        *[("add", np.add), ("min", np.minimum), ("max", np.maximum), ("xchg", lambda _, y: y)],
        *[("and", np.bitwise_and), ("or", np.bitwise_or), ("xor", np.bitwise_xor)],
        ("cas", lambda x, y: np.where(x == 9, y, x)),
    ],
)
def test_an_atomic_updates_and_gives_the_old_value(name: str, reference: Any) -> None:
    def kernel(_: td.Ref, y: td.Ref, x: td.Ref, old: td.Ref) -> None:
        old[...] = td.atomic_cas(x, 9, y[...]) if name == "cas" else getattr(td, f"atomic_{name}")(x, y[...], old=True)

    call = td.pallas_call(kernel, [INTEGERS, INTEGERS], input_output_aliases={0: 0}, interpret="checked")
    np.testing.assert_array_equal(call(INTEGERS.copy(), DIVISORS), [reference(INTEGERS, DIVISORS), INTEGERS])


@pytest.mark.parametrize("axis", [td.sequential, td.reduction])
def test_a_kernel_declared_as_in_c(axis: Any) -> None:
    @td.jit(on="checked")
    def column_sums(x: td.Operand) -> None:
        td.prefer(warps=2)
        rows = td.size("rows")
        step = axis(td.cdiv(rows, td.param("side", 2)))
        window = td.window(x, shape=(rows, 2), block=(td.param("side", 2), 2), index=(step, 0))
        out, total = td.output((2,), td.int64), td.scratch((2,), td.int64, combine="add")
        with td.when(td.is_first(step)):
            total[...] = 0
        total[...] += window[...].sum(0).astype(td.int64)
        with td.when(td.is_last(step)):
            out[...] = total[...] * td.scalar("factor", td.int64)

    x = X.reshape(4, 2)
    assert column_sums(x, factor=2**40, side=3).tolist() == (x.sum(0) * 2**40).tolist()
    assert "prefer warps 2" in column_sums.emit(x, factor=1)


def test_transforms_and_scoped_scratch_change_no_result() -> None:
    def kernel(x: td.Ref, out: td.Ref) -> None:
        def through(scratch: td.Ref) -> td.Value:
            scratch[...] = x[...]
            return scratch[...]

        out[...] = td.run_scoped(through, td.Scratch((16, 32), td.float32, transforms=[td.TransposeTransform((1, 0))]))

    x = np.arange(16 * 32, dtype=np.float32).reshape(16, 32)
    spec = td.BlockSpec(x.shape, transforms=[td.TilingTransform((8, 32)), td.SwizzleTransform(128)])
    call = td.pallas_call(kernel, x, in_specs=[spec], interpret="checked")
    np.testing.assert_array_equal(call(x), x)
    assert all(words in call.emit(x) for words in ("tile(8, 32)", "swizzle(128)", "transpose(1, 0)"))


def test_a_generator_states_its_own_line() -> None:
    def function(x: td.Value) -> td.Value:
        with td.source_line("model.txt", 12):
            return x + x[:3]

    with pytest.raises(td.KernelError, match=r"^model\.txt:12: "):
        run(function, X)


def test_use_tuning_reads_its_file(tmp_path: Path) -> None:
    (tmp_path / "notes").write_text("no timings\n")
    with pytest.raises(td.FileError, match="notes"):
        td.use_tuning(tmp_path / "notes")
