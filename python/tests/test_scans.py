"""Scans and reductions by a function, sorts, and the ops that move elements: against NumPy, and alike in each mode."""

from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest

import tandem as td

MODES = ["interp", "checked", "sim:sm_90a"]


def results(function, *arrays, **options):
    """What `function` gives for whole arrays, which must be the same in every mode."""

    def body(operands):
        given = function(*(td.window(x)[...] for x in operands))
        for value in given if isinstance(given, tuple | list) else [given]:
            td.output(value.shape, value.dtype)[...] = value

    kernel = td.jit([lambda x: body([x]), lambda x, y: body([x, y])][len(arrays) - 1])
    found = [kernel.options(on=mode, **options)(*arrays) for mode in MODES]
    found = [each if isinstance(each, tuple) else (each,) for each in found]
    for other in found[1:]:
        same(other, found[0])
    return found[0]


def same(found, wanted):
    for x, y in zip(found, wanted, strict=True):
        assert x.dtype == y.dtype and x.shape == y.shape
        np.testing.assert_array_equal(*(z.astype(np.float32) if z.dtype.kind == "V" else z for z in (x, y)))


def integers(shape, dtype=np.int32, seed=0):
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(dtype)


def compose(f, g):
    return f[0] * g[0], g[0] * f[1] + g[1]


def in_turn(a, b, axis, reverse=False):
    steps = list(zip(np.moveaxis(a, axis, 0)[..., None], np.moveaxis(b, axis, 0)[..., None], strict=True))
    states = []
    for step in steps[::-1] if reverse else steps:
        states.append(compose(states[-1], step) if states else step)
    return [
        np.stack(each[::-1] if reverse else each, axis=0)[..., 0].transpose(
            np.argsort([axis, *np.delete(range(a.ndim), axis)])
        )
        for each in zip(*states, strict=True)
    ]


AXES = [((1,), 0), ((7,), 0), ((1024,), 0), ((64, 32), 0), ((5, 300), 1), ((33, 12), 0), ((3, 16, 6), 1)]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("shape", "axis"), AXES)
def test_a_scan_need_not_commute(shape, axis, reverse):
    a, b = integers(shape) | 1, integers(shape, seed=1)
    same(results(lambda *pair: td.associative_scan(compose, pair, reverse, axis), a, b), in_turn(a, b, axis, reverse))


@pytest.mark.parametrize(("shape", "axis"), AXES)
def test_a_reduction_need_not_commute(shape, axis):
    a, b = integers(shape) | 1, integers(shape, seed=1)
    wanted = [np.take(x, [-1], axis) for x in in_turn(a, b, axis)]
    same(results(lambda *pair: td.reduce(compose, pair, axis, keepdims=True), a, b), wanted)


def test_all_axes_reduce_in_row_major_order():
    a, b = integers((5, 6)) | 1, integers((5, 6), seed=1)
    same(results(lambda *pair: td.reduce(compose, pair), a, b), [x[-1] for x in in_turn(a.ravel(), b.ravel(), 0)])


@pytest.mark.parametrize("warps", [1, 8])
def test_floats_are_added_in_one_tree(warps):
    def tree(x):
        if len(x) < 2:
            return x
        out = x.copy()
        out[1::2] = tree(x[:-1:2] + x[1::2])
        out[2::2] = out[1:-1:2] + x[2::2]
        return out

    x = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    same(results(lambda x: td.associative_scan(td.add, x), x, warps=warps), [tree(x)])


def test_a_tile_too_big_for_registers():
    x = integers(9000)
    same(results(lambda x: td.associative_scan(td.add, x), x, warps=1), [x.cumsum(dtype=np.int32)])


def test_elements_may_be_trees_of_tiles_that_differ():
    Segment = namedtuple("Segment", "starts sums")

    def join(x, y):
        total = td.where(y.starts[:, None], y.sums["of"], x.sums["of"] + y.sums["of"])
        return Segment(x.starts | y.starts, {"of": total})

    x, starts = integers((20, 3), np.float64), np.arange(20) % 7 == 0
    found = results(lambda x, starts: td.associative_scan(join, Segment(starts, {"of": x})).sums["of"], x, starts)
    same(found, [np.concatenate([part.cumsum(0) for part in np.split(x, [7, 14])])])


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: td.associative_scan(lambda a, b: a < b, x), td.KernelError),
        (lambda x: td.associative_scan(lambda a, b: a[0], (x, x)), td.KernelError),
        (lambda x: td.associative_scan(lambda a, b: {"sum": a["x"]}, {"x": x}), td.KernelError),
        (lambda x: td.associative_scan(lambda a, b: 1 // 0, x), ZeroDivisionError),
        (lambda x: td.associative_scan(lambda a, b: a.reshape(7), x), td.KernelError),
        (lambda x: td.reduce(compose, (x, x[:2]), 0), td.KernelError),
        (lambda x: td.reduce(td.add, x, 2), td.KernelError),
        (lambda x: td.top_k(x, 5), td.KernelError),
        (lambda x: td.split(x, 3), td.KernelError),
        (lambda x: td.split(x, 2, 2), td.KernelError),
        (lambda x: td.split(x, [3, 1]), td.KernelError),
        (lambda x: td.concatenate([x], 2), td.KernelError),
        (lambda x: td.roll(x, (1, 2), (0, 1, 1)), td.KernelError),
        (lambda x: td.take_along_axis(x, td.arange(4), 0), td.KernelError),
        (lambda x: td.einsum("ij,jk->iq", x, x), td.KernelError),
        (lambda x: td.einsum("ij->ji", x, x), td.KernelError),
        (lambda x: td.einsum("i,jk", x, x), td.KernelError),
        (lambda x: td.einsum("ij,jk", x, x[:3]), td.KernelError),
    ],
)
def test_mistakes_are_refused(function, error):
    with pytest.raises(error):
        results(function, integers((4, 4), np.float32))


