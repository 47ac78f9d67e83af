"""The checked mode on ragged blocks: each wrong kernel is a finding, and each right one gives NumPy's result."""

import numpy as np
import pytest

import tandem as td

# In a block of (4, 8), the last row and the last three columns are padding.
X = np.arange(1, 16, dtype=np.float32).reshape(3, 5)
W = np.arange(2, 10, dtype=np.float32)


def run(body, x=X, block=(4, 8), **spec):
    def kernel(x_ref, w_ref, out):
        out[...] = body(x_ref, w_ref[...]).astype(td.float32)

    specs = [td.BlockSpec(block, lambda: (0,) * len(block), **spec), None]
    return td.pallas_call(kernel, td.ShapeDtypeStruct((), td.float32), in_specs=specs)(x, W, on="checked")


def by_rows(x, start, step):
    state = td.variable(td.full((8,), start, td.float32))
    for row in td.loop(0, 4):
        state[...] = step(state[...], x[row])
    return state[...]


def over_rows(x, start, step):
    state = td.variable(td.full((), start, td.float32))
    for row in td.loop(0, 4):
        state[...] = step(state[...], x[row])
    return state[...]


def real_columns(value, other):
    return td.where(td.arange(8) < 5, value, other)


WRONG = {
    "product of rows": (lambda x, w: (x[0] * x[3]).sum(), "product"),
    "minimum of rows": (lambda x, w: td.minimum(x[0], x[3]).sum(), "minimum"),
    "maximum of rows": (lambda x, w: td.maximum(-x[0], -x[3]).sum(), "maximum"),
    "minimum by a select": (lambda x, w: td.where(x[3] < x[0], x[3], x[0]).sum(), "select"),
    "fused product": (lambda x, w: td.fma(x[0], x[3], x[1]).sum(), "product"),
    "all of two rows": (lambda x, w: ((x[0] > 0) & (x[3] > 0)).astype(td.int32).sum(), "and"),
    "running product": (lambda x, w: by_rows(x, 1, lambda a, b: a * b).sum(), "product"),
    "running minimum": (lambda x, w: by_rows(x, td.inf, td.minimum).sum(), "minimum"),
    "product into a dot": (lambda x, w: ((x[0] * x[3])[None, :] @ w[:, None]).sum(), "product"),
    "least row sum": (lambda x, w: over_rows(x, td.inf, lambda a, b: td.minimum(a, b.sum())), "minimum"),
    "least column sum": (lambda x, w: by_rows(x, 0, lambda a, b: a + b).min(), "minimum"),
    "mean of a row": (lambda x, w: x[0].mean(), "mean"),
    "mean of all": (lambda x, w: x[...].mean(axis=(0, 1)), "mean"),
    "means of columns": (lambda x, w: x[...].mean(axis=0).sum(), "mean"),
    "mean of row sums": (lambda x, w: x[...].sum(axis=1).mean(), "mean"),
    "mean in f16": (lambda x, w: x[0].astype(td.float16).mean(), "mean"),
    "mean by the inverse": (lambda x, w: x[0].sum() * (1 / 8), "mean"),
    "mean of integers": (lambda x, w: x[0].astype(td.int32).sum() // 8, "mean"),
    "mean squared error": (lambda x, w: ((x[0] - x[1]) ** 2).mean(), "mean"),
    "root mean square": (lambda x, w: td.rsqrt(td.fma((x[0] * x[0]).sum(), 1 / 8, 1e-5)), "mean"),
    "half the mean": (lambda x, w: 0.5 * x[0].sum() / 8, "mean"),
    "mean by a shift": (lambda x, w: x[0].astype(td.int32).sum() >> 3, "mean"),
    "mean under a mask": (lambda x, w: real_columns(x[0], 0).mean(), "mean"),
    "mean times a mask": (lambda x, w: (td.exp(x[0]) * real_columns(1.0, 0.0)).mean(), "mean"),
    "masked variance": (lambda x, w: (real_columns(x[0] - x[0].sum() / 5, 0) ** 2).mean(), "mean"),
    "variance": (lambda x, w: (x[0] * x[0]).mean() - (x[0].sum() / 5) ** 2, "mean"),
    "mean over steps": (lambda x, w: (by_rows(x, 0, lambda a, b: a + b) / 4).sum(), "mean"),
    "mean of all steps": (lambda x, w: over_rows(x, 0, lambda a, b: a + b.sum()) / 32, "mean"),
    "mean divided first": (lambda x, w: (x[0] / 8).sum(), "mean"),
    "mean scaled first": (lambda x, w: (x[0] * x[1] * (1 / 8)).sum(), "mean"),
    "mean of all divided first": (lambda x, w: (x[...] / 32).sum(), "mean"),
    "mean divided and masked": (lambda x, w: real_columns(x[0] / 8, 0).sum(), "mean"),
    "mean divided at each step": (lambda x, w: by_rows(x, 0, lambda a, b: a + b / 4).sum(), "mean"),
    "mean of divided sums": (lambda x, w: over_rows(x, 0, lambda a, b: a + (b / 32).sum()), "mean"),
    "mean of all lanes": (lambda x, w: by_rows(x, 0, lambda a, b: a + b).sum() / 32, "mean"),
}

RIGHT = {
    "sum of squares": (lambda x, w: (x[...] * x[...]).sum(axis=(0, 1)), (X * X).sum()),
    "dot of padded rows": (lambda x, w: (x[0] * x[1]).sum(), X[0] @ X[1]),
    "longer weights": (lambda x, w: (x[0] * w).sum(), X[0] @ W[:5]),
    "weights by row": (lambda x, w: over_rows(x, 0, lambda a, b: a + (b * w).sum()), (X @ W[:5]).sum()),
    "weights by index": (lambda x, w: (x[0] * td.arange(8).astype(td.float32)).sum(), X[0] @ np.arange(5)),
    "clamped": (lambda x, w: td.minimum(x[0], 3).sum(), 12),
    "losing maximum": (lambda x, w: by_rows(x, -td.inf, td.maximum).sum(), X[2].sum()),
    "losing select": (lambda x, w: td.where(x[0] > x[3], x[0], x[3]).sum(), X[0].sum()),
    "product of real rows": (lambda x, w: (x[0] * x[1] * x[2]).sum(), X.prod(axis=0).sum()),
    "masked product": (lambda x, w: (x[0] * real_columns(x[1], 1)).sum(), X[0] @ X[1]),
    "true length": (lambda x, w: x[0].sum() / 5, 3),
    "inverse of the true length": (lambda x, w: x[0].sum() * 0.2, 3),
    "true length under a mask": (lambda x, w: (real_columns(x[0] - 3, 0) ** 2).sum() / 5, 2),
    "true length first": (lambda x, w: (x[0] / 5).sum(), 3),
    "true size first": (lambda x, w: (x[...] / 15).sum(), 8),
    "another scale first": (lambda x, w: (x[0] / 4).sum(), 3.75),
    "true size": (lambda x, w: over_rows(x, 0, lambda a, b: a + b.sum()) / 15, 8),
    "true number of steps": (lambda x, w: (by_rows(x, 0, lambda a, b: a + b) / 3).sum(), 40),
    "divisor from the data": (lambda x, w: x[0].sum() / x[1, 2], 15 / 8),
    "mean of real rows": (lambda x, w: x[:2].sum(axis=1).mean(), 27.5),
    "means of real rows": (lambda x, w: x[:2].mean(axis=0).sum(), 27.5),
    "scaled about the mean": (lambda x, w: real_columns((x[0] - x[0].sum() / 5) * 0.125, 0).max(), 0.25),
    "greatest column sum": (lambda x, w: by_rows(x, 0, lambda a, b: a + b).max(), 30),
    "additive mask": (lambda x, w: (-x[0] + real_columns(0.0, -td.inf)).max(), -1),
}


@pytest.mark.parametrize("name", WRONG)
def test_padding_that_changes_a_result_is_a_finding(name):
    body, op = WRONG[name]
    with pytest.raises(td.FindingError) as error:
        run(body)
    assert {finding.kind for finding in error.value.findings} == {"padding"}
    assert f"the {op} " in error.value.findings[0].message
    run(body, fill=0)
    run(body, np.arange(1, 33, dtype=np.float32).reshape(4, 8))


@pytest.mark.parametrize("name", RIGHT)
def test_padding_that_changes_nothing_is_none(name):
    body, expected = RIGHT[name]
    assert run(body) == pytest.approx(expected)


def test_the_true_size_may_equal_a_side_of_the_block():
    x = np.ones((2, 4), np.float32)
    assert run(lambda x, w: x[...].sum(axis=(0, 1)) / 8, x, (2, 8)) == 1
    assert run(lambda x, w: over_rows(x, 0, lambda a, b: a + b.sum()) / 8, x) == 1
    with pytest.raises(td.FindingError):
        run(lambda x, w: x[...].mean(axis=1).sum(), x, (2, 8))


def test_a_mean_may_accumulate_in_an_output():
    def mean(count):
        def kernel(x, out):
            with td.when(td.program_id(0) == 0):
                out[...] = 0
            out[...] += x[...].sum()
            with td.when(td.program_id(0) == 1):
                out[...] /= count

        specs = {"in_specs": [td.BlockSpec((8,), lambda i: i)], "dimension_semantics": ("sequential",)}
        return td.pallas_call(kernel, td.ShapeDtypeStruct((), td.float32), grid=(2,), **specs)(X.ravel(), on="checked")

    assert mean(15) == 8
    with pytest.raises(td.FindingError):
        mean(16)


def test_a_padded_sum_hides_no_bad_index():
    def body(x, w):
        return x[0, x[0].sum().astype(td.int32)]

    with pytest.raises(td.FindingError) as error:
        run(body)
    assert error.value.findings[0].kind == "index-out-of-range"
