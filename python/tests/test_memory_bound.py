"""Kernels that memory bounds: those of bench/suite/memory, and others that take the same paths in the generator.

Each runs on a device, and must give the bits of the interpreter when that follows the device's order."""

import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tandem as td

sys.path.insert(0, str(Path(__file__).parents[2]))
from bench.suite.memory import rows, scans, streams

BF16, F32 = ml_dtypes.bfloat16, np.float32
TARGETS = {device.mode: device.target for device in td.devices() if device.mode == "cuda:0"}
TARGETS |= {"sim:sm_90a": "sm_90a", "sim:sm_80": "sm_80"}
on_devices = pytest.mark.parametrize("mode", TARGETS)


def normal(*shape, dtype=F32):
    return np.random.default_rng(sum(shape)).standard_normal(shape, F32).astype(dtype)


def integers(end, *shape, dtype=np.int64):
    return np.random.default_rng(sum(shape)).integers(0, end, shape).astype(dtype)


def outputs(kernel, arrays, params):
    results = kernel(*(array.copy() for array in arrays), **params)
    return [np.asarray(result) for result in (results if isinstance(results, (tuple, list)) else [results])]


def run(mode, kernel, *arrays, **params):
    got = outputs(kernel.options(on=mode, watchdog=True), arrays, params)
    wanted = outputs(kernel.options(on="interp", like=TARGETS[mode]), arrays, params)
    for a, b in zip(got, wanted, strict=True):
        is_nan = b != b
        np.testing.assert_array_equal(a != a, is_nan)
        np.testing.assert_array_equal(a[~is_nan].view(f"u{a.itemsize}"), b[~is_nan].view(f"u{b.itemsize}"))
    return got[0]


def source(kernel, *arrays, **params):
    return kernel.emit(*arrays, target="sm_90a", **params)


def plan(kernel, *arrays, **params):
    return kernel.explain(*arrays, target="sm_90a", **params)


@on_devices
def test_the_suite(mode):
    a, b = np.abs(normal(2, 70, 136, dtype=BF16)) / BF16(4), normal(2, 70, 136, dtype=BF16)
    steps = run(mode, scans.recurrence_steps, a, b)
    np.testing.assert_array_equal(run(mode, scans.recurrence_steps, a, b, width=64, unroll=True), steps)
    np.testing.assert_array_equal(run(mode, scans.recurrence_tiles, a, b, steps=8), steps)
    x = normal(3, 4096, dtype=BF16)
    run(mode, rows.add_rmsnorm_quant, x, x[::-1], x[0])
    run(mode, scans.causal_conv_silu, normal(1, 6, 2104, dtype=BF16), normal(6, 4, dtype=BF16), normal(6, dtype=BF16))
    run(mode, rows.top_p_sample, np.abs(normal(1, 3000)) / 2400, np.abs(normal(3000))[None], piece=1024)
    np.testing.assert_array_equal(run(mode, streams.transpose, a[0]), a[0].T)


# Reductions


@on_devices
@pytest.mark.parametrize("split", [0, 1, 2, 3, 37, 1024])
def test_any_split_has_a_stated_order(mode, split):
    x = normal(300 if split else 8200, 20)
    got = run(mode, streams.column_sum.options(split=split), x, rows=8 if split else 128)
    np.testing.assert_allclose(got, x.sum(0, np.float64), atol=1e-3)


@on_devices
def test_large_sums_of_many_parts_are_folded_by_many_blocks(mode):
    x = normal(1_300_001)
    np.testing.assert_allclose(run(mode, streams.full_sum, x), x.sum(dtype=np.float64), atol=0.05)


def test_the_default_split_follows_the_sizes():
    def parts(m, n):
        text = plan(streams.column_sum, td.ShapeDtypeStruct((m, n), td.float32))
        return int(text.split("split=")[1].split()[0])

    assert [parts(128, 64), parts(1024, 64), parts(65536, 1024), parts(65536, 65536)] == [1, 8, 16, 1]


def test_a_grid_that_cannot_fill_a_gpu_is_a_slow_path():
    x = td.ShapeDtypeStruct((65536, 1024), td.float32)
    assert plan(streams.column_sum, x).endswith("Slow paths\n  none\n")
    assert "16 blocks" in plan(streams.column_sum.options(split=1), x).split("Slow paths")[1]