def awkward(shape, dtype):
    x = integers(shape, dtype)
    if np.dtype(dtype).kind in "fV":
        for n, special in enumerate([np.nan, np.inf, -np.inf, -0.0, -np.nan]):
            x.flat[n :: 11 + n] = special
    elif dtype is not bool:
        x.flat[::5], x.flat[1::7] = np.iinfo(dtype).max, np.iinfo(dtype).min
    return x


def descending_order(x, axis):
    x = x.astype(np.float32) if x.dtype.kind == "V" else x
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


SORTS = [
    ((1,), 0, np.float32),
    ((512,), 0, np.float32),
    ((3, 100), 1, ml_dtypes.bfloat16),
    ((21, 5), 0, np.float64),
    ((2, 19, 2), 1, np.int64),
    ((40,), 0, np.uint32),
    ((4, 9), 1, np.int8),
    ((13,), 0, bool),
]


@pytest.mark.parametrize(("shape", "axis", "dtype"), SORTS)
def test_sorts_are_stable_with_nan_on_top(shape, axis, dtype):
    x, k = awkward(shape, dtype), (shape[axis] + 8) // 9
    up = np.argsort(x.astype(np.float32) if x.dtype.kind == "V" else x, axis, kind="stable")
    down = descending_order(x, axis)
    best = np.take(down, range(k), axis)
    same(results(lambda x: (td.sort(x, axis), td.argsort(x, axis)), x), [np.take_along_axis(x, up, axis), up])
    found = results(lambda x: (td.sort(x, axis, descending=True), td.argsort(x, axis, descending=True)), x)
    same(found, [np.take_along_axis(x, down, axis), down])
    same(results(lambda x: td.top_k(x, k, axis), x), [np.take_along_axis(x, best, axis), best])


@pytest.mark.parametrize("shape", [(16, 128), (10, 24)])
@pytest.mark.parametrize(
    "expression",
    [
        "np.flip(x), np.flip(x, 0), np.flip(x, (-1,)), x[::-2, 20:3:-3], x[5::-1, ::-4]",
        "x[3], x[-1], x[:, 5], x[::2], x[:, 1::2], x[8:, 16:24], x[1:, :-1]",
        "np.roll(x, 3), np.roll(x, -5, 1), np.roll(x, (1, 200), (0, 1)), np.roll(x, x[0, 0], 0)",
        "np.take_along_axis(x, x % 19 - 9, 0), np.take_along_axis(x, x[:1, :5] % 7, 1)",
        "np.take_along_axis(x[:1], x[:, :3] % 7, 1)",
        "*np.split(x, 2), *np.split(x, [3, 20], 1)",
        "*np.split(x, array([2, -3])), np.roll(x, array([1, 2]), (0, 1)), np.roll(x, 1, ()), np.roll(x, (1, 2), 1)",
        "np.concatenate([x, x[0]], None), np.concatenate(x[:3]), np.cumsum(x, 1, dtype='int32')",
        "np.tril(x), np.triu(x, 2), np.tril(x, x[0, 0] % 3)",
        "np.concatenate(np.split(x, 2, 1)[::-1], 1), np.concatenate([x, x + 1, x[:3]])",
        "np.stack([x, -x], -1).reshape(-1, 2 * x.shape[1]), np.stack([x[n] * n for n in range(10)])",
        "np.stack([x[0, n % 7] for n in range(40)])",
    ],
)
def test_moves_as_numpy_does(expression, shape):
    def function(x, space=td):
        return eval(f"({expression},)", {"np": space, "array": np.array, "x": x * x + x})

    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    same(results(function, x), function(x, np))


