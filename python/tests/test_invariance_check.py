import numpy as np
import pytest

import tandem as td


@td.jit
def row_sums(x, *, adds_index=False):
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...].sum(axis=1, keepdims=True) + (td.program_id(0) if adds_index else 0)

    return td.pallas_call(
        kernel,
        out_shape=td.ShapeDtypeStruct((x.shape[0], 1), x.dtype),
        grid=(x.shape[0],),
        in_specs=[td.BlockSpec((1, 256), lambda i: (i, 0))],
        out_specs=td.BlockSpec((1, 1), lambda i: (i, 0)),
    )(x)


X = np.random.default_rng(0).standard_normal((9, 256), np.float32)
ROWS = {"x": 0, "out": 0}


def test_an_invariant_kernel_gives_its_results():
    kernel = row_sums.options(on="interp", like="sm_90a")
    np.testing.assert_array_equal(td.assert_invariant(kernel, X, along=ROWS), kernel(X))


def test_a_result_that_depends_on_its_place_is_refused():
    with pytest.raises(td.DifferenceError, match="not invariant"):
        td.assert_invariant(row_sums, X, along=ROWS, adds_index=True)


def test_a_result_that_depends_on_later_rows_is_refused():
    @td.jit
    def over_the_last(x):
        rows = td.window(x)[...]
        td.output(x.shape, x.dtype)[...] = rows - rows[-1]

    with pytest.raises(td.DifferenceError, match="only the first 1 of its 9 rows"):
        td.assert_invariant(over_the_last, X, along={"x": -2, "out": -2})


def test_the_option_may_decide_the_shape_of_an_output():
    @td.jit
    def partial_sums(x, invariant: bool = False):
        parts = 1 if invariant else 2
        td.output((parts,), x.dtype)[...] = td.window(x)[...].reshape(parts, -1).sum(axis=1)

    x = np.arange(4, dtype=np.float32)
    assert partial_sums(x).tolist() == [1, 5]
    assert partial_sums.options(invariant=True)(x).tolist() == [6]


def test_a_ready_op_is_not_checked_on_one_plan():
    with pytest.raises(TypeError, match="ready op"):
        td.assert_invariant(td.ops.softmax, X, along=ROWS)
