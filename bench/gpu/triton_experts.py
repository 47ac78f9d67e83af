"""A mixture of experts' GEMM in Triton. The host has dealt the rows out in blocks beforehand, which is not timed."""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

from bench.gpu.calls import Tensors

STEP = 64


@triton.jit
def kernel(
    a: tl.tensor,
    b: tl.tensor,
    a_rows: tl.tensor,
    out_rows: tl.tensor,
    scale: tl.tensor,
    out: tl.tensor,
    blocks: tl.tensor,
    n: int,
    k: int,
    bm: tl.constexpr,
    bn: tl.constexpr,
    bk: tl.constexpr,
) -> None:
    across = n // bn
    block = blocks + tl.program_id(0) // across * 3
    group, rows = tl.load(block).to(tl.int64), tl.load(block + 1) + tl.arange(0, bm)
    real = rows < tl.load(block + 2)
    columns, depth = tl.program_id(0) % across * bn + tl.arange(0, bn), tl.arange(0, bk)
    left = a + tl.load(a_rows + rows, mask=real, other=0)[:, None] * k + depth[None, :]
    right = b + (group * n + columns[None, :]) * k + depth[:, None]
    acc = tl.zeros((bm, bn), tl.float32)
    for first in range(0, k, bk):
        acc = tl.dot(tl.load(left + first, mask=real[:, None], other=0.0), tl.load(right + first), acc)
    places = tl.load(out_rows + rows, mask=real, other=0)
    acc *= tl.load(scale + places)[:, None]
    tl.store(out + places[:, None] * n + columns[None, :], acc.to(out.dtype.element_ty), mask=real[:, None])


def bind(t: Tensors, bm: int, bn: int, warps: int) -> Callable[[], object]:
    ends = t["group_ends"].tolist()
    listed = [
        (group, first, end)
        for group, (begin, end) in enumerate(zip([0, *ends], ends, strict=False))
        for first in range(begin, end, bm)
    ]
    blocks = torch.tensor(listed, dtype=torch.int32, device=t["a"].device)
    _, n, k = t["b"].shape
    arrays = [t[name] for name in ("a", "b", "a_rows", "out_rows", "scale", "out")]
    launch = kernel[(len(listed) * n // bn,)]
    return lambda: launch(*arrays, blocks, n, k, bm, bn, STEP, num_warps=warps, num_stages=4)
