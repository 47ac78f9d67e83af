"""The baseline: a plain Triton GEMM at the best of seven configs."""

from collections.abc import Callable

import triton
import triton.language as tl

from bench.gpu.triton_examples import Config, Tensors, at_best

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


def launch(t: Tensors, config: Config) -> None:
    a, b, out = t["a"], t["b"], t["out"]
    (m, k), n, (bm, bn, bk, stages, warps) = a.shape, b.shape[0], config
    kernel[triton.cdiv(n, bn), triton.cdiv(m, bm)](a, b, out, m, n, k, bm, bn, bk, num_stages=stages, num_warps=warps)


def gemm(t: Tensors) -> Callable[[], None]:
    return at_best(launch, CONFIGS, t)
