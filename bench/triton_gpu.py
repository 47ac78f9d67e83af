"""Triton kernels on a GPU: Triton's compiler against tandem's, launch by launch, with their results compared.

usage: triton_gpu.py FOLDER [PROGRAM ...], where FOLDER holds Triton's tutorials, prelu.py and gemm.py. The packages
fla and liger_kernel must be importable. Each program runs in a process of its own, and one at a time is timed."""

import functools
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any, TypeVar

import torch
import triton
import triton_kernels
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction
from triton_sources import definitions

import tandem as td
import tandem.triton

FOLDER = Path(sys.argv[1])
MOST_CONFIGS = int(os.environ.get("MOST_CONFIGS", "7"))  # of an autotuned kernel, spread over its list
T = TypeVar("T")
TURN = multiprocessing.Lock()


def random(*shape: int, dtype: torch.dtype = torch.bfloat16, grad: bool = False) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype, requires_grad=grad)


def half(*shape: int, grad: bool = False) -> torch.Tensor:
    return random(*shape, dtype=torch.float16, grad=grad)


def backward(result: Any) -> None:
    first = result[0] if isinstance(result, tuple) else result
    first.backward(torch.randn_like(first))


def gemm(rows: int) -> None:
    definitions(FOLDER, "gemm.py").run(half(rows, 4096), half(2048, 4096))


def pointwise() -> None:
    x = random(1 << 25, dtype=torch.float32)
    definitions(FOLDER, "01-*").add(x, x.clone())
    definitions(FOLDER, "04-*").seeded_dropout(x, 0.5, 123)
    definitions(FOLDER, "prelu.py").prelu(x.view(32, 256, 64, 64), random(256, dtype=torch.float32))


def rows() -> None:
    x, kernel = random(8192, 4000, dtype=torch.float32), definitions(FOLDER, "02-*").softmax_kernel
    kernel[(8192,)](torch.empty_like(x), x, 4000, 4000, 8192, 4000, 4096, 2, num_warps=8)
    x, w, b = half(8192, 4096, grad=True), half(4096, grad=True), half(4096, grad=True)
    backward(definitions(FOLDER, "05-*").layer_norm(x, (4096,), w, b, 1e-5))


def matmul() -> None:
    definitions(FOLDER, "03-*").matmul(half(4096, 4096), half(4096, 4096))


def attention() -> None:
    q, k, v = (half(4, 16, 2048, 64, grad=True) for _ in range(3))
    backward(definitions(FOLDER, "06-*").attention(q, k, v, True, 0.125, False))


def liger_layers() -> None:
    from liger_kernel.ops.geglu import LigerGELUMulFunction
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction
    from liger_kernel.ops.swiglu import LigerSiLUMulFunction

    x, w = random(8192, 4096, grad=True), random(4096, grad=True)
    backward(LigerRMSNormFunction.apply(x, w, 1e-6))
    backward(LigerSiLUMulFunction.apply(x, random(8192, 4096, grad=True)))
    backward(LigerGELUMulFunction.apply(x, random(8192, 4096, grad=True)))


def liger_others() -> None:
    from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
    from liger_kernel.ops.rope import LigerRopeFunction

    LigerRopeFunction.apply(random(4, 32, 2048, 128), random(4, 8, 2048, 128), *random(2, 1, 2048, 128))
    LigerCrossEntropyFunction.apply(random(2048, 32000, grad=True), torch.randint(32000, (2048,)).cuda(), None)


def fla() -> None:
    from fla.ops.simple_gla import chunk_simple_gla

    gate = torch.nn.functional.logsigmoid(random(4, 4096, 16, dtype=torch.float32))
    chunk_simple_gla(*(random(4, 4096, 16, 128) for _ in range(3)), gate)


def written_here() -> None:
    triton_kernels.attend(*random(3, 32, 4000, 128), window=1000)
    triton_kernels.gate(random(4000, 4096), *random(2, 5504, 4096))


PROGRAMS: dict[str, Callable[[], None]] = {
    **{f"gemm_{m}": functools.partial(gemm, m) for m in (4096, 16384)},
    **{program.__name__: program for program in (pointwise, rows, matmul, attention, liger_layers, liger_others, fla)},
    "written_here": written_here,
}


def seconds(launch: Callable[[], object], **_: object) -> float:
    launch()
    with TURN:  # a hitch on the host spoils a whole round
        return (
            min(float(triton.testing.do_bench(launch, warmup=1, rep=5, return_mode="median")) for _ in range(3)) / 1e3
        )


