"""The log-sum-exp of each token's logits, x w^T, which are never written: a GEMM inside a running reduction."""

import torch

import tandem as td

from .common import LOG2E, Case, Maker, Result, calling


@td.jit
def logits_lse(x: td.Operand, w: td.Operand, *, bm: int = 128, bn: int = 256, bk: int = 64) -> None:
    (m, k), words = x.shape, w.shape[0]
    i = td.parallel(td.cdiv(m, bm))
    j, s = td.sequential(td.cdiv(words, bn)), td.sequential(td.cdiv(k, bk))
    x_ref, w_ref = td.window(x, block=(bm, bk), index=(i, s)), td.window(w, block=(bn, bk), index=(j, s))
    out_ref = td.output((m,), td.float32, block=(bm,), index=(i,))
    acc = td.scratch((bm, bn), td.float32, name="acc")
    top, total = td.scratch((bm,), td.float32, name="top"), td.scratch((bm,), td.float32, name="total")

    with td.when(td.is_first(j) & td.is_first(s)):
        top[...] = -1e30
        total[...] = 0
    with td.when(td.is_first(s)):
        acc[...] = 0
    acc[...] += x_ref[...] @ w_ref[...].T
    with td.when(td.is_last(s)):
        logits = td.where(j * bn + td.arange(bn)[None, :] < words, acc[...] * LOG2E, -td.inf)
        new_top = td.maximum(top[...], logits.max(axis=1))
        fresh = td.exp2_approx(logits - new_top[:, None]).sum(axis=1)
        total[...] = total[...] * td.exp2_approx(top[...] - new_top) + fresh
        top[...] = new_top
    with td.when(td.is_last(j) & td.is_last(s)):
        out_ref[...] = top[...] / LOG2E + td.log(total[...])


def case(make: Maker, full: bool) -> Case:
    m, words, k = (16384, 32000, 2048) if full else (150, 300, 136)
    x, w = make.normal(m, k), make.normal(words, k, scale=k**-0.5)
    reduce = torch.compile(lambda logits: logits.float().logsumexp(1))

    def reference() -> Result:
        return (x.float() @ w.float().T).logsumexp(1)

    configs = [dict(bm=128, bn=256), dict(bm=128, bn=128)]
    return Case(calling(logits_lse, x, w), configs, {"cublas+inductor": lambda: reduce(x @ w.T)}, reference)
