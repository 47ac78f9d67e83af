"""Threads, signals, forks and the mock driver. Each case has a process of its own, so that a hang is a failure."""

import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from kernels import ROOT

import tandem as td

MOCK_DRIVER = ROOT / os.environ.get("TEST_BUILD", "build") / "tests/mock-cuda.so"
PRELUDE = """
import os, signal, threading, time
import numpy as np
import tandem as td
from kernels import add
x = np.ones(1 << 21, np.float32)
"""


def output_of(code: str, **settings: str) -> str:
    environment = os.environ | {"TANDEM_MODE": "interp", "OMP_NUM_THREADS": "4"} | settings
    environment["PYTHONPATH"] = str(Path(td.__file__).parents[1])
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    return subprocess.check_output(command, cwd=Path(__file__).parent, env=environment, text=True, timeout=120).strip()


@pytest.mark.parametrize("points", [1, 64])
def test_an_endless_call_lets_threads_run_and_ctrl_c_stop_it(points: int) -> None:
    code = f"""
        def spin(x, out):
            out[...] = td.while_loop(lambda n: n > 0, lambda n: n * x[0], 1.0)
        endless = td.pallas_call(spin, x[:{points}], grid={points}, out_specs=td.BlockSpec((1,), lambda i: i))
        endless.prepare(x[:1])
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            endless(x[:1])
        except KeyboardInterrupt:
            print("stopped", add(x, x).min())
    """
    assert output_of(code) == "stopped 2.0"


def test_threads_share_one_trace() -> None:
    code = """
        from concurrent.futures import ThreadPoolExecutor
        traces = []
        @td.pointwise
        def slow(x):
            traces.append(time.sleep(0.2))
            return x + 1
        with ThreadPoolExecutor(8) as pool:
            print(list(pool.map(lambda n: int(slow(x[:64] * n)[0]), range(8))), len(traces))
    """
    assert output_of(code) == "[1, 2, 3, 4, 5, 6, 7, 8] 1"


@pytest.mark.skipif(not MOCK_DRIVER.exists(), reason="the mock driver is not built")
def test_the_interpreter_takes_a_gpus_arrays_in_each_method() -> None:
    code = """
        from test_dlpack import GpuProducer
        for kernel in (add, td.pointwise(lambda x, y: x + y)):
            kernel = kernel.options(on="checked", like="sm_90a")
            for method in (kernel, kernel.view, lambda *args, out: td.assert_same(kernel, *args, out=out)):
                method(GpuProducer(), GpuProducer(3), out=(out := GpuProducer(2)))
                assert out.memory[:8].tolist() == [0, 1, 4, 3, 8, 5, 12, 7]
            assert kernel.time(GpuProducer(), GpuProducer(), out=GpuProducer()) > 0
        add(GpuProducer(), GpuProducer(), out=(out := GpuProducer()), on="sim:sm_90a")
        assert out.memory[:5].tolist() == [0, 2, 4, 6, 4]
        print("<html" in add.view(GpuProducer(), GpuProducer(), out=GpuProducer()).html)
    """
    assert output_of(code, TANDEM_CUDA_DRIVER=str(MOCK_DRIVER)) == "True"


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="there is no torch")
def test_lives_beside_torchs_threads_and_survives_a_fork() -> None:
    code = """
        add(x, x)
        import torch
        t = torch.ones(1 << 21)
        assert all(add(t.exp().log(), t).round().min() == 2 for _ in range(3))
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(add(x, x).min() + td.ops.max(x)))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert output_of(code) == "3"


def test_a_graph_captures_a_narrowing_store_and_fails_if_it_overflows() -> None:
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    code = """
        import torch
        total = td.pallas_call(lambda x, out: td.store(out, x[...].sum()), td.ShapeDtypeStruct((), td.int32))
        counts, graph = torch.ones(256, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
        total(counts)
        with torch.cuda.graph(graph):
            result = total(counts)
        for count in (3, 2**30):
            counts.fill_(count)
            try:
                graph.replay()
                print(result.item(), flush=True)
            except RuntimeError as error:
                print("illegal memory access" in str(error), flush=True)
        os._exit(0)
    """
    assert output_of(code, TANDEM_MODE="cuda").split() == ["768", "True"]
