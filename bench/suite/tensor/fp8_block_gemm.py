"""An e4m3 GEMM as in DeepSeek-V3: a scale for each 1x128 of the activations and each 128x128 of the weights."""

from typing import Any

import torch
import triton
import triton.language as tl

import tandem as td

from .common import Case, Maker, Result, calling, triton_peers


def kernel(a_ref: td.Ref, b_ref: td.Ref, a_scale: td.Ref, b_scale: td.Ref, out_ref: td.Ref, acc: td.Ref) -> None:
    step = td.program_id(2)
    with td.when(td.is_first(step)):
        acc[...] = 0
    acc[...] += (a_ref[...] @ b_ref[...].T) * (a_scale[...] * b_scale[...])
    with td.when(td.is_last(step)):
        out_ref[...] = acc[...].astype(out_ref.dtype)


@td.jit
def gemm(a: td.Operand, b: td.Operand, a_scale: td.Operand, b_scale: td.Operand, *,
         bm: int = 128, bn: int = 128) -> Any:  # fmt: skip
    (m, k), n = a.shape, b.shape[0]
    return td.pallas_call(
        kernel,
        out_shape=td.ShapeDtypeStruct((m, n), td.bfloat16),
        grid=(td.cdiv(m, bm), td.cdiv(n, bn), td.cdiv(k, 128)),
        dimension_semantics=("parallel", "parallel", "sequential"),
        in_specs=[
            td.BlockSpec((bm, 128), lambda i, j, s: (i, s)),
            td.BlockSpec((bn, 128), lambda i, j, s: (j, s)),
            td.BlockSpec((bm, 1), lambda i, j, s: (i, s)),
            td.BlockSpec((1, 1), lambda i, j, s: (j * bn // 128, s)),
        ],
        out_specs=td.BlockSpec((bm, bn), lambda i, j, s: (i, j)),
        scratch_shapes=[td.Scratch((bm, bn), td.float32)],
    )(a, b, a_scale, b_scale)


@triton.jit
def peer_kernel(
    a: tl.tensor,
    b: tl.tensor,
    a_scale: tl.tensor,
    b_scale: tl.tensor,
    out: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    pid, per_group = tl.program_id(0), 8 * tl.cdiv(N, BN)
    first = pid // per_group * 8
    height = tl.minimum(tl.cdiv(M, BM) - first, 8)
    i, j = first + pid % per_group % height, pid % per_group // height
    rows, cols, ks = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN), tl.arange(0, 128)
    a_at, b_at = a + (rows % M)[:, None] * K + ks[None, :], b + cols[None, :] * K + ks[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for s in range(K // 128):
        scale = tl.load(a_scale + rows % M * (K // 128) + s) * tl.load(b_scale + j * BN // 128 * (K // 128) + s)
        acc += tl.dot(tl.load(a_at + s * 128), tl.load(b_at + s * 128)) * scale[:, None]
    tl.store(out + rows[:, None] * N + cols[None, :], acc.to(out.dtype.element_ty), mask=rows[:, None] < M)


def case(make: Maker, full: bool) -> Case:
    m, n, k = (4096, 7168, 2048) if full else (200, 256, 384)
    a, b = (make.normal(rows, k, dtype=torch.float8_e4m3fn) for rows in (m, n))
    a_scale, b_scale = (make.uniform(rows, k // 128, low=0.5, high=1.5) for rows in (m, n // 128))
    a_scale_by_column = a_scale.T.contiguous().T

    def peer(bm: int, bn: int, warps: int, stages: int) -> Result:
        out = torch.empty(m, n, dtype=make.half, device=make.device)
        peer_kernel[(triton.cdiv(m, bm) * n // bn,)](
            a, b, a_scale, b_scale, out, m, n, k, bm, bn, num_warps=warps, num_stages=stages
        )
        return out

    def reference() -> Result:
        weights = b.float() * b_scale.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return (a.float() * a_scale.repeat_interleave(128, 1)) @ weights.T

    peers = triton_peers(peer, (128, 128, 8, 4), (64, 128, 4, 4), (64, 128, 4, 3), (128, 128, 8, 3))
    peers["scaled_mm-blockwise"] = lambda: torch._scaled_mm(a, b.T, a_scale_by_column, b_scale.T, out_dtype=make.half)
    return Case(
        calling(gemm, a, b, a_scale, b_scale),
        [dict(bm=128, bn=128), dict(bm=64, bn=128), dict(bm=256, bn=128)],
        peers,
        reference,
    )
