"""The CPU benchmark's kernels in Triton's and Pallas's interpreters, and how torch's GEMM scales over threads.

Usage: peers.py GEMM_SECONDS PRELU_SECONDS THREADS, with tandem's times. A peer that is not installed is skipped.
"""

import importlib
import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

M, N, K, GEMM_BLOCK = 1024, 2048, 4096, 128
ELEMENTS, PRELU_BLOCK, WEIGHT = 4 << 20, 1024, 0.25

# Each takes the NumPy arrays a, b and x, and gives the functions that compute the GEMM and PReLU.
Jobs = tuple[Callable[[], Any], Callable[[], Any]]

# Triton's interpreter looks for its language among a kernel's globals.
tl: Any = None


def triton_jobs(a: Any, b: Any, x: Any) -> Jobs:
    global tl
    os.environ["TRITON_INTERPRET"] = "1"
    torch, triton = importlib.import_module("torch"), importlib.import_module("triton")
    tl = importlib.import_module("triton.language")

    def gemm_kernel(lhs: Any, rhs: Any, out: Any) -> None:
        along = tl.arange(0, GEMM_BLOCK)
        rows, columns = tl.program_id(0) * GEMM_BLOCK + along, tl.program_id(1) * GEMM_BLOCK + along
        acc = tl.zeros((GEMM_BLOCK, GEMM_BLOCK), tl.float32)
        for k in range(0, K, GEMM_BLOCK):
            left = tl.load(lhs + rows[:, None] * K + (k + along)[None, :])
            right = tl.load(rhs + columns[:, None] * K + (k + along)[None, :])
            acc = tl.dot(left, tl.trans(right), acc, input_precision="ieee")
        tl.store(out + rows[:, None] * N + columns[None, :], acc)

    def prelu_kernel(source: Any, out: Any) -> None:
        at = tl.program_id(0) * PRELU_BLOCK + tl.arange(0, PRELU_BLOCK)
        value = tl.load(source + at)
        tl.store(out + at, tl.where(value >= 0, value, WEIGHT * value))

    def gemm() -> Any:
        out = torch.empty(M, N)
        triton.jit(gemm_kernel)[M // GEMM_BLOCK, N // GEMM_BLOCK](torch.from_numpy(a), torch.from_numpy(b), out)
        return out.numpy()

    def prelu() -> Any:
        out = torch.empty(ELEMENTS)
        triton.jit(prelu_kernel)[(ELEMENTS // PRELU_BLOCK,)](torch.from_numpy(x), out)
        return out.numpy()

    return gemm, prelu


def pallas_jobs(a: Any, b: Any, x: Any) -> Jobs:
    os.environ["JAX_PLATFORMS"] = "cpu"
    jax, pl = importlib.import_module("jax"), importlib.import_module("jax.experimental.pallas")
    block = (GEMM_BLOCK, GEMM_BLOCK)

    def gemm_kernel(lhs: Any, rhs: Any, out: Any) -> None:
        out[...] = jax.numpy.where(pl.program_id(2) == 0, 0, out[...]) + lhs[...] @ rhs[...].T

    def prelu_kernel(source: Any, out: Any) -> None:
        value = source[...]
        out[...] = jax.numpy.where(value >= 0, value, WEIGHT * value)

    gemm = pl.pallas_call(
        gemm_kernel,
        jax.ShapeDtypeStruct((M, N), a.dtype),
        grid=(M // GEMM_BLOCK, N // GEMM_BLOCK, K // GEMM_BLOCK),
        in_specs=[pl.BlockSpec(block, lambda i, j, k: (i, k)), pl.BlockSpec(block, lambda i, j, k: (j, k))],
        out_specs=pl.BlockSpec(block, lambda i, j, k: (i, j)),
        interpret=True,
    )
    spec = pl.BlockSpec((PRELU_BLOCK,), lambda i: (i,))
    prelu = pl.pallas_call(
        prelu_kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(ELEMENTS // PRELU_BLOCK,),
        in_specs=[spec],
        out_specs=spec,
        interpret=True,
    )
    compiled_gemm, compiled_prelu = jax.jit(gemm).lower(a, b).compile(), jax.jit(prelu).lower(x).compile()
    return lambda: compiled_gemm(a, b).block_until_ready(), lambda: compiled_prelu(x).block_until_ready()


def best_seconds(job: Callable[[], Any], wanted: Any, runs: int) -> float:
    best = math.inf
    for _ in range(runs):
        start = time.perf_counter()
        result = job()
        best = min(best, time.perf_counter() - start)
        importlib.import_module("numpy").testing.assert_allclose(result, wanted, atol=1e-3)
    return best


def report(name: str, seconds: float, ratio: float, meaning: str) -> None:
    print(f"  {name:<34} {seconds * 1e3:10.2f} ms  {ratio:6.2f} {meaning}", flush=True)


def time_torch(a: Any, b: Any, wanted: Any, threads: int) -> None:
    torch = importlib.import_module("torch")
    best = []
    for count in (threads, 1):
        torch.set_num_threads(count)
        best.append(best_seconds(lambda: (torch.from_numpy(a) @ torch.from_numpy(b).T).numpy(), wanted, runs=5))
    torch.set_num_threads(threads)
    report("torch GEMM, one thread", best[1], best[1] / best[0], "times its time on all")


def time_interpreters(ours: tuple[float, float], threads: int) -> None:
    np = importlib.import_module("numpy")
    random = np.random.default_rng(0)
    a, b, x = (random.uniform(-1, 1, shape).astype(np.float32) for shape in ((M, K), (N, K), (ELEMENTS,)))
    expected = (a @ b.T, np.where(x >= 0, x, WEIGHT * x))
    try:
        time_torch(a, b, expected[0], threads)
    except ModuleNotFoundError as missing:
        print(f"  torch: skipped ({missing})")
    for peer, make_jobs in (("Triton", triton_jobs), ("Pallas", pallas_jobs)):
        try:
            jobs = make_jobs(a, b, x)
        except ModuleNotFoundError as missing:
            print(f"  {peer}: skipped ({missing})")
            continue
        for work, job, wanted, our_seconds in zip(("GEMM f32", "PReLU"), jobs, expected, ours, strict=True):
            seconds = best_seconds(job, wanted, runs=2)
            report(f"{peer}'s interpreter, {work}", seconds, seconds / our_seconds, "times interp's time")


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    print("Peers", flush=True)
    try:
        time_interpreters((float(sys.argv[1]), float(sys.argv[2])), int(sys.argv[3]))
    except ModuleNotFoundError as missing:
        print(f"  skipped ({missing})")


if __name__ == "__main__":
    main()
