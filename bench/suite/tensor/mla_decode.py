"""MLA decoding from a paged cache. All heads share one latent row of 576, whose first 512 are also the value."""

import torch
import triton
import triton.language as tl

import tandem as td

from .common import LOG2E, Case, Maker, Result, calling, triton_peers

SCALE = 192**-0.5 * LOG2E
LATENT, ROPE, PAGE = 512, 64, 64


@td.jit
def mla(q: td.Operand, cache: td.Operand, table: td.Operand, lengths: td.Operand, *, bh: int = 64) -> None:
    batch, heads, width = q.shape
    b, g = td.parallel(batch), td.parallel(td.cdiv(heads, bh))
    length = td.window(lengths)[b]
    step = td.sequential(td.cdiv(length, PAGE))
    page = td.window(table, block=(None, None), index=(b, step))[...]
    q_ref = td.window(q, block=(None, bh, width), index=(b, g, 0))
    kv_ref = td.window(cache, block=(None, PAGE, width), index=(page, 0, 0))
    out_ref = td.output((batch, heads, LATENT), q.dtype, block=(None, bh, LATENT), index=(b, g, 0))
    top, total = td.scratch((bh, 1), td.float32, name="top"), td.scratch((bh, 1), td.float32, name="total")
    acc = td.scratch((bh, LATENT), td.float32, name="acc")

    with td.when(td.is_first(step)):
        top[...] = -1e30
        total[...] = 0
        acc[...] = 0
    s = td.where(step * PAGE + td.arange(PAGE)[None, :] < length, (q_ref[...] @ kv_ref[...].T) * SCALE, -td.inf)
    new_top = td.maximum(top[...], s.max(axis=1, keepdims=True))
    p, fade = td.exp2_approx(s - new_top), td.exp2_approx(top[...] - new_top)
    top[...] = new_top
    total[...] = total[...] * fade + p.sum(axis=1, keepdims=True)
    acc[...] = acc[...] * fade + p.astype(q.dtype) @ kv_ref[:, :LATENT]
    with td.when(td.is_last(step)):
        out_ref[...] = (acc[...] / total[...]).astype(q.dtype)


@triton.jit
def peer_kernel(
    q: tl.tensor,
    cache: tl.tensor,
    table: tl.tensor,
    lengths: tl.tensor,
    out: tl.tensor,
    scale: tl.tensor,
    pages: tl.tensor,
    H: tl.constexpr,
    L: tl.constexpr,
    R: tl.constexpr,
    PAGE: tl.constexpr,
    BH: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    g, b = tl.program_id(0), tl.program_id(1)
    length, rows = tl.load(lengths + b), b * H + g * BH + tl.arange(0, BH)
    latent, rope = tl.arange(0, L)[None, :], L + tl.arange(0, R)[None, :]
    q_latent, q_rope = tl.load(q + rows[:, None] * (L + R) + latent), tl.load(q + rows[:, None] * (L + R) + rope)
    top, total = tl.full((BH,), -1e30, tl.float32), tl.zeros((BH,), tl.float32)
    acc = tl.zeros((BH, L), tl.float32)
    for start in range(0, length, BK):
        page = tl.load(table + b * pages + start // PAGE)
        at = cache + (page * PAGE + start % PAGE + tl.arange(0, BK))[:, None] * (L + R)
        kv = tl.load(at + latent)
        s = tl.dot(q_rope, tl.load(at + rope).T, tl.dot(q_latent, kv.T)) * scale
        s = tl.where(start + tl.arange(0, BK)[None, :] < length, s, float("-inf"))
        new_top = tl.maximum(top, tl.max(s, 1))
        p, fade = tl.exp2(s - new_top[:, None]), tl.exp2(top - new_top)
        top, total = new_top, total * fade + tl.sum(p, 1)
        acc = tl.dot(p.to(kv.dtype), kv, acc * fade[:, None])
    tl.store(out + rows[:, None] * L + latent, (acc / total[:, None]).to(q_rope.dtype))


def case(make: Maker, full: bool) -> Case:
    batch, heads, pages = (64, 128, 64) if full else (2, 64, 3)
    sizes = [pages * PAGE - 37 * b % 512 - 1 for b in range(batch)]
    q, cache = make.normal(batch, heads, LATENT + ROPE), make.normal(batch * pages, PAGE, LATENT + ROPE)
    table, lengths = make.ints(torch.randperm(batch * pages).view(batch, pages)), make.ints(sizes)

    def peer(bh: int, bk: int, warps: int, stages: int) -> Result:
        out = q.new_empty(batch, heads, LATENT)
        peer_kernel[(heads // bh, batch)](
            q,
            cache,
            table,
            lengths,
            out,
            SCALE,
            pages,
            heads,
            LATENT,
            ROPE,
            PAGE,
            bh,
            bk,
            num_warps=warps,
            num_stages=stages,
        )
        return out

    def reference() -> Result:
        rows = [cache[table[b].long()].flatten(0, 1)[: sizes[b]].float() for b in range(batch)]
        weights = [(q[b].float() @ x.T * SCALE / LOG2E).softmax(-1) for b, x in enumerate(rows)]
        return torch.stack([p @ x[:, :LATENT] for p, x in zip(weights, rows, strict=True)])

    peers = triton_peers(peer, (64, 64, 8, 2), (64, 32, 8, 3), (32, 64, 8, 2), (16, 64, 4, 2))
    return Case(calling(mla, q, cache, table, lengths), [dict(bh=64), dict(bh=32), dict(bh=16)], peers, reference)
