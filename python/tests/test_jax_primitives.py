"""Functions of JAX give in a kernel what they give outside one."""

import numpy as np
import pytest
from jax_support import MODES, assert_close, jax, normal, pallas_call, run

import tandem as td
from tandem.jax._primitives import _rounding_to_tf32

jnp, lax = jax.numpy, jax.lax
X, I = normal(4, 8) * 3, (normal(4, 8, seed=1) * 50).astype(np.int32)  # noqa: E741
EDGES = np.float32([0, -0.0, 0.49999997, 0.5, -2.5, 1, -1, 1e-30, 7.9, -9, 300, 3e38, np.inf, -np.inf, np.nan])


def as_kernel(function):
    def call(*args):
        shapes = jax.tree.leaves(jax.eval_shape(function, *args))

        def kernel(*refs):
            results = function(*(ref[...] for ref in refs[: len(args)]))
            for ref, result in zip(refs[len(args) :], jax.tree.leaves(results), strict=True):
                ref[...] = result

        return pallas_call(kernel, shapes)(*args)

    return call


def functions(x):
    named = jnp.arcsinh, jnp.arccosh, jnp.arctanh, jnp.arctan, jnp.cbrt, lax.erf_inv, jax.nn.sigmoid, jax.nn.softplus
    return [f(x) for f in named], jnp.exp2(jnp.clip(x, -9, 9)), x**-2, lax.clamp(-1.0, x, 2.0)


def newer_functions(x):
    named = lax.sinpi, lax.cospi, lax.tanpi, lax.asinpi, lax.acospi, lax.atanpi, lax.exp2m1, lax.log2p1
    return [f(x) for f in named], lax.atan2pi(x, 2.0), lax.fma(x, x, x), lax.polynomial(x, [1, 2, 3])


def exact_floats(x):
    rounded = lax.round(x), jnp.round(x), lax.reduce_precision(x, 5, 3), jnp.sign(x), x.astype(jnp.int8)
    return rounded, jnp.nextafter(x[2:], 1), lax.bitcast_convert_type(x[:-1], jnp.uint8), jnp.signbit(x[:-1])


def narrow_types(x):
    types = jnp.int4, jnp.uint4, jnp.float4_e2m1fn, jnp.float8_e4m3fnuz, jnp.float8_e4m3b11fnuz, jnp.float8_e3m4
    return [x[:-1].astype(dtype) for dtype in types], x[:-1].astype(jnp.int4) * 3


def integers(i):
    quotients = i // 7, i % -7, lax.div(i, 7), lax.rem(i, 7), jnp.arange(8) // 3, jnp.arange(8) % 3
    bits = lax.shift_right_logical(i, 3), i >> 3, i << 40, lax.clz(i), lax.population_count(i)
    reduced = [op.reduce(i, 1) for op in (jnp.bitwise_and, jnp.bitwise_or, jnp.bitwise_xor)]
    return quotients, bits, reduced, lax.bitcast_convert_type(i.astype(jnp.int8).reshape(8, 4), jnp.int32), i @ i.T


def hashes(i):
    def mixed(k):
        wrapped = k * 1103515245 + 12345
        return wrapped % 7 + wrapped // 7

    counted = [lax.fori_loop(0, stop, lambda k, total: total * 3 + mixed(k), 0) for stop in (9, i[0, 0] % 2 + 8)]
    return mixed(jnp.arange(8)), counted


def shapes(x):
    padded = lax.pad(x, 9.0, [(1, -1, 2), (-2, 3, 0)]), jnp.pad(x[:0], 1), jnp.concatenate([x[:0], x])
    moved = jnp.split(x, [3], 1), jnp.unstack(x), jnp.tile(x, (2, 1)), x[::-1, ::3], jnp.roll(x, 3, 1), jnp.triu(x)
    return padded, moved, lax.cummax(x, 1, reverse=True), x.argmin(0), x[:0].sum(0)


