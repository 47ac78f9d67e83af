"""A template refuses a body that it would get wrong."""

import numpy as np
import pytest
from language_support import X

import tandem as td

NOT_ELEMENTWISE = [
    lambda x: x - x.max(),
    lambda x: td.cumsum(x, -1),
    lambda x: x / x.size,
    lambda x: x * int(x.shape[-1]),
    lambda x: x + td.iota(x.shape, -1),
    lambda x: x.T,
    lambda x: x - x[0],
    lambda x: x @ x,
]


@pytest.mark.parametrize("body", NOT_ELEMENTWISE)
def test_a_body_that_is_not_elementwise_is_refused(body):
    square = np.ones((4, 4), np.float32)
    for kernel, arrays in (td.pointwise(body), [square]), (td.gemm_with(body), [square, square]):
        with pytest.raises(td.KernelError, match=r"test_templates.py:\d+: .*elementwise"):
            kernel(*arrays)


def test_a_body_may_make_tiles_like_its_own_and_loop():
    cube = td.pointwise(lambda x: td.fori_loop(0, 3, lambda i, y: y * x, td.ones_like(x)) + x**0)
    assert cube(X, on="checked").tolist() == (X**3 + 1).tolist()


def test_a_pointwise_result_is_never_cut():
    numbers = np.uint8([1, 200])
    with pytest.raises(td.KernelError, match=r"test_templates.py:\d+: .*would cut"):
        td.pointwise(lambda x: x / 2)(numbers)
    assert td.pointwise(lambda x: x / 2, to_float=True)(numbers).tolist() == [0.5, 100]
    assert td.pointwise(lambda x: x.astype(td.int32) - 1)(numbers, on="checked").tolist() == [0, 199]
    for body, arrays in [
        (lambda x: x.astype(td.int32) * 2, [numbers]),
        (lambda x: x * 2, [np.array([True])]),
        (lambda x, y: x + y, [numbers, np.array(300)]),
    ]:
        with pytest.raises(td.FindingError, match="fits"):
            td.pointwise(body)(*arrays)


def test_an_integer_products_epilogue_is_never_cut():
    ones, half = np.ones((3, 3), np.int8), lambda product: product / 2
    with pytest.raises(td.KernelError, match="would cut"):
        td.gemm_with(half)(ones, ones)
    assert td.gemm_with(half, output_dtype=td.float32)(ones, ones)[0, 0] == 1.5
