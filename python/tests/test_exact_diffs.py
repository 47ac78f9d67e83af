"""With default settings, every ready op and every kernel of bench/suite without float atomics passes an exact diff."""

import sys
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tandem as td

pytest.importorskip("torch")
pytest.importorskip("triton")
sys.path.insert(0, str(Path(__file__).parents[2]))
from bench.suite import tensor
from bench.suite.memory import __main__ as memory

F16, BF16, F32, E4M3 = np.float16, ml_dtypes.bfloat16, np.float32, ml_dtypes.float8_e4m3fn
READY = [name for name, op in vars(td.ops).items() if isinstance(op, td.Kernel)]
FLOAT_ATOMICS = {"embedding_bwd", "embedding_bwd_bf16", "column_sum/atomics"}
needs_gpu = pytest.mark.skipif(all(each.mode != "cuda:0" for each in td.devices()), reason="there is no CUDA GPU")
on_devices = pytest.mark.parametrize("mode", ["sim:sm_90a", pytest.param("cuda", marks=needs_gpu)])


def normal(dtype, *shape):
    return np.random.default_rng(shape).standard_normal(shape, F32).astype(dtype)


def exactly(mode, kernel, *arrays, **params):
    return td.assert_same(partial(kernel.options(on=mode), **params), *arrays, exact=True)


def attention_call(name, dtype, scale):
    q, o, grad = normal(dtype, 3, 1, 2, 70 * scale, 64)
    k, v = normal(dtype, 2, 1, 1, 150 * scale, 64)
    lse, delta = normal(F32, 2, *q.shape[:3]) + 5
    if name == "attention_merge":
        return (normal(F32, 3, *q.shape), normal(F32, 3, *q.shape[:3])), {}
    if name.startswith("attention_backward"):
        return (q, k, v, delta if name.endswith("kv") else o, lse, grad), {"causal": True}
    return (q, k, v), {"parts": 2} if name == "attention_parts" else {"causal": True}


def gemm_call(name, dtype, scale):
    m, n, k = 70, 128 * scale, 256 * scale
    if name == "scaled_gemm":
        return (normal(E4M3, m, k), normal(E4M3, n, k), normal(F32, m, 2 * scale), normal(F32, scale, 2 * scale)), {}
    if name == "grouped_gemm":
        return (normal(dtype, m, k), normal(dtype, 3, n, k), np.int32([9, 9, m])), {"a_rows": np.arange(m)[::-1]}
    return (normal(dtype, m, k), normal(dtype, n, k)), {}


def call_of(name, dtype, scale):
    """Ragged arguments for a ready op. Those of scale 8 are large enough to be split among blocks."""
    if name.startswith("attention"):
        return attention_call(name, dtype, scale)
    if name.endswith("gemm"):
        return gemm_call(name, dtype, scale)
    x = normal(dtype, 3, 777 * scale**2 * 2)
    return ((x, x[0]) if name in ("prelu", "layer_norm", "rms_norm") else (x,)), {}


def check_ready_op(name, mode, dtype, scale):
    op, (arrays, params) = getattr(td.ops, name), call_of(name, dtype, scale)
    if name != "attention_backward":
        exactly(mode, op, *arrays, **params)
        return
    # It has no plan of its own to diff.
    target = mode.removeprefix("sim:") if mode != "cuda" else next(d.target for d in td.devices() if d.mode == "cuda:0")
    predicted = op.options(on="interp", like=target)(*arrays, **params)
    assert [x.tobytes() for x in op(*arrays, **params, on=mode)] == [x.tobytes() for x in predicted]


@pytest.mark.parametrize("name", READY)
def test_a_ready_op_on_the_simulator(name):
    check_ready_op(name, "sim:sm_90a", BF16, 1)


@needs_gpu
@pytest.mark.parametrize("name", READY)
@pytest.mark.parametrize("dtype", [F16, BF16, F32])
@pytest.mark.parametrize("scale", [1, 8])
def test_a_ready_op_on_a_gpu(name, dtype, scale):
    check_ready_op(name, "cuda", dtype, scale)


def check_memory_case(name, mode, device):
    case = memory.load(name, device)
    for way, function in case.ours.items():
        if memory.label(name, way) not in FLOAT_ATOMICS:
            memory.bind(case, partial(function, partial(exactly, mode)))()


each_memory_case = pytest.mark.parametrize("name", [name for name in memory.NAMES if name not in FLOAT_ATOMICS])


@on_devices
@each_memory_case
def test_a_case_bound_by_memory(name, mode):
    check_memory_case(name, mode, "cpu")


@needs_gpu
@pytest.mark.large
@each_memory_case
def test_a_case_bound_by_memory_at_full_size(name):
    check_memory_case(name, "cuda", "cuda")


@needs_gpu
@pytest.mark.parametrize("name", tensor.NAMES)
@pytest.mark.parametrize("full", [False, pytest.param(True, marks=pytest.mark.large)], ids=["small", "full"])
def test_a_case_bound_by_tensor_cores(name, full):
    """At full size, a sample of the grid's points."""

    def diff(kernel, *arrays, **params):
        return td.assert_same(partial(kernel, **params), *arrays, exact=True, sample=4 * full)

    next(tensor.contenders(tensor.load(name, "cuda", full), diff))[1]()
