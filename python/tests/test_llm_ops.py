"""The ready operators of a language model, from Python."""

import ml_dtypes
import numpy as np
import pytest

import tandem as td


def normal(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def test_the_backward_agrees_with_differences():
    q, k, v, grad, *directions = normal(*[(1, 2, 9, 8)] * 7)
    o, lse = td.ops.attention_with_lse(q, k, v, causal=True, on="interp")
    gradients = td.ops.attention_backward(q, k, v, o, lse, grad, causal=True, on="checked")

    def loss(step):
        moved = (x + np.float32(step) * direction for x, direction in zip((q, k, v), directions, strict=True))
        return (td.ops.attention(*moved, causal=True, on="interp") * grad).sum(dtype=np.float64)

    slope = sum((gradient * direction).sum() for gradient, direction in zip(gradients, directions, strict=True))
    assert slope == pytest.approx((loss(0.01) - loss(-0.01)) / 0.02, rel=2e-3)

    given = tuple(np.full_like(q, np.nan) for _ in range(3))
    assert td.ops.attention_backward(q, k, v, o, lse, grad, causal=True, out=given, on="interp") is given
    np.testing.assert_array_equal(given, gradients)


def test_new_gradients_are_zero_outside_packed_sequences():
    q, k, v, grad = normal(*[(1, 1, 9, 8)] * 4)
    ends = dict.fromkeys(("query_ends", "key_ends"), np.array([2, 7], np.int32))
    o, lse = td.ops.attention_with_lse(q, k, v, **ends)
    for gradient in td.ops.attention_backward(q, k, v, o, lse, grad, **ends):
        assert gradient[0, 0, :7].all()
        assert not gradient[0, 0, 7:].any()


def test_a_call_in_parts_is_its_two_steps():
    q, k, v = normal((1, 4, 1, 16), (1, 2, 700, 16), (1, 2, 700, 16))
    merged = td.ops.attention_merge(*td.ops.attention_parts(q, k, v, parts=3))
    np.testing.assert_array_equal(td.ops.attention(q, k, v, parts=3), merged)
    np.testing.assert_allclose(td.ops.attention(q, k, v, parts=1), merged, atol=1e-6)


def test_a_mixture_of_experts():
    x, w, gates = normal((10, 16), (3, 8, 16), (20,))
    experts = np.random.default_rng(1).integers(0, 3, 20)
    order, ends = experts.argsort(), np.bincount(experts, minlength=3).cumsum()
    y = td.ops.grouped_gemm(x, w, ends, a_rows=order // 2, out_rows=order, scale=gates)
    np.testing.assert_allclose(y, np.einsum("pk,pnk,p->pn", x.repeat(2, 0), w[experts], gates), atol=1e-5)


def test_block_scales():
    a, b = np.ones((2, 256), ml_dtypes.float8_e4m3fn), np.ones((3, 256), ml_dtypes.float8_e4m3fn)
    out = td.ops.scaled_gemm(a, b, np.float32([[1, 2], [3, 4]]), np.float32([[1, 0.5]]))
    np.testing.assert_array_equal(out.astype(np.float32), [[256] * 3, [640] * 3])


def test_invariant_is_an_option_and_a_keyword():
    a, b = normal((200, 2048), (64, 2048))
    like = td.ops.gemm.options(on="interp", like="sm_90a")
    whole = like.options(invariant=True)(a, b)
    np.testing.assert_array_equal(like(a[7:8], b, invariant=True), whole[7:8])
    assert (like.options(split=4)(a[7:8], b) != whole[7:8]).any()
    np.testing.assert_array_equal(like.options(split=4, invariant=True)(a[7:8], b), whole[7:8])
