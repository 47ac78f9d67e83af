"""silu(x gate^T) * (x up^T) in one kernel, with two accumulators."""

from typing import Any

import torch
import triton
import triton.language as tl

import tandem as td

from .common import Case, Maker, Result, calling


def kernel(x_ref: td.Ref, gate_ref: td.Ref, up_ref: td.Ref, out_ref: td.Ref, gate: td.Ref, up: td.Ref) -> None:
    step = td.program_id(2)
    with td.when(td.is_first(step)):
        gate[...] = 0
        up[...] = 0
    x = x_ref[...]
    gate[...] += x @ gate_ref[...].T
    up[...] += x @ up_ref[...].T
    with td.when(td.is_last(step)):
        out_ref[...] = (gate[...] * td.sigmoid(gate[...]) * up[...]).astype(out_ref.dtype)


@td.jit
def swiglu(x: td.Operand, w_gate: td.Operand, w_up: td.Operand, *, bm: int = 128, bn: int = 128, bk: int = 64) -> Any:
    (m, k), n = x.shape, w_gate.shape[0]
    w_spec = td.BlockSpec((bn, bk), lambda i, j, s: (j, s))
    return td.pallas_call(
        kernel,
        out_shape=td.ShapeDtypeStruct((m, n), x.dtype),
        grid=(td.cdiv(m, bm), td.cdiv(n, bn), td.cdiv(k, bk)),
        dimension_semantics=("parallel", "parallel", "sequential"),
        in_specs=[td.BlockSpec((bm, bk), lambda i, j, s: (i, s)), w_spec, w_spec],
        out_specs=td.BlockSpec((bm, bn), lambda i, j, s: (i, j)),
        scratch_shapes=[td.Scratch((bm, bn), td.float32)] * 2,
    )(x, w_gate, w_up)


@triton.jit
def silu_times(both: tl.tensor, out: tl.tensor, N: tl.tensor, BLOCK: tl.constexpr) -> None:
    row, cols = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(both + row * 2 * N + cols, mask=cols < N).to(tl.float32)
    up = tl.load(both + row * 2 * N + N + cols, mask=cols < N).to(tl.float32)
    tl.store(out + row * N + cols, (gate * tl.sigmoid(gate) * up).to(out.dtype.element_ty), mask=cols < N)


def case(make: Maker, full: bool) -> Case:
    m, n, k = (4096, 11008, 4096) if full else (150, 200, 136)
    x, w = make.normal(m, k), make.normal(2 * n, k, scale=k**-0.5)

    def peer() -> Result:
        out = x.new_empty(m, n)
        silu_times[(triton.cdiv(n, 1024), m)](x @ w.T, out, n, 1024)
        return out

    def reference() -> Result:
        gate, up = (x.float() @ w.float().T).chunk(2, 1)
        return torch.nn.functional.silu(gate) * up

    configs = [dict(bm=128, bn=128, bk=64), dict(bm=256, bn=64, bk=64), dict(bm=128, bn=64, bk=64)]
    return Case(calling(swiglu, x, w[:n], w[n:]), configs, {"cublas+triton-pointwise": peer}, reference)