@on_devices
@pytest.mark.parametrize("dtype", [F32, np.float64, np.int8, np.uint32, bool])
@pytest.mark.parametrize("split", [0, 5])
def test_ready_reductions_of_long_rows(mode, dtype, split):
    x = (normal(2, 70_001) * 20).astype(np.int32).astype(dtype)
    for name in "sum", "min", "max", "argmin", "argmax":
        got = run(mode, getattr(td.ops, name).options(split=split), x)
        np.testing.assert_array_equal(got, getattr(x, name)(1), name)


@on_devices
@pytest.mark.parametrize("dtype", [F32, np.float64])
def test_a_split_search_finds_the_first_nan_and_takes_zeros_as_equal(mode, dtype):
    x = np.zeros((3, 40_000), dtype)
    x[0, [9000, 30_000]], x[0, 100] = np.nan, np.inf
    x[1, :20_000] = -0.0
    x[2] = -np.inf
    for name in "argmin", "argmax":
        np.testing.assert_array_equal(run(mode, getattr(td.ops, name).options(split=3), x), [9000, 0, 0])


@on_devices
def test_a_search_of_64_bit_elements_is_split(mode):
    x = integers(500, 9000, 70) - 2**62
    x[:, 3], x[-1, 4] = np.iinfo(np.int64).min, 5
    np.testing.assert_array_equal(run(mode, td.ops.argmax, x, axis=0), x.argmax(0))
    assert "split=256" in plan(td.ops.argmin, td.ShapeDtypeStruct((2**27,), td.float64))


@td.jit
def extremes(x):
    row = td.window(x, block=tuple(map(int, x.shape)), index=(0, 0))[...]
    for result in row.min(1), row.max(1), row.argmin(1), row.argmax(1), row.sum(1, dtype=x.dtype):
        td.output(result.shape, result.dtype)[...] = result


@on_devices
@pytest.mark.parametrize("dtype", [F32, BF16, np.float16, np.int32, np.uint32])
@pytest.mark.parametrize(("warps", "length"), [(1, 256), (8, 1000), (32, 1024)])
def test_a_warp_folds_in_one_instruction(mode, dtype, warps, length):
    x = any_bits(dtype, 8, length)
    if dtype not in (np.int32, np.uint32):
        x[:6] = normal(6, length)
        x[0], x[1], x[2], x[3] = -np.abs(x[0]), 0.0, -0.0, -np.inf
        x[1, 77], x[2, 77], x[4, 99], x[5, 99] = -0.0, 0.0, np.nan, -np.nan
    np.testing.assert_array_equal(run(mode, extremes.options(warps=warps), x).astype(float), x.astype(float).min(1))
    assert "redux.sync" in source(extremes.options(warps=warps), x)


# Loads ahead


