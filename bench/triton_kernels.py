"""Two Triton kernels as a user would write them, on which the compiler was not developed."""

import torch
import triton
import triton.language as tl


@triton.jit
def windowed_attention(Q, K, V, Out, n, window, scale, stride_head, stride_row, D: tl.constexpr, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    head, first = tl.program_id(1).to(tl.int64) * stride_head, tl.program_id(0) * BLOCK
    rows, d = first + tl.arange(0, BLOCK), tl.arange(0, D)
    q = tl.load(Q + head + rows[:, None] * stride_row + d[None, :], mask=rows[:, None] < n, other=0.0)
    top, total = tl.full([BLOCK], -1e30, tl.float32), tl.zeros([BLOCK], tl.float32)
    sums = tl.zeros([BLOCK, D], tl.float32)
    for start in range(tl.maximum(first - window, 0) // BLOCK * BLOCK, tl.minimum(first + BLOCK, n), BLOCK):
        keys = start + tl.arange(0, BLOCK)
        at = head + keys[:, None] * stride_row + d[None, :]
        scores = tl.dot(q, tl.load(K + at, mask=keys[:, None] < n, other=0.0).T) * scale
        distance = rows[:, None] - keys[None, :]
        scores = tl.where((distance >= 0) & (distance <= window), scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        values = tl.load(V + at, mask=keys[:, None] < n, other=0.0)
        sums = tl.dot(weights.to(values.dtype), values, sums * decay[:, None])
        top, total = new_top, total * decay + tl.sum(weights, 1)
    tl.store(Out + head + rows[:, None] * stride_row + d[None, :], sums / total[:, None], mask=rows[:, None] < n)


@triton.jit
def gated_matmul(X, Gate, Up, Out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):  # type: ignore[no-untyped-def]
    rows, columns = tl.program_id(1) * BM + tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN)
    gate, up = tl.zeros([BM, BN], tl.float32), tl.zeros([BM, BN], tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        x = tl.load(X + rows[:, None] * K + k[None, :], mask=(rows[:, None] < M) & (k[None, :] < K), other=0.0)
        at, inside = columns[None, :] * K + k[:, None], (columns[None, :] < N) & (k[:, None] < K)
        gate += tl.dot(x, tl.load(Gate + at, mask=inside, other=0.0))
        up += tl.dot(x, tl.load(Up + at, mask=inside, other=0.0))
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(Out + rows[:, None] * N + columns[None, :], gate * tl.sigmoid(gate) * up, mask=inside)


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, window: int) -> torch.Tensor:
    heads, n, d = q.shape
    out = torch.empty_like(q)
    windowed_attention[triton.cdiv(n, 64), heads](q, k, v, out, n, window, d**-0.5, *q.stride()[:2], D=d, BLOCK=64)
    return out


def gate(x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    (m, k), n = x.shape, gate.shape[0]
    out = x.new_empty(m, n)
    gated_matmul[triton.cdiv(n, 128), triton.cdiv(m, 128)](x, gate, up, out, m, n, k, 128, 128, 64, num_warps=8)
    return out
