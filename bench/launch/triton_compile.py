"""Prints the seconds that Triton takes to compile a plain GEMM with an empty cache, once it has warmed up."""

import os
import statistics
import tempfile
import time

import torch
import triton
import triton.language as tl

ROUNDS = 3


@triton.jit
def gemm(a, b, out, m, n, k, bm: tl.constexpr, bn: tl.constexpr, bk: tl.constexpr, salt: tl.constexpr):  # type: ignore[no-untyped-def]
    rows = tl.program_id(0) * bm + tl.arange(0, bm)
    columns = tl.program_id(1) * bn + tl.arange(0, bn)
    acc = tl.zeros((bm, bn), tl.float32)
    for start in range(0, k, bk):
        depth = start + tl.arange(0, bk)
        lhs = tl.load(a + rows[:, None] * k + depth[None, :], (rows[:, None] < m) & (depth[None, :] < k), 0.0)
        rhs = tl.load(b + columns[None, :] * k + depth[:, None], (columns[None, :] < n) & (depth[:, None] < k), 0.0)
        acc = tl.dot(lhs, rhs, acc)
    tl.store(
        out + rows[:, None] * n + columns[None, :], acc.to(tl.float16), (rows[:, None] < m) & (columns[None, :] < n)
    )


def compile_seconds(salt: int) -> float:
    """A new salt makes a kernel that no cache holds."""
    x = torch.empty(16, dtype=torch.float16, device="cuda")
    start = time.perf_counter()
    gemm.warmup(x, x, x, 1024, 2048, 4096, 128, 256, 64, salt, grid=(1, 1), num_warps=8, num_stages=3)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = folder
        compile_seconds(ROUNDS)
        print(statistics.median(compile_seconds(salt) for salt in range(ROUNDS)))