def indexing(x, i):
    at = i[0] % 11 - 5
    taken = x[:, at], x.at[at].get(mode="fill", fill_value=7), jnp.take_along_axis(x, i % 8, 1), x[at, at]
    slices = lax.dynamic_slice(x, (at[0], at[1]), (2, 3)), lax.dynamic_update_slice(x, x[:2, :2], (at[2], at[3]))
    return taken, slices, i.at[at].add(1), i.at[:, at].max(i), x.at[1, 2:5].set(0), jnp.bincount(i[0] % 4, length=4)


def ordering(x, i):
    by_two_keys = lax.sort((i % 2, x, i), dimension=1, num_keys=2)
    reduced = lax.reduce(i, np.int32(0), lambda a, b: jnp.maximum(abs(a), abs(b)), [1])
    return jnp.sort(x, 0), jnp.argsort(i % 3), by_two_keys, lax.top_k(x, 3), lax.associative_scan(jnp.add, i), reduced


def control(x, i):
    n = i[0, 0] % 3 + 2
    counted = lax.fori_loop(-1, n, lambda k, total: total * 2 + k, 0), lax.fori_loop(n, 0, lambda k, y: -y, x)
    scanned = lax.scan(lambda c, row: ((c[1], c[0] + row, c[2] + 2), c[0]), (i[0], i[1], n), i, reverse=True)
    halved = jax.vmap(lambda k: lax.while_loop(lambda c: c[0] > 1, lambda c: (c[0] // 2, c[1] + 1), (k, 0)))(i[0])
    chosen = [lax.switch(k, [jnp.abs, jnp.negative, jnp.floor], x) for k in (n - 3, n - 2, n - 1, n)]
    summed = jax.vmap(lambda stop: lax.fori_loop(0, stop, jnp.add, 0))(i[0] % 9)
    return counted, scanned, halved, summed, chosen, lax.cond(n > 2, jnp.abs, jnp.negative, x)


def wrappers(x):
    named = lax.composite(jnp.abs, "my.abs"), jax.custom_batching.sequential_vmap(jnp.floor)
    return [f(x) for f in named], jax.random.key_data(jax.random.clone(jax.random.key(1)))


def products(x):
    half, cube = x.astype(jnp.bfloat16), x.reshape(2, 2, 8)
    mixed = jnp.dot(half, half.T, preferred_element_type=jnp.float32)
    mixed = mixed, lax.dot((x * 1000).astype(jnp.int32), half.T, preferred_element_type=jnp.float32)
    return jnp.einsum("bik,bjk->jbi", cube, cube), x[0] @ x[1], jnp.outer(x[0], x[1]), mixed, lax.cumlogsumexp(x, 1)


def random(key):
    first, second = jax.random.split(jax.random.fold_in(key, 3))
    return jax.random.bits(first, (3, 5)), jax.random.uniform(second, (4,)), jax.random.key_data(jax.random.key(5))


CASES = {
    functions: ([EDGES], 2e-6),
    exact_floats: ([EDGES], 0),
    narrow_types: ([EDGES], 0),
    integers: ([I], 0),
    hashes: ([I], 0),
    shapes: ([X], 0),
    indexing: ([X, I], 0),
    ordering: ([X, I], 0),
    control: ([X, I], 0),
    wrappers: ([X], 0),
    products: ([X], 1e-5),
    random: ([jax.random.key(7)], 0),
    **({newer_functions: ([EDGES], 2e-6)} if jax.__version_info__ >= (0, 12) else {}),
}


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_a_function_in_a_kernel(function):
    args, tolerance = CASES[function]
    with jax.default_matmul_precision("highest"):
        expected = jax.jit(function)(*args)
    for mode in MODES[1:]:
        assert_close(run(mode, as_kernel(function), *args), expected, tolerance)


def test_a_product_in_tf32_rounds_its_operands_to_nearest():
    def kernel(x, out):
        out[...] = td.dot(_rounding_to_tf32(x[...]), td.full((1, 1), 1.0, td.float32), allow_tf32=True)

    x = np.float32([1, 1 + 2**-12, 1 + 3 * 2**-12, -2 + 2**-12, 0, np.inf, np.nan])[:, None]
    np.testing.assert_array_equal(td.pallas_call(kernel, x)(x)[:, 0], [1, 1, 1 + 2**-10, -2, 0, np.inf, np.nan])