@pytest.mark.parametrize("mode", MODES)
def test_a_ref_takes_negative_steps(mode):
    @td.jit
    def kernel(x):
        out = td.output((3, 1, 8), x.dtype)
        out[...] = 0
        rows = td.load(td.window(x), (slice(None, None, -2), None, ..., slice(None, None, -1)), mask=td.arange(8) < 7)
        td.store(out, (slice(None, None, -1), ...), rows, mask=td.arange(3)[:, None, None] > 0)

    x, wanted = integers((6, 8)), np.zeros((3, 1, 8), np.int32)
    wanted[::-1][1:, :, :7] = x[::-2, None, ::-1][1:, :, :7]
    same([kernel(x, on=mode)], [wanted])


@pytest.mark.parametrize(
    ("subscripts", "first", "second"),
    [
        ("bqd,bkd->bqk", (2, 16, 8), (2, 5, 8)),
        ("ij, jk", (3, 4), (4, 5)),
        ("kj,ji", (3, 4), (4, 5)),
        ("i,i", (9,), (9,)),
        ("i,j->ji", (3,), (4,)),
        ("abc,cbd->da", (2, 3, 4), (4, 3, 5)),
        ("...ij,...j->i...", (2, 1, 3, 4), (5, 4)),
        ("iij,jk->k", (3, 3, 4), (4, 2)),
        ("ij,ij->ij", (3, 1), (3, 4)),
        (",i", (), (3,)),
    ],
)
def test_einsum(subscripts, first, second):
    a, b = integers(first, np.float16), integers(second, np.float16, 1)
    same(results(lambda a, b: td.einsum(subscripts, a, b), a, b), [np.einsum(subscripts, a, b, dtype=np.float32)])


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.float16, ml_dtypes.bfloat16])
def test_a_saturating_cast_to_floats(dtype):
    x = np.array([0.3, -447, 465, -1e5, 3.4e38, np.inf, -np.inf, np.nan], np.float32)
    most = float(ml_dtypes.finfo(dtype).max)
    (found,) = (y.astype(np.float32) for y in results(lambda x: x.astype(dtype, saturate=True).astype("float32"), x))
    same([found], [np.clip(x, -most, most).astype(dtype).astype(np.float32)])


@pytest.mark.parametrize(("source", "dtype"), [("i4", "i1"), ("i4", "u1"), ("i1", "u8"), ("u8", "i8"), ("u1", "i2")])
def test_a_saturating_cast_to_integers(source, dtype):
    x, ends = awkward(16, source), np.iinfo(dtype)
    wanted = np.array([min(max(n, ends.min), ends.max) for n in x.tolist()], dtype)
    same(results(lambda x: x.astype(np.dtype(dtype), saturate=True), x), [wanted])


def test_draws_use_every_bit():
    def function(n):
        parts = (td.random_draws(7, n, dtype) for dtype in (td.uint8, td.int16, td.float32, td.float16))
        return td.random_bits(7, n), td.random_bits64(7, n), *parts

    old, bits, *parts = results(function, np.arange(64).reshape(4, 16))
    same([old], [(bits ^ bits >> 32).astype(np.uint32)])
    uniforms = (bits.view(np.uint32) >> 8).astype(np.float32) / 2**24, (bits.view(np.uint16) >> 5).astype("f2") / 2**11
    same(parts, [bits.view(np.uint8), bits.view(np.int16), *uniforms])


def test_normal_draws_are_standard_and_independent():
    @td.jit
    def kernel(n):
        td.output((2 << 14,), td.float32)[...] = td.random_normal_draws(1, td.window(n)[...])

    x = kernel(np.arange(1 << 14))
    assert abs(x.mean()) < 0.02 and abs(x.std() - 1) < 0.02 and abs((x**4).mean() - 3) < 0.2
    assert abs((x[::2] * x[1::2]).mean()) < 0.03


def ragged(function, **options):
    @td.jit
    def kernel(x):
        td.output(x.shape, x.dtype, block=16, index=0)[...] = function(td.window(x, block=16, index=0, **options)[...])

    return kernel(-np.arange(1, 12, dtype=np.float32), on="checked")


@pytest.mark.parametrize(
    ("function", "fill"),
    [
        (lambda x: td.associative_scan(td.maximum, x, reverse=True), -np.inf),
        (lambda x: td.reduce(td.multiply, x) * x, 1),
        (lambda x: td.sort(-x), -np.inf),
        (lambda x: td.top_k(x, 2)[0].min() + x, -np.inf),
        (td.flip, 0),
    ],
)
def test_the_checked_mode_follows_padding(function, fill):
    ragged(function, fill=fill)
    with pytest.raises(td.FindingError):
        ragged(function)


def test_padding_after_a_scan_is_no_finding():
    same([ragged(lambda x: td.associative_scan(td.maximum, x))], [np.full(11, -1, np.float32)])