def last_launches(program: Callable[[], None]) -> dict[str, tuple[Callable[[], object], list[Any], list[Any]]]:
    """Runs a program. For each kernel: its last launch, that launch's tensors, and what they held before it."""
    launches: dict[str, Any] = {}
    run, prune, is_tuning = JITFunction.run, Autotuner.prune_configs, False

    def note(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        tensors = [getattr(x, "base", x) for x in (*args, *kwargs.values())]
        tensors = [x.detach() for x in tensors if isinstance(x, torch.Tensor)]
        if not kwargs["warmup"] and not is_tuning:
            launches[kernel.__name__] = lambda: run(kernel, *args, **kwargs), tensors, [x.clone() for x in tensors]
        return run(kernel, *args, **kwargs)

    def time_config(launch: Callable[[], object], **_: object) -> list[float]:
        nonlocal is_tuning
        is_tuning = True
        try:
            return [seconds(launch)]
        finally:
            is_tuning = False

    def some_configs(tuner: Any, kwargs: Any) -> Any:
        tuner.do_bench, tuner.cache_results, configs = time_config, False, prune(tuner, kwargs)
        return configs[:: td.cdiv(len(configs), MOST_CONFIGS)]

    JITFunction.run, Autotuner.prune_configs, Autotuner.check_disk_cache = note, some_configs, lambda *args: args[-1]()
    torch.manual_seed(0)
    program()
    JITFunction.run, Autotuner.prune_configs = run, prune
    return launches


def measure(program: Callable[[], None]) -> dict[str, tuple[float, list[torch.Tensor]]]:
    """Each kernel's time, and the tensors that its launch leaves."""
    results = {}
    for name, (launch, tensors, before) in last_launches(program).items():
        taken = seconds(launch)
        for tensor, saved in zip(tensors, before, strict=True):
            tensor.copy_(saved)
        launch()
        results[name] = taken, [x.clone() for x in tensors]
    return results


def in_turn(work: Callable[[], T]) -> tuple[T, T]:
    """With Triton's own backend, and then with tandem's."""
    theirs = work()
    tandem.triton.enable("cuda")
    ours = work()
    tandem.triton.disable()
    return theirs, ours


def compare(name: str) -> list[tuple[str, float, float, float]]:
    theirs, ours = in_turn(lambda: measure(PROGRAMS[name]))

    def error(kernel: str) -> float:
        pairs = [
            (a.float(), b.float())
            for a, b in zip(theirs[kernel][1], ours[kernel][1], strict=True)
            if a.is_floating_point()
        ]
        return max(float((a - b).norm() / a.norm().clamp(1e-30)) for a, b in pairs)

    return [(f"{name}: {kernel}", theirs[kernel][0], ours[kernel][0], error(kernel)) for kernel in theirs]


def host_microseconds() -> float:
    kernel, (x, y, out) = definitions(FOLDER, "01-*").add_kernel, (random(4096) for _ in range(3))
    rounds = []
    for _ in range(11):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(200):
            kernel[(4,)](x, y, out, 4096, BLOCK_SIZE=1024)
        rounds.append((time.perf_counter() - start) / 200)
    return 1e6 * min(rounds)


def main() -> None:
    speeds = []
    with ProcessPoolExecutor(len(PROGRAMS), multiprocessing.get_context("fork")) as pool:
        names = {pool.submit(compare, name): name for name in sys.argv[2:] or PROGRAMS}
        for future in as_completed(names):
            name = names[future]
            if failure := future.exception():
                print(f"{name} fails: {failure!r}", flush=True)
                continue
            for kernel, theirs, ours, error in future.result():
                print(
                    f"{kernel:<56}{theirs * 1e6:8.1f}{ours * 1e6:8.1f} us {theirs / ours:5.2f}x  {error:.0e}",
                    flush=True,
                )
                speeds += [] if name.startswith(("gemm", "written")) else [theirs / ours]
    print(f"{len(speeds)} kernels: geometric mean {statistics.geometric_mean(speeds):.2f}, least {min(speeds):.2f}")
    theirs, ours = map(min, zip(*(in_turn(host_microseconds) for _ in range(7)), strict=True))
    print(f"host time of a launch on {torch.cuda.get_device_name()}: {theirs:.2f} us, and {ours:.2f} us")


if __name__ == "__main__":
    main()
