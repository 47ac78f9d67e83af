"""What the tests of tandem.jax share."""

import functools

import numpy as np
import pytest

jax = pytest.importorskip("jax")

from jax.experimental import pallas as pl  # noqa: E402

import tandem.jax  # noqa: E402

IS_GPU = jax.default_backend() == "gpu"
MODES = ["interp", "checked", *["cuda"] * IS_GPU]
pallas_call = functools.partial(pl.pallas_call, interpret=True)


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def like(shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def run(mode, function, *args, **options):
    """Under jit, on tandem."""
    tandem.jax.enable(mode, **options)
    try:
        with jax.default_matmul_precision("highest"):
            return jax.tree.map(np.asarray, jax.jit(function)(*args))
    finally:
        tandem.jax.disable()


def assert_close(got, expected, tolerance=0.0):
    for x, y in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        np.testing.assert_allclose(*(np.asarray(z).astype(np.float64) for z in (x, y)), tolerance, tolerance)


def assert_like_jax(function, *args, modes=MODES, tolerance=0.0):
    """Every mode gives what interpret=True does."""
    with jax.default_matmul_precision("highest"):
        expected = jax.jit(function)(*args)
    for mode in modes:
        assert_close(run(mode, function, *args), expected, tolerance)


def kernels_of(function, *args, target):
    """The text or the source of each kernel that a function calls."""
    from tandem.jax import _pallas_call

    texts, real = [], _pallas_call.custom_call

    def spy(kernel, arrays, operands, numbers):
        texts.append(kernel.emit(**_pallas_call.shapes_of(arrays, operands), target=target))
        return real(kernel, arrays, operands, numbers)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_pallas_call, "custom_call", spy)
        tandem.jax.enable("interp")
        try:
            jax.jit(function).lower(*args)
        finally:
            tandem.jax.disable()
    return texts
