"""The baseline: a plain Triton GEMM at the best of seven configs."""

import functools
from collections.abc import Callable

import torch
import triton
import triton.language as tl

# rows, columns, depth, stages, warps
CONFIGS = (
    (64, 128, 32, 2, 4),
    (128, 64, 32, 2, 4),
    (128, 128, 64, 3, 8),
    (128, 256, 32, 3, 8),
    (256, 128, 32, 3, 8),
    (64, 256, 64, 4, 4),
    (128, 128, 32, 5, 4),
)


@triton.jit(do_not_specialize=["m"])
def kernel(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    m: int,
    n: int,
    k: int,
    bm: tl.constexpr,
    bn: tl.constexpr,
    bk: tl.constexpr,
) -> None:
    rows = tl.program_id(1) * bm + tl.arange(0, bm)[:, None]
    columns = tl.program_id(0) * bn + tl.arange(0, bn)[None, :]
    acc = tl.zeros((bm, bn), tl.float32)
    for start in range(0, k, bk):
        depth = start + tl.arange(0, bk)
        lhs = tl.load(a + rows * k + depth[None, :], (rows < m) & (depth[None, :] < k), 0.0)
        rhs = tl.load(b + columns * k + depth[:, None], (columns < n) & (depth[:, None] < k), 0.0)
        acc = tl.dot(lhs, rhs, acc)
    tl.store(out + rows * n + columns, acc.to(tl.float16), (rows < m) & (columns < n))


def launch(config: tuple[int, ...], a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    (m, k), n, (bm, bn, bk, stages, warps) = a.shape, b.shape[0], config
    kernel[triton.cdiv(n, bn), triton.cdiv(m, bm)](a, b, out, m, n, k, bm, bn, bk, num_stages=stages, num_warps=warps)


@functools.cache
def best_config(m: int, n: int, k: int) -> tuple[int, ...]:
    tensors = [torch.randn(shape, device="cuda", dtype=torch.float16) for shape in ((m, k), (n, k), (m, n))]
    return min(CONFIGS, key=lambda config: triton.testing.do_bench(lambda: launch(config, *tensors), 1, 3))


def bind(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> Callable[[], None]:
    return functools.partial(launch, best_config(*out.shape, a.shape[1]), a, b, out)