@td.jit
def running_sum(x, *, take: int = 1):
    """A loop of unknown length, with a small load at each step."""
    j = td.parallel(td.cdiv(x.shape[1], 64))
    spec = dict(block=(td.WHOLE, 64), index=(0, j))
    ref, out = td.window(x, **spec), td.output(x.shape, x.dtype, **spec)
    total = td.variable(td.zeros((take, 64), x.dtype))
    for t in td.loop(0, x.shape[0] // take):
        total[...] += ref[td.ds(t * take, take), :]
        out[td.ds(t * take, take), :] = total[...]


@on_devices
@pytest.mark.parametrize("stages", [0, 1, 2, 5])
@pytest.mark.parametrize(("shape", "take"), [((200, 72), 1), ((150, 67), 3), ((2, 64), 1)])
def test_loops_with_no_dot_load_ahead(mode, stages, shape, take):
    x = integers(9, *shape, dtype=np.int32)
    got = run(mode, running_sum.options(stages=stages), x, take=take)
    np.testing.assert_array_equal(got, x.reshape(-1, take, shape[1]).cumsum(0).reshape(shape))


def test_only_a_few_blocks_batch_their_loads_and_their_own_stores_need_no_barrier():
    few, many = (td.ShapeDtypeStruct((4096, n), td.int32) for n in (1024, 2**20))
    assert "cp.async.bulk" in source(running_sum, few)
    assert "cp.async" not in source(running_sum, many) + source(running_sum.options(stages=1), few)
    assert "barrier.sync" not in source(running_sum, many)
    assert "stages=5" in plan(running_sum.options(stages=5), many)


@td.jit
def drift(x, *, shift: int):
    """Each step reads what other threads stored in the last one."""
    ref, out = td.window(x), td.output((x.shape[0] * 2,), x.dtype)
    out[...] = 0
    for t in td.loop(0, 5):
        out[td.ds(t * shift, 512)] += ref[...]


@on_devices
@pytest.mark.parametrize("shift", [0, 1, 128])
def test_stores_that_may_meet_keep_their_barrier(mode, shift):
    x = integers(9, 512, dtype=np.int32)
    wanted = sum(np.pad(x, (t * shift, 512 - t * shift)) for t in range(5))
    np.testing.assert_array_equal(run(mode, drift, x, shift=shift), wanted)


# Atomics


@on_devices
@pytest.mark.parametrize("dtype", [F32, np.float16, BF16])
@pytest.mark.parametrize("width", [600, 602, 601])
def test_scattered_sums_of_any_width(mode, dtype, width):
    ids, dy, wanted = integers(20, 37), integers(4, 37, width, dtype=BF16), np.zeros((20, width), F32)
    np.add.at(wanted, ids, dy.astype(F32))
    np.testing.assert_array_equal(run(mode, streams.embedding_bwd, ids, dy, np.zeros((20, width), dtype)), wanted)


def test_scattered_sums_are_vectors():
    for dtype, form in (F32, "v4.f32"), (BF16, "v4.bf16x2"):
        assert form in source(streams.embedding_bwd, integers(9, 8), normal(8, 512), np.zeros((9, 512), dtype))


@on_devices
def test_atomics_on_scratch_stay_in_shared_memory(mode):
    x, counts = integers(256, 70_001, dtype=np.int32), np.zeros(256, np.int32)
    np.testing.assert_array_equal(run(mode, streams.histogram_private, x, counts), np.bincount(x))
    assert "workspace" not in source(streams.histogram_private, x, counts)


@td.jit
def add_products(a, b, total):
    i, a_ref, b_ref = td.parallel(2), td.window(a), td.window(b)
    out = td.output(total.shape, total.dtype, block=(64, 64), index=(0, 0), alias=total)
    for t in td.loop(0, 3):
        k = td.ds((i * 3 + t) * 32, 32)
        td.atomic_add(out, td.dot(a_ref[:, k], b_ref[k, :]).astype(total.dtype))


@on_devices
@pytest.mark.parametrize("dtype", [F32, np.float16, BF16])
def test_atomic_sums_of_a_tile_go_by_tma(mode, dtype):
    a, b, total = (
        integers(2, 64, 192, dtype=np.float16),
        integers(2, 192, 64, dtype=np.float16),
        np.ones((60, 56), dtype),
    )
    wanted = (a.astype(F32) @ b.astype(F32))[:60, :56] + 1
    np.testing.assert_array_equal(run(mode, add_products, a, b, total), wanted)
    assert "cp.reduce.async.bulk.tensor" in source(add_products, a, b, total)


# Arithmetic


def on_rows(function):
    @td.jit
    def kernel(x, y):
        i = td.parallel(td.cdiv(x.shape[0], 8))
        result = function(*(td.window(v, block=(8, v.shape[1]), index=(i, 0))[...] for v in (x, y)))
        td.output(x.shape, result.dtype, block=result.shape, index=(i, 0))[...] = result

    return kernel


def any_bits(dtype, *shape):
    return integers(256, *shape[:-1], shape[-1] * np.dtype(dtype).itemsize, dtype=np.uint8).view(dtype)


@on_devices
@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_pairs_of_16_bit_floats_keep_their_bits(mode, dtype):
    @on_rows
    def function(a, b):
        return td.maximum(td.fma(a, b, a) - b, td.minimum(a * b, a + b))

    x = np.concatenate([any_bits(dtype, 8, 512), normal(8, 512, dtype=dtype)])
    run(mode, function, x, x[:, ::-1].copy())
    assert "f16x2 " in source(function, x, x)


@on_devices
@pytest.mark.parametrize("dtype", [td.float8_e4m3fn, td.float8_e5m2])
@pytest.mark.parametrize("limit", [None, 448.0, 1e5])
def test_pairs_of_8_bit_floats_keep_their_bits(mode, dtype, limit):
    @on_rows
    def function(a, _):
        return (td.clip(a, -limit, limit) if limit else a).astype(dtype).astype(td.float32)

    x = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(F32).reshape(128, 512)
    run(mode, function, x, x)


@on_devices
def test_a_shared_reciprocal_gives_the_rounded_quotient(mode):
    @on_rows
    def function(a, b):
        return a / b

    x = np.concatenate([any_bits(F32, 64, 512), normal(128, 512), normal(64, 512) * F32(2.0**-98)])
    y = np.concatenate([any_bits(F32, 64, 1), np.abs(normal(192, 1))])
    x[:, ::7], x[:, ::11] = 0.0, -0.0
    y[64:72, 0] = 0, -0.0, np.inf, np.nan, -3, 2 - 2**-23, 2.0**-126, 2.0**127
    run(mode, function, x, y)
    assert source(function, x, y).count("fma_f32(") > 8


@td.jit
def neighbours(x, *, before: int):
    spec = td.BlockSpec((td.Element(1024 + 2 * before, (before, before)),), lambda i: (i * 1024,), fill=7)

    def kernel(ref, out):
        out[...] = ref[:1024] + ref[2 * before :] * ref[before : before + 1024]

    return td.pallas_call(
        kernel, x, grid=(td.cdiv(x.shape[0], 1024),), in_specs=[spec], out_specs=td.BlockSpec((1024,), lambda i: (i,))
    )(x)


@on_devices
@pytest.mark.parametrize(("dtype", "before"), [(np.int8, 1), (np.int16, 3), (np.int32, 6), (np.int16, 9)])
def test_shifted_windows_keep_vector_loads(mode, dtype, before):
    x = integers(9, 2064, dtype=dtype)
    padded = np.pad(x, before, constant_values=7)
    np.testing.assert_array_equal(run(mode, neighbours, x, before=before), padded[:2064] + padded[2 * before :] * x)
    assert f"*(td_i{8 * x.itemsize} *)" not in source(neighbours, x, before=before)


# Long rows


@on_devices
@pytest.mark.parametrize("length", [32776, 50257, 51201, 65536, 140_000])
def test_a_long_row_is_shared(mode, length):
    x, targets = normal(2, length, dtype=BF16), np.array([5, length - 1])
    run(mode, td.ops.layer_norm, x, x[0], x[1])
    wide = x.astype(np.float64)
    loss = np.log(np.exp(wide).sum(1)) - wide[[0, 1], targets]
    np.testing.assert_allclose(run(mode, rows.cross_entropy, x, targets), loss, rtol=1e-5)
    assert "one for each cluster" in plan(rows.cross_entropy, x, targets)


@on_devices
def test_rows_wait_for_their_reductions_as_they_were_loaded(mode):
    x, w = normal(2, 20_001, dtype=BF16), normal(160, dtype=BF16)
    run(mode, rows.distillation, x, x[::-1].copy())
    run(mode, rows.group_norm_silu, normal(1, 10, 2048, dtype=BF16), w[:10], w[10:20], groups=2)
    assert "as they were loaded" in plan(rows.distillation, x, x)
    assert "as they were loaded" not in plan(td.ops.softmax, x.astype(F32))


@td.jit
def compare_indices(bounds):
    i, index = td.parallel(bounds.shape[0]), td.arange(4096) - 7
    bound = td.window(bounds, block=(None,), index=i)[...]
    tests = index == bound, index != bound, index < bound, index <= bound, bound < index, bound <= index
    bits = sum(test.astype(td.int32) << n for n, test in enumerate(tests))
    td.output((bounds.shape[0], 4096), td.int32, block=(None, 4096), index=(i, 0))[...] = bits


@on_devices
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_indices_compare_with_any_bound(mode, dtype):
    limits = np.iinfo(dtype)
    run(
        mode,
        compare_indices,
        np.array([limits.min, -8, -7, 0, 5, 4088, 4089, 2**29, limits.max // 2 + 9, limits.max], dtype),
    )


# Compile time


@td.jit
def updates(x, *, count: int):
    i = td.parallel(td.cdiv(x.shape[0], 1024))
    out = td.output(x.shape, x.dtype, block=(1024,), index=i)
    out[...] = td.window(x, block=(1024,), index=i, fill=0)[...]
    for k in range(count):
        out[...] = out[...] + k


@on_devices
def test_unrolled_updates_of_a_block_stay_in_registers(mode):
    x = integers(9, 1500, dtype=np.int32)
    np.testing.assert_array_equal(run(mode, updates, x, count=100), x + 4950)
    assert source(updates, x, count=100).count(" *)") == source(updates, x, count=0).count(" *)")


@td.jit
def sum_of_stored(x):
    out = td.output(x.shape, x.dtype, block=(64,), index=0, fill=0)
    out[...] = td.window(x, block=(64,), index=0, fill=0)[...] + 1
    out[...] = out[...] * 2
    out[...] = out[...] + out[...].sum()


@on_devices
def test_a_forwarded_store_is_still_lost_past_the_edge(mode):
    np.testing.assert_array_equal(run(mode, sum_of_stored, np.zeros(50, np.int32)), np.full(50, 102))
