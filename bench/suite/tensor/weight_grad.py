"""A weight's gradient, a^T b: a small output and a very long sum, which has to be split to fill the GPU."""

import tandem as td

from .common import Case, Maker, calling


@td.jit
def weight_grad(a: td.Operand, b: td.Operand, *, bm: int = 128, bn: int = 128, bk: int = 64) -> None:
    (k, m), n = a.shape, b.shape[1]
    i, j = td.parallel(td.cdiv(m, bm)), td.parallel(td.cdiv(n, bn))
    step = td.reduction(td.cdiv(k, bk))
    a_ref, b_ref = td.window(a, block=(bk, bm), index=(step, i)), td.window(b, block=(bk, bn), index=(step, j))
    out_ref = td.output((m, n), a.dtype, block=(bm, bn), index=(i, j))
    acc = td.scratch((bm, bn), td.float32, name="acc", combine="add")
    with td.when(td.is_first(step)):
        acc[...] = 0
    acc[...] += a_ref[...].T @ b_ref[...]
    with td.when(td.is_last(step)):
        out_ref[...] = acc[...].astype(a.dtype)


def case(make: Maker, full: bool) -> Case:
    m, n, k = (512, 512, 65536) if full else (136, 200, 1000)
    a, b = make.normal(k, m), make.normal(k, n)

    configs = [dict(bm=128, bn=128), dict(bm=128, bn=256), dict(bm=128, bn=64, bk=128)]
    return Case(calling(weight_grad, a, b), configs, {"cublas": lambda: a.T @ b}, lambda: a.float().T @ b.float())
