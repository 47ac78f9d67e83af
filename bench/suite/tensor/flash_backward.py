"""Causal flash attention, backward: delta, then dK and dV, then dQ. Arrays are [batch * heads, length, head]."""

from functools import cache, partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import tandem as td

from .common import LOG2E, Call, Case, Maker, Result


@td.jit
def row_dots(o: td.Operand, do: td.Operand, *, rows: int = 64) -> None:
    heads, length, d = o.shape
    h, i = td.parallel(heads), td.parallel(td.cdiv(length, rows))
    o_ref, do_ref = (td.window(x, block=(None, rows, d), index=(h, i, 0)) for x in (o, do))
    out_ref = td.output((heads, length), td.float32, block=(None, rows), index=(h, i))
    out_ref[...] = (o_ref[...].astype(td.float32) * do_ref[...].astype(td.float32)).sum(axis=1)


@td.jit
def grad_kv(q: td.Operand, k: td.Operand, v: td.Operand, do: td.Operand, lse: td.Operand, delta: td.Operand, *,
            bq: int = 64, bk: int = 128) -> None:  # fmt: skip
    heads, length, d = q.shape
    scale = int(d) ** -0.5
    h, j = td.parallel(heads), td.parallel(td.cdiv(length, bk))
    first = j * bk // bq
    step = td.sequential(td.cdiv(length, bq) - first)
    i = first + step
    q_ref, do_ref = (td.window(x, block=(None, bq, d), index=(h, i, 0)) for x in (q, do))
    k_ref, v_ref = (td.window(x, block=(None, bk, d), index=(h, j, 0)) for x in (k, v))
    lse_ref, delta_ref = (td.window(x, block=(None, bq), index=(h, i)) for x in (lse, delta))
    dk_ref, dv_ref = (td.output(k.shape, k.dtype, block=(None, bk, d), index=(h, j, 0)) for _ in range(2))
    dk, dv = td.scratch((bk, d), td.float32, name="dk"), td.scratch((bk, d), td.float32, name="dv")

    with td.when(td.is_first(step)):
        dk[...] = 0
        dv[...] = 0
    # Everything is transposed, [keys, queries], so that p and ds are left operands.
    visible = (j * bk + td.arange(bk))[:, None] <= (i * bq + td.arange(bq))[None, :]
    s = k_ref[...] @ q_ref[...].T
    p = td.where(visible, td.exp2_approx(s * (scale * LOG2E) - lse_ref[...][None, :] * LOG2E), 0)
    dv[...] += p.astype(q.dtype) @ do_ref[...]
    ds = p * (v_ref[...] @ do_ref[...].T - delta_ref[...][None, :])
    dk[...] += ds.astype(q.dtype) @ q_ref[...]
    with td.when(td.is_last(step)):
        dk_ref[...] = (dk[...] * scale).astype(k.dtype)
        dv_ref[...] = dv[...].astype(k.dtype)


@td.jit
def grad_q(q: td.Operand, k: td.Operand, v: td.Operand, do: td.Operand, lse: td.Operand, delta: td.Operand, *,
           bq: int = 128, bk: int = 64) -> None:  # fmt: skip
    heads, length, d = q.shape
    scale = int(d) ** -0.5
    h, blocks = td.parallel(heads), td.cdiv(length, bq)
    i = blocks - 1 - td.parallel(blocks)
    j = td.sequential(td.cdiv(td.minimum((i + 1) * bq, length), bk))
    q_ref, do_ref = (td.window(x, block=(None, bq, d), index=(h, i, 0)) for x in (q, do))
    k_ref, v_ref = (td.window(x, block=(None, bk, d), index=(h, j, 0)) for x in (k, v))
    lse_ref, delta_ref = (td.window(x, block=(None, bq), index=(h, i)) for x in (lse, delta))
    dq_ref = td.output(q.shape, q.dtype, block=(None, bq, d), index=(h, i, 0))
    dq = td.scratch((bq, d), td.float32, name="dq")

    with td.when(td.is_first(j)):
        dq[...] = 0
    visible = (j * bk + td.arange(bk))[None, :] <= (i * bq + td.arange(bq))[:, None]
    s = q_ref[...] @ k_ref[...].T
    p = td.where(visible, td.exp2_approx(s * (scale * LOG2E) - lse_ref[...][:, None] * LOG2E), 0)
    ds = p * (do_ref[...] @ v_ref[...].T - delta_ref[...][:, None])
    dq[...] += ds.astype(q.dtype) @ k_ref[...]
    with td.when(td.is_last(j)):
        dq_ref[...] = (dq[...] * scale).astype(q.dtype)


def case(make: Maker, full: bool) -> Case:
    batch, heads, length, d = (4, 16, 4096, 128) if full else (1, 2, 300, 128)
    q, k, v, do = (make.normal(batch * heads, length, d) for _ in range(4))
    hidden = torch.ones(length, length, dtype=torch.bool, device=make.device).triu(1)

    def forward(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        s = (q.float() @ k.float().mT * d**-0.5).masked_fill(hidden, -torch.inf)
        return s.softmax(-1) @ v.float(), s.logsumexp(-1)

    parts = [forward(*x) for x in zip(q.split(8), k.split(8), v.split(8), strict=True)]
    o, lse = torch.cat([p[0] for p in parts]).to(q.dtype), torch.cat([p[1] for p in parts])

    def ours(call: Call, outer: int, inner: int, dq_inner: int) -> Result:
        delta = call(row_dots, o, do, plain=True)
        dk, dv = call(grad_kv, q, k, v, do, lse, delta, bq=inner, bk=outer)
        return call(grad_q, q, k, v, do, lse, delta, bq=outer, bk=dq_inner), dk, dv

    @cache
    def sdpa_forward(backend: SDPBackend) -> tuple[torch.Tensor, list[torch.Tensor]]:
        leaves = [x.view(batch, heads, length, d).detach().requires_grad_() for x in (q, k, v)]
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(*leaves, is_causal=True), leaves

    def sdpa(backend: SDPBackend) -> Result:
        out, leaves = sdpa_forward(backend)
        return torch.autograd.grad(out, leaves, do.view_as(out), retain_graph=True)

    def reference() -> Result:
        leaves = [x.float().requires_grad_() for x in (q, k, v)]
        return torch.autograd.grad(forward(*leaves)[0], leaves, do.float())

    configs = [
        dict(outer=128, inner=64, dq_inner=64),
        dict(outer=128, inner=32, dq_inner=128),
        dict(outer=64, inner=64, dq_inner=64),
    ]
    peers = {"sdpa-flash": SDPBackend.FLASH_ATTENTION, "sdpa-cudnn": SDPBackend.CUDNN_ATTENTION}
    return Case(ours, configs, {name: partial(sdpa, b) for name, b in peers.items()}, reference, graph=False)
