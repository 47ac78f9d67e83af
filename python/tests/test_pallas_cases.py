"""Kernels written as for Pallas, against the results that Pallas recorded. tests/pallas-cases describes each."""

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from kernels import ROOT, add_kernel

import tandem as jnp
import tandem as lax
import tandem as pl
from tandem import BlockSpec, Ref, Scratch, ds

DTYPES = {"i32": np.int32, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
CASES: dict[str, tuple[Callable[..., None], dict[str, Any]]] = {}
MATMUL = ("parallel", "parallel", "sequential")


def case(name: str, **call: Any) -> Callable[[Callable[..., None]], None]:
    return lambda kernel: CASES.update({name: (kernel, call)})


def rows(*block: int) -> BlockSpec:
    return BlockSpec(block, lambda i, *_: (i, *[0] * (len(block) - 1)))


def tiles(height: int, width: int) -> BlockSpec:
    return BlockSpec((height, width), lambda i, j, *_: (i, j))


case("add_ragged", grid=3, in_specs=[rows(128)] * 2, out_specs=rows(128))(add_kernel)


@case(
    "add_broadcast",
    grid=(3, 3),
    in_specs=[tiles(8, 16), BlockSpec((16,), lambda i, j: j), rows(8, 1)],
    out_specs=tiles(8, 16),
)
def _(x: Ref, r: Ref, c: Ref, o: Ref) -> None:
    o[...] = (x[...].astype(jnp.float32) + r[...][None, :] + c[...]).astype(o.dtype)


@case("transpose", grid=(3, 2), in_specs=[tiles(8, 16)], out_specs=BlockSpec((16, 8), lambda i, j: (j, i)))
def _(x: Ref, o: Ref) -> None:
    o[...] = x[...].T


PLANE = BlockSpec((None, 4, 32), lambda n, c, w: (n, c, w))


@case("prelu", grid=(2, 2, 2), in_specs=[PLANE, BlockSpec((4,), lambda n, c, w: c)], out_specs=PLANE)
def _(x: Ref, slope: Ref, o: Ref) -> None:
    o[...] = jnp.where(x[...] >= 0, x[...], slope[:, None] * x[...])


@case(
    "stencil_halo",
    grid=4,
    in_specs=[BlockSpec((pl.Element(34, (1, 29)),), lambda i: 32 * i, fill=0)],
    out_specs=rows(32),
)
def _(x: Ref, o: Ref) -> None:
    o[...] = x[:-2] - 2 * x[1:-1] + x[2:]


@case("int_division")
def _(a: Ref, b: Ref, floordiv: Ref, mod: Ref, div: Ref, rem: Ref) -> None:
    x, y = a[...], b[...]
    floordiv[...], mod[...], div[...], rem[...] = x // y, x % y, lax.div(x, y), lax.rem(x, y)


@case("casts")
def _(x: Ref, *outputs: Ref) -> None:
    for output in outputs:
        output[...] = x[...].astype(output.dtype)


@case("strided_slice", grid=3, in_specs=[rows(8, 24)], out_specs=rows(4, 16))
def _(x: Ref, o: Ref) -> None:
    o[:, ::2] = x[1::2, 2::3]
    o[:, ds(1, 8, 2)] = x[ds(0, 4, 2), ds(pl.program_id(0), 8, 3)]


@case("gather", grid=3, in_specs=[rows(8), rows(8), BlockSpec()], out_specs=[rows(8, 16), rows(8)])
def _(r: Ref, c: Ref, x: Ref, lines: Ref, points: Ref) -> None:
    lines[...] = x[r[...], :]
    points[...] = x[r[...], c[...]]


@case("nested_views", grid=3, in_specs=[rows(2, 12, 16)], out_specs=BlockSpec((None, 8, 8), lambda i: (i, 0, 0)))
def _(x: Ref, o: Ref) -> None:
    o[...] = jnp.full(o.shape, -1, o.dtype)
    source = x.at[1, ds(2, 8), ds(1, 14)].at[ds(pl.program_id(0) + 1, 4), ds(3, 8)]
    o.at[ds(2, 6), :].at[ds(1, 2), ds(4, 4)][...] = source[ds(1, 2), ds(0, 4, 2)]


@case("masked_load_store", grid=3, input_output_aliases={1: 0})
def _(x: Ref, init: Ref, o: Ref) -> None:
    start = 16 * pl.program_id(0)
    n = start + jnp.arange(16)
    value = pl.load(x.at[ds(start, 16)], mask=n < 37, other=-5)
    pl.store(o.at[ds(start, 16)], 2 * value, mask=(n < 45) & (n % 3 != 0))


CHOSEN = BlockSpec((4, 16), lambda t, where: (where[t], 0))


@case(
    "inplace_update",
    grid_spec=pl.PrefetchScalarGridSpec(
        num_scalar_prefetch=1, grid=(3,), in_specs=[CHOSEN, rows(4, 16)], out_specs=CHOSEN
    ),
    input_output_aliases={1: 0},
)
def _(where: Ref, x: Ref, u: Ref, o: Ref) -> None:
    o[...] = 2 * x[...] + u[...]


@case("histogram", grid=5, in_specs=[rows(64), None], input_output_aliases={1: 0})
def _(x: Ref, init: Ref, o: Ref) -> None:
    pl.atomic_add(o, x[...], 1, mask=64 * pl.program_id(0) + jnp.arange(64) < 300)


def row_reduce(x: Ref, *outputs: Ref) -> None:
    for output, reduce in zip(outputs, (jnp.max, jnp.min, jnp.prod, jnp.argmax, jnp.argmin), strict=True):
        output[...] = reduce(x[...], axis=1)


case("row_reduce", grid=3, in_specs=[rows(4, 16)], out_specs=[rows(4)] * 5)(row_reduce)
case("row_reduce_nan", grid=2, in_specs=[rows(4, 8)], out_specs=[rows(4)] * 5)(row_reduce)


@case("softmax", grid=3, in_specs=[rows(4, 64)], out_specs=rows(4, 64))
def _(x_ref: Ref, o_ref: Ref) -> None:
    x = jnp.where(lax.broadcasted_iota(jnp.int32, x_ref.shape, 1) < 50, x_ref[...], -jnp.inf)
    e = jnp.exp(x - x.max(axis=1, keepdims=True))
    o_ref[...] = e / e.sum(axis=-1, keepdims=True)


@case("layer_norm", grid=2, in_specs=[rows(8, 64), None, None], out_specs=rows(8, 64))
def _(x_ref: Ref, gain: Ref, bias: Ref, o: Ref) -> None:
    x = x_ref[...].astype(np.float32)
    d = x - jnp.mean(x, axis=1, keepdims=True)
    o[...] = (d * lax.rsqrt(jnp.mean(d**2, axis=1, keepdims=True) + 1e-5) * gain[...] + bias[...]).astype(o.dtype)


@case(
    "cumsum",
    grid=(2, 4),
    compiler_params=pl.CompilerParams(dimension_semantics=("parallel", "arbitrary")),
    in_specs=[tiles(4, 32)],
    out_specs=tiles(4, 32),
    scratch_shapes=[pl.VMEM((4, 1), jnp.int32)],
)
def _(x: Ref, o: Ref, carry: Ref) -> None:
    @pl.when(pl.program_id(1) == 0)
    def _() -> None:
        carry[...] = jnp.zeros_like(carry)

    total = jnp.cumsum(x[...], axis=1) + carry[...]
    o[...], carry[...] = total, total[:, -1:]


@case("while_collatz", grid=4, in_specs=[rows(8)], out_specs=rows(8))
def _(x: Ref, o: Ref) -> None:
    def step(state: tuple[pl.Value, pl.Value]) -> tuple[pl.Value, pl.Value]:
        v, count = state
        return jnp.where(v > 1, jnp.where(v % 2 == 0, v // 2, 3 * v + 1), v), count + (v > 1)

    _, o[...] = lax.while_loop(lambda state: state[0].max() > 1, step, (x[...], jnp.zeros_like(o)))


def matmul_call(grid: tuple[int, ...], m: int, n: int, k: int, *more: BlockSpec) -> dict[str, Any]:
    specs = [BlockSpec((m, k), lambda i, j, s: (i, s)), BlockSpec((k, n), lambda i, j, s: (s, j)), *more]
    call = {"grid": grid, "dimension_semantics": MATMUL, "in_specs": specs, "out_specs": tiles(m, n)}
    return call | {"scratch_shapes": [Scratch((m, n), jnp.float32)]}


def matmul(a: Ref, b: Ref, o: Ref, acc: Ref, epilogue: Callable[[pl.Value], pl.Value] = lambda z: z) -> None:
    with pl.when(pl.program_id(2) == 0):
        acc[...] = 0
    acc[...] += jnp.dot(a[...], b[...], preferred_element_type=jnp.float32)
    with pl.when(pl.program_id(2) == pl.num_programs(2) - 1):
        o[...] = epilogue(acc[...]).astype(o.dtype)


case("matmul_f32", **matmul_call((2, 3, 3), 16, 8, 16))(matmul)
case("matmul_f16", **matmul_call((1, 1, 2), 64, 64, 64))(matmul)
case("matmul_ragged_bf16", **matmul_call((2, 2, 3), 16, 16, 16))(matmul)


@case("matmul_gelu", **matmul_call((2, 2, 2), 16, 16, 16, BlockSpec((16,), lambda i, j, s: j)))
def _(a: Ref, b: Ref, bias: Ref, o: Ref, acc: Ref) -> None:
    def gelu(z: pl.Value) -> pl.Value:
        return 0.5 * z * (1 + jnp.tanh(0.7978845608 * (z + 0.044715 * z**3)))

    matmul(a, b, o, acc, lambda z: gelu(z + bias[...]))


QUERIES = BlockSpec((None, 16, 16), lambda h, i: (h, i, 0))
HEAD = BlockSpec((None, 48, 16), lambda h, i: (h, 0, 0))


@case("flash_attention_causal", grid=(2, 3), in_specs=[QUERIES, HEAD, HEAD], out_specs=QUERIES)
def _(q: Ref, k: Ref, v: Ref, o: Ref) -> None:
    i = pl.program_id(1)

    def update(j: pl.Value, state: tuple[pl.Value, ...]) -> tuple[pl.Value, ...]:
        top, total, acc = state
        s = 0.25 * pl.dot(q[...], k[ds(16 * j, 16), :], trans_b=True)
        s = jnp.where(16 * j + jnp.arange(16)[None, :] > 16 * i + jnp.arange(16)[:, None], -jnp.inf, s)
        new = jnp.maximum(top, s.max(axis=1, keepdims=True))
        p, fade = jnp.exp(s - new), jnp.exp(top - new)
        return new, fade * total + p.sum(axis=1, keepdims=True), fade * acc + p.astype(v.dtype) @ v[ds(16 * j, 16), :]

    start = jnp.full((16, 1), -jnp.inf), jnp.zeros((16, 1)), jnp.zeros((16, 16))
    _, total, acc = lax.fori_loop(0, i + 1, update, start)
    o[...] = (acc / total).astype(o.dtype)


def read_case(name: str) -> tuple[float, float, dict[str, list[Any]]]:
    tokens = iter((ROOT / "tests/pallas-cases/kernels" / f"{name}.txt").read_text().split()[3:])
    atol, rtol = float(next(tokens)), float(next(tokens))
    arrays: dict[str, list[Any]] = {"input": [], "output": []}
    while (role := next(tokens)) != "end":
        _, dtype = next(tokens), DTYPES[next(tokens)]
        shape = [int(next(tokens)) for _ in range(int(next(tokens)))]
        values = [float(next(tokens)) for _ in range(math.prod(shape))]
        arrays[role].append(np.array(values).astype(dtype).reshape(shape))
    return atol, rtol, arrays


@pytest.mark.parametrize("mode", ["interp", "checked", "cuda"])
@pytest.mark.parametrize("name", CASES)
def test_gives_the_recorded_results(name: str, mode: str) -> None:
    kernel, call = CASES[name]
    atol, rtol, arrays = read_case(name)
    try:
        results = pl.pallas_call(kernel, arrays["output"], **call)(*arrays["input"], on=mode)
    except pl.NoDeviceError as absence:
        pytest.skip(str(absence))
    for result, recorded in zip(results, arrays["output"], strict=True):
        assert result.dtype == recorded.dtype
        np.testing.assert_allclose(result.astype(float), recorded.astype(float), rtol, atol)
