"""The grouped GEMM of a mixture of experts. `slots` lists (token, choice) pairs by expert, padded to whole blocks with
an index past the end; a block gathers its tokens' rows, and scatters its results, times the routing weights."""

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl

import tandem as td

from .common import Call, Case, Maker, Result, triton_peers


@td.jit
def moe(experts: td.Operand, slots: td.Operand, x: td.Operand, w: td.Operand, gates: td.Operand, *,
        top_k: int, bm: int = 128, bn: int = 256, bk: int = 64) -> Any:  # fmt: skip
    (_, n, k), pairs = w.shape, gates.shape[0]

    def kernel(*refs: td.Ref) -> None:
        _, slots_ref, x_ref, w_ref, gates_ref, out_ref, acc = refs
        step, slot = td.program_id(2), slots_ref[...]
        real = slot < pairs
        with td.when(td.is_first(step)):
            acc[...] = 0
        acc[...] += td.load(x_ref.at[slot // top_k, :], mask=real[:, None], other=0) @ w_ref[...].T
        with td.when(td.is_last(step)):
            gate = td.load(gates_ref.at[slot], mask=real, other=0)
            td.store(out_ref.at[slot, :], (acc[...] * gate[:, None]).astype(x.dtype), mask=real[:, None])

    return td.pallas_call(
        kernel,
        out_shape=td.ShapeDtypeStruct((pairs, n), x.dtype),
        grid=(experts.shape[0], td.cdiv(n, bn), td.cdiv(k, bk)),
        dimension_semantics=("parallel", "parallel", "sequential"),
        num_scalar_prefetch=1,
        in_specs=[
            td.BlockSpec((bm,), lambda i, j, s, experts: (i,)),
            td.BlockSpec((td.WHOLE, bk), lambda i, j, s, experts: (0, s)),
            td.BlockSpec((None, bn, bk), lambda i, j, s, experts: (experts[i], j, s)),
            td.BlockSpec(),
        ],
        out_specs=td.BlockSpec((td.WHOLE, bn), lambda i, j, s, experts: (0, j)),
        scratch_shapes=[td.Scratch((bm, bn), td.float32)],
    )(experts, slots, x, w, gates)


@triton.jit
def peer_kernel(
    x: tl.tensor,
    w: tl.tensor,
    gates: tl.tensor,
    experts: tl.tensor,
    slots: tl.tensor,
    out: tl.tensor,
    blocks: tl.tensor,
    pairs: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    TOP_K: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    pid, per_group = tl.program_id(0), 8 * (N // BN)
    first = pid // per_group * 8
    height = tl.minimum(blocks - first, 8)
    i, j = first + pid % per_group % height, pid % per_group // height
    slot, cols, ks = tl.load(slots + i * BM + tl.arange(0, BM)), j * BN + tl.arange(0, BN), tl.arange(0, BK)
    real = slot < pairs
    x_at = x + (slot // TOP_K)[:, None] * K + ks[None, :]
    w_at = w + (tl.load(experts + i).to(tl.int64) * N + cols[None, :]) * K + ks[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(K // BK):
        acc = tl.dot(tl.load(x_at, mask=real[:, None], other=0.0), tl.load(w_at), acc)
        x_at += BK
        w_at += BK
    acc *= tl.load(gates + slot, mask=real, other=0.0)[:, None]
    tl.store(out + slot[:, None] * N + cols[None, :], acc.to(out.dtype.element_ty), mask=real[:, None])


def case(make: Maker, full: bool) -> Case:
    tokens, count, top_k, n, k = (4096, 16, 4, 2048, 4096) if full else (100, 3, 2, 256, 192)
    x, w = make.normal(tokens, k), make.normal(count, n, k, scale=k**-0.5)
    gates, pairs = make.uniform(tokens * top_k, low=0.1, high=1), tokens * top_k
    chosen = torch.rand(tokens, count, generator=torch.Generator().manual_seed(1)).topk(top_k).indices.flatten()

    @cache
    def plan(bm: int) -> tuple[torch.Tensor, torch.Tensor]:
        experts, slots = [], []
        for expert in range(count):
            mine = (chosen == expert).nonzero().flatten().tolist()
            slots += mine + [pairs] * (-len(mine) % bm)
            experts += [expert] * triton.cdiv(len(mine), bm)
        return make.ints(experts), make.ints(slots)

    def ours(call: Call, bm: int, **config: int) -> Result:
        return call(moe, *plan(bm), x, w, gates, top_k=top_k, bm=bm, **config)

    def peer(bm: int, bn: int, bk: int, warps: int, stages: int) -> Result:
        out, (experts, slots) = x.new_empty(pairs, n), plan(bm)
        peer_kernel[(len(experts) * n // bn,)](
            x,
            w,
            gates,
            experts,
            slots,
            out,
            len(experts),
            pairs,
            n,
            k,
            top_k,
            bm,
            bn,
            bk,
            num_warps=warps,
            num_stages=stages,
        )
        return out

    def reference() -> Result:
        every = torch.einsum("tk,enk->ten", x.float(), w.float())
        return every[torch.arange(pairs) // top_k, chosen] * gates[:, None]

    peers = triton_peers(peer, (128, 256, 64, 8, 4), (128, 256, 64, 8, 3), (128, 128, 64, 8, 4), (64, 256, 64, 4, 4))
    configs = [dict(bm=128, bn=256, bk=64), dict(bm=128, bn=128, bk=64), dict(bm=128, bn=128, bk=128)]
    return Case(ours, configs, peers, reference)
