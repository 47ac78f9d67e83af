"""The gradient of a gated layer's input, dg gate + du up: two products into one sum, in a loop of slices."""

import tandem as td

from .common import Case, Maker, Result, calling


@td.jit
def gated_grad(dg: td.Operand, du: td.Operand, gate: td.Operand, up: td.Operand, *,
               bm: int = 128, bn: int = 256, bk: int = 32) -> None:  # fmt: skip
    (m, k), n = dg.shape, gate.shape[1]
    i, j = td.parallel(td.cdiv(m, bm)), td.parallel(td.cdiv(n, bn))
    dg_ref, du_ref = (td.window(x, block=(bm, td.WHOLE), index=(i, 0)) for x in (dg, du))
    gate_ref, up_ref = (td.window(w, block=(td.WHOLE, bn), index=(0, j)) for w in (gate, up))

    def step(s: td.Value, acc: td.Value) -> td.Value:
        ks, inside = td.ds(s * bk, bk), s * bk + td.arange(bk) < k
        for grad_ref, w_ref in ((dg_ref, gate_ref), (du_ref, up_ref)):
            grad = td.load(grad_ref.at[:, ks], mask=inside[None, :], other=0)
            acc += grad @ td.load(w_ref.at[ks, :], mask=inside[:, None], other=0)
        return acc

    total = td.fori_loop(0, td.cdiv(k, bk), step, td.zeros((bm, bn), td.float32))
    td.output((m, n), dg.dtype, block=(bm, bn), index=(i, j))[...] = total.astype(dg.dtype)


def case(make: Maker, full: bool) -> Case:
    m, n, k = (4096, 4096, 11008) if full else (150, 264, 136)
    dg, du = make.normal(m, k), make.normal(m, k)
    gate, up = make.normal(k, n, scale=k**-0.5), make.normal(k, n, scale=k**-0.5)

    def reference() -> Result:
        return dg.float() @ gate.float() + du.float() @ up.float()

    configs = [dict(bm=128, bn=256, bk=32), dict(bm=128, bn=256, bk=64), dict(bm=128, bn=128, bk=64)]
    return Case(
        calling(gated_grad, dg, du, gate, up), configs, {"cublas": lambda: (dg @ gate).addmm_(du, up)}, reference
    )
