"""The Pallas ops that ship with JAX, and the kernels of PyTorch's Inductor, unedited."""

import functools
import itertools

import numpy as np
import pytest
from jax_support import MODES, assert_like_jax, jax, kernels_of, normal

import tandem.jax

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def shipped(module, name=None, **options):
    ops = pytest.importorskip(f"jax.experimental.pallas.ops.gpu.{module}", reason="JAX 0.12 ships these no more")
    op = getattr(ops, name or module)
    return functools.partial(op, interpret=True, **options)


def with_gradient(function):
    def both(*args):
        result, pull_back = jax.vjp(function, *args)
        return result, pull_back(args[0])

    return both


def attention(head, **options):
    arrays = [normal(1, 256, 2, head, dtype=np.float16, seed=n) for n in range(3)]
    return with_gradient(shipped("attention", "mha", sm_scale=0.125, **options)), arrays, 4e-3


def norm(name):
    return with_gradient(shipped(name)), [normal(2, 5, 200), normal(200), normal(200, seed=1)], 2e-5


def decoding():
    op = shipped("decode_attention", "gqa", k_splits=2, start_idx=np.int32([3, 0]), kv_seq_len=np.int32([100, 400]))
    return op, [normal(2, 4, 64), normal(2, 512, 2, 64), normal(2, 512, 2, 64, seed=1)], 1e-5


def paged():
    pages = normal(2, 16, 16, 64), normal(2, 16, 16, 64, seed=1)
    arrays = [normal(2, 4, 64), *pages, np.arange(16, dtype=np.int32)[::-1].reshape(2, 8), np.int32([50, 128])]
    return shipped("paged_attention", k_splits=2, pages_per_compute_block=2), arrays, 1e-5


CASES = {
    "softmax": lambda: (shipped("softmax"), [normal(3, 200)], 1e-6),
    "layer_norm": lambda: norm("layer_norm"),
    "attention": lambda: attention(64, segment_ids=None, causal=True),
    "paged": paged,
}
LARGE_CASES = {
    "rms_norm": lambda: norm("rms_norm"),
    "segments": lambda: attention(72, segment_ids=np.arange(256, dtype=np.int32)[None] // 100),
    "decoding": decoding,
}


@pytest.mark.parametrize("name", [*CASES, *(pytest.param(name, marks=pytest.mark.large) for name in LARGE_CASES)])
def test_a_shipped_op(name):
    function, arrays, tolerance = (CASES | LARGE_CASES)[name]()
    assert_like_jax(function, *arrays, tolerance=tolerance)


@pytest.mark.large
@pytest.mark.parametrize("name", CASES | LARGE_CASES)
def test_a_shipped_op_on_the_simulator(name):
    function, arrays, tolerance = (CASES | LARGE_CASES)[name]()
    assert_like_jax(function, *arrays, tolerance=tolerance, modes=["sim:sm_90a"])


def test_attention_is_parallel_and_loads_by_tma():
    q = normal(1, 256, 2, 64, dtype=np.float16)
    function = shipped("attention", "mha", segment_ids=None, causal=True)
    assert "sequential" not in kernels_of(function, q, q, q, target="ir")[0]
    assert "cp.async.bulk.tensor" in kernels_of(function, q, q, q, target="sm_90a")[0]


@pytest.mark.large
@pytest.mark.parametrize("mode", MODES[:2])
def test_inductors_kernels_over_its_sweep_of_inputs(mode, monkeypatch):
    torch = pytest.importorskip("torch")
    kinds = [
        lambda: torch.randn(10, 10),
        lambda: torch.randn(10, 10).T,
        lambda: torch.randn(20, 30)[10:, 10::2],
        lambda: torch.randn(10),
        lambda: torch.randn(1, 10, 1),
        lambda: torch.randn(1),
        lambda: torch.randn(10, 10, dtype=torch.float64),
        lambda: torch.arange(10, dtype=torch.int32),
    ]
    calls, real = [], tandem.jax._pallas_call.custom_call
    monkeypatch.setattr(tandem.jax._pallas_call, "custom_call", lambda *args: calls.append(0) or real(*args))
    has_x64 = jax.config.jax_enable_x64
    tandem.jax.enable(mode)
    try:
        for first, second in itertools.product(kinds, kinds):
            torch.compiler.reset()
            calls.clear()
            a, b = first(), second()
            before = a.clone(), b.clone()
            total = torch.compile(lambda a, b: a + b, options={"cpu_backend": "pallas"})(a, b)
            torch.testing.assert_close((total, a, b), (before[0] + before[1], *before), rtol=0, atol=0)
            assert calls
    finally:
        tandem.jax.disable()
        jax.config.update("jax_enable_x64", has_x64)
