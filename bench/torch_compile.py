"""torch.compile with tandem against Inductor, on a CUDA GPU: kernel time, host time and the first compile.

    PYTHONPATH=python python3 bench/torch_compile.py [--only speed|compile] [--try "warps=8" ...]

A ratio above 1 means that tandem is quicker.
"""

from __future__ import annotations

import argparse
import importlib
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# Inputs rotate through several times the L2 cache.
ROTATED_BYTES, LEAST_CALLS, ROUNDS = 400e6, 16, 15
BACKENDS = ("tandem", "inductor")


def bias_gelu_residual(x: Tensor, residual: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(x + bias) + residual


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias)


@dataclass(frozen=True)
class Workload:
    function: Callable[..., Tensor]
    matrices: int
    vectors: int

    def inputs(self, shape: tuple[int, int], dtype: torch.dtype, device: str) -> list[Tensor]:
        shapes = [shape] * self.matrices + [shape[1:]] * self.vectors
        return [torch.randn(each, dtype=dtype, device=device) for each in shapes]


WORKLOADS = {
    each.function.__name__: each
    for each in (Workload(bias_gelu_residual, 2, 1), Workload(softmax, 1, 0), Workload(layer_norm, 1, 2))
}
SHAPES = (((8192, 4096), torch.bfloat16), ((16384, 768), torch.float16), ((8192, 1024), torch.float32))


def compiled(function: Callable[..., Tensor], backend: str, options: dict[str, Any] | None = None) -> Any:
    if backend == "tandem":
        importlib.import_module("tandem.torch")
    return torch.compile(function, backend=backend, fullgraph=True, dynamic=False, options=options or None)


def check(workload: Workload, inputs: Sequence[Tensor], result: Tensor) -> None:
    expected = workload.function(*(x.double() for x in inputs))
    rtol = max(torch.finfo(result.dtype).eps, 1e-5)
    torch.testing.assert_close(result.double(), expected, rtol=rtol, atol=rtol * float(expected.abs().mean()))


def capture(run: Callable[..., Tensor], workload: Workload, sets: Sequence[list[Tensor]]) -> tuple[Any, list[Tensor]]:
    """A graph of one call for each set of inputs, and its results, which keep the outputs rotating too."""
    run(*sets[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [run(*inputs) for inputs in sets]
    results[-1].fill_(math.nan)
    graph.replay()
    check(workload, sets[-1], results[-1])
    return graph, results


def replay_seconds(graph: Any) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # so that the timed one is queued before the GPU gets to it
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def host_seconds(run: Callable[..., Tensor], inputs: Sequence[Tensor], calls: int = 50) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        run(*inputs)
    return (time.perf_counter() - start) / calls


def compare_speed(name: str, shape: tuple[int, int], dtype: torch.dtype, settings: Sequence[str]) -> None:
    workload = WORKLOADS[name]
    count = math.ceil(ROTATED_BYTES / (math.prod(shape) * dtype.itemsize * workload.matrices))
    distinct = [workload.inputs(shape, dtype, "cuda") for _ in range(count)]
    sets = distinct * math.ceil(LEAST_CALLS / count)
    torch.compiler.reset()
    runs = [compiled(workload.function, "inductor")]
    for setting in settings:
        options = {key: int(value) for key, value in (word.split("=") for word in setting.split())}
        runs.append(compiled(workload.function, "tandem", options))
    graphs = [capture(run, workload, sets) for run in runs]
    rounds = [[replay_seconds(graph) / len(sets) for graph, _ in graphs] for _ in range(ROUNDS)]
    theirs, *ours = (statistics.median(times) * 1e6 for times in zip(*rounds, strict=True))
    their_host, our_host = (min(host_seconds(run, sets[0]) for _ in range(5)) * 1e6 for run in runs[:2])
    for setting, mine in zip(settings, ours, strict=True):
        row = f"{name} {str(dtype).removeprefix('torch.')} {shape[0]}x{shape[1]} {setting}"
        host = "" if mine is not ours[0] else f"   host {our_host:5.1f} us, Inductor {their_host:5.1f} us"
        print(f"{row:48} {mine:6.1f} us, Inductor {theirs:6.1f} us, ratio {theirs / mine:.3f}{host}", flush=True)


def first_call_seconds(name: str, backend: str, device: str) -> float:
    """From torch.compile to the first result, with the backend's imports. Dynamo's own are the same for both."""
    importlib.import_module("torch._dynamo")

    workload = WORKLOADS[name]
    inputs = workload.inputs(*SHAPES[0], device)
    float(inputs[0].sum())
    start = time.perf_counter()
    result = compiled(workload.function, backend)(*inputs)
    float(result[0, 0])
    seconds = time.perf_counter() - start
    check(workload, inputs, result)
    return seconds


def cold_seconds(name: str, backend: str, device: str) -> float:
    """In a new process whose caches are empty."""
    with tempfile.TemporaryDirectory() as folder:
        caches = ("TANDEM_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
        environment = os.environ | {cache: os.path.join(folder, cache) for cache in caches}
        command = [sys.executable, __file__, "--first-call", name, backend, device]
        return float(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout.split()[-1])


def compare_compiles() -> None:
    with ThreadPoolExecutor(max((os.cpu_count() or 1) // 2, 1)) as pool:
        jobs = {name: [pool.submit(cold_seconds, name, backend, "cuda") for backend in BACKENDS] for name in WORKLOADS}
    for name, pair in jobs.items():
        ours, theirs = (job.result() for job in pair)
        print(f"{'first compile of ' + name:48} {ours:6.2f} s,  Inductor {theirs:6.2f} s,  ratio {theirs / ours:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["speed", "compile"])
    parser.add_argument("--try", dest="settings", action="append", default=[""], help="further options to time")
    parser.add_argument("--first-call", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    # For one kernel, Inductor's pool of compilers costs more to start than it saves.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    if arguments.first_call:
        print(first_call_seconds(*arguments.first_call))
        return
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA GPU")
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__, flush=True)
    if arguments.only != "speed":
        compare_compiles()
    if arguments.only != "compile":
        for name in WORKLOADS:
            for shape, dtype in SHAPES:
                compare_speed(name, shape, dtype, arguments.settings)


if __name__ == "__main__":
    main()
