"""Arrays on a GPU, and each framework's current stream."""

import contextlib
import gc
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest
from kernels import add, histogram, increment, run_examples

import tandem as td

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

try:
    add.options(on="cuda")
except td.NoDeviceError as absence:
    pytestmark = pytest.mark.skip(reason=str(absence))

COUNT = 1000
SPIN_CYCLES = 200_000_000  # about a tenth of a second


@pytest.fixture
def torch() -> Any:
    return pytest.importorskip("torch")


@contextlib.contextmanager
def capture(torch: Any) -> Iterator[Any]:
    """Strict for this thread alone: once JAX has started, a thread of its own polls its streams now and then."""
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
        yield graph


def test_torch_tensors_stay_on_the_gpu(torch: Any) -> None:
    x, y = torch.randn(2, 2 * COUNT, device="cuda")
    assert torch.equal(add(x[1::2], y[:COUNT]), x[1::2] + y[:COUNT])
    assert torch.equal(add(x.bfloat16(), y.bfloat16()), x.bfloat16() + y.bfloat16())
    assert add(x[:0], y[:0]).shape == (0,)
    with pytest.raises(td.ArgumentError, match="one place"):
        add(x, y.cpu())


def test_the_interpreter_takes_a_gpus_arrays(torch: Any) -> None:
    x = torch.zeros(2 * COUNT, device="cuda")
    assert torch.equal(add(x + 1, x + 2, on="checked"), x + 3)
    increment(x[::2], on="interp")
    assert x.tolist() == [1, 0] * COUNT
    assert "add" in add.view(x, x).html


def test_work_goes_on_torchs_current_stream(torch: Any) -> None:
    x, out = torch.zeros(2, COUNT, device="cuda")
    add(x, x, out=out)
    torch.cuda._sleep(1)
    x.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SPIN_CYCLES)
        x.fill_(2)
        add(x, x, out=out)
        assert out.tolist() == [4] * COUNT


def test_a_graph_captures_calls(torch: Any) -> None:
    x = torch.zeros(COUNT, device="cuda")
    add.prepare(x, x)
    with capture(torch) as graph:
        out = add(add(x, x), x)
    for value in (1, 5):
        x.fill_(value)
        graph.replay()
        assert out.tolist() == [3 * value] * COUNT


def affine(x: Any, shift: int) -> Any:
    """Its kernel is dropped as soon as it is launched."""
    return td.pallas_call(lambda x, out: td.store(out, x[...] * 2 + shift), x)(x)


def test_a_graph_outlives_its_kernels(torch: Any) -> None:
    x = torch.ones(COUNT, device="cuda")
    affine(x, 1)
    with capture(torch) as graph:
        out = td.pointwise(lambda x: -x)(affine(x, 1))
        gc.collect()
    for shift in range(2, 5):
        assert affine(x, shift)[0] == 2 + shift
    gc.collect()
    x.fill_(3)
    graph.replay()
    assert out.tolist() == [-7] * COUNT


def test_queued_work_outlives_its_kernels_and_temporaries(torch: Any) -> None:
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.ones(COUNT, device="cuda")
        affine(x, 1)
        torch.cuda._sleep(10 * SPIN_CYCLES)
        out = affine(affine(x + 1, 1), 1)
        gc.collect()
        reused = [torch.full_like(x, -1) for _ in range(4)]
        assert (out.tolist(), sum(reused)[0]) == ([11] * COUNT, -4)


def test_each_replay_zeroes_a_new_output_and_copies_an_overlapped_input(torch: Any) -> None:
    keys, x = torch.tensor([0, 1, 1, 3], device="cuda"), torch.zeros(COUNT + 1, device="cuda")
    histogram.prepare(keys)
    add(x[:-1], x[:-1], out=x[1:])
    with capture(torch) as graph:
        counts = histogram(keys)
        add(x[:-1], x[:-1], out=x[1:])
    for _ in range(2):
        x.copy_(torch.arange(COUNT + 1))
        graph.replay()
        assert counts.tolist() == [1, 2, 0, 1] + [0] * 60
        assert x[1:].tolist() == list(range(0, 2 * COUNT, 2))


def test_autograd_sees_a_call_on_the_gpu(torch: Any) -> None:
    w, x = torch.ones(COUNT, device="cuda", requires_grad=True), torch.ones(COUNT, device="cuda")
    loss = (w * x).sum()
    increment(x)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with pytest.raises(td.UnsupportedError, match="no gradient"):
        add(w, x).sum().backward()
    view = x[4:]
    x.untyped_storage().resize_(0)
    with pytest.raises(BufferError, match="freed"):
        add(view, view)


def test_the_readmes_gemm(torch: Any) -> None:
    gemm = run_examples("README.md")["gemm"]
    a, b = (torch.randint(-3, 4, (rows, 512), device="cuda").half() for rows in (200, 300))
    assert torch.equal(td.assert_same(gemm, a, b, exact=True), (a.double() @ b.double().T).half())


def test_cupy_arrays_and_streams() -> None:
    cupy = pytest.importorskip("cupy")
    x = cupy.asarray(np.arange(COUNT, dtype=np.float32))
    result = add(x, x[::-1])
    assert isinstance(result, cupy.ndarray)
    assert result.tolist() == [COUNT - 1] * COUNT
    increment.prepare(x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        increment(x)
        graph = stream.end_capture()
        assert x.get()[0] == 0
        graph.launch(stream)
        graph.launch(stream)
        assert x.get()[0] == 2


def test_jax_arrays_never_change() -> None:
    jax = pytest.importorskip("jax")
    x = jax.numpy.arange(COUNT, dtype="float32")
    assert x.device.platform == "gpu"
    result = add(x, x)
    assert isinstance(result, jax.Array)
    assert result.device == x.device
    np.testing.assert_array_equal(result, 2 * np.arange(COUNT))
    np.testing.assert_array_equal(increment(x), np.arange(COUNT) + 1)
    np.testing.assert_array_equal(x, np.arange(COUNT))


def test_frameworks_mix(torch: Any) -> None:
    cupy = pytest.importorskip("cupy")
    with torch.cuda.stream(torch.cuda.Stream()):
        result = add(torch.ones(COUNT, device="cuda"), cupy.asarray(np.full(COUNT, 2, np.float32)))
        assert result.tolist() == [3] * COUNT
