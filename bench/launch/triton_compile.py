"""Prints the seconds that Triton takes to compile a plain GEMM with an empty cache, once it has warmed up."""

import os
import statistics
import tempfile
import time

import torch
import triton

from bench.gpu import triton_gemm

ROUNDS = 3


def compile_seconds() -> float:
    """A new function has nothing in memory, and a new folder nothing on disk."""
    gemm, x = triton.jit(triton_gemm.kernel.fn), torch.empty(16, dtype=torch.float16, device="cuda")
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        start = time.perf_counter()
        gemm.warmup(x, x, x, 1024, 2048, 4096, 128, 256, 64, grid=(1, 1), num_warps=8, num_stages=3)
        return time.perf_counter() - start


if __name__ == "__main__":
    compile_seconds()
    print(statistics.median(compile_seconds() for _ in range(ROUNDS)))
