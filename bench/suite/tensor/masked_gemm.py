"""A GEMM as a Triton author writes it: whole arrays, a 1-D grid, a loop of slices, and masks at the edges."""

from typing import Any

import tandem as td

from .common import Case, Maker, calling


@td.jit
def gemm(a: td.Operand, b: td.Operand, *, bm: int = 128, bn: int = 256, bk: int = 64, group: int = 8) -> Any:
    (m, k), n = a.shape, b.shape[1]
    rows, cols = td.cdiv(m, bm), td.cdiv(n, bn)

    def kernel(a_ref: td.Ref, b_ref: td.Ref, out_ref: td.Ref) -> None:
        pid, per_group = td.program_id(0), group * cols
        first = pid // per_group * group
        height = td.minimum(rows - first, group)
        i, j = first + pid % per_group % height, pid % per_group // height
        ms, ns = td.ds(i * bm, bm), td.ds(j * bn, bn)
        in_m, in_n = (i * bm + td.arange(bm) < m)[:, None], (j * bn + td.arange(bn) < n)[None, :]

        def body(s: td.Value, acc: td.Value) -> td.Value:
            ks, in_k = td.ds(s * bk, bk), s * bk + td.arange(bk) < k
            lhs = td.load(a_ref.at[ms, ks], mask=in_m & in_k[None, :], other=0)
            return acc + lhs @ td.load(b_ref.at[ks, ns], mask=in_k[:, None] & in_n, other=0)

        acc = td.fori_loop(0, td.cdiv(k, bk), body, td.zeros((bm, bn), td.float32))
        td.store(out_ref.at[ms, ns], acc.astype(out_ref.dtype), mask=in_m & in_n)

    return td.pallas_call(kernel, out_shape=td.ShapeDtypeStruct((m, n), a.dtype), grid=(rows * cols,))(a, b)


def case(make: Maker, full: bool) -> Case:
    m, n, k = (4096, 4096, 4096) if full else (200, 300, 100)
    a, b = make.normal(m, k), make.normal(k, n)

    configs = [dict(bm=128, bn=256, bk=64), dict(bm=128, bn=128, bk=64)]
    return Case(calling(gemm, a, b), configs, {"cublas": lambda: a @ b}, lambda: a.float() @ b.float())
