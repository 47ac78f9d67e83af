"""Strided views of flat refs, and several windows on one array."""

import numpy as np
import pytest

import tandem as td


@td.jit
def corner(x, rows: int, pitch: int):
    view = td.window(x, block=(td.WHOLE,)).strided((rows, 5), (pitch, 1), 3)
    td.output((8, 8), x.dtype)[...] = td.load(view.at[td.ds(0, 8), td.ds(0, 8)], other=-1)


@td.jit
def swap_halves(x):
    first, second = (td.window(x, block=(4,), index=(n,)) for n in range(2))
    out = td.output(x.shape, x.dtype, block=(4,), index=(0,))
    out[...] = second[...]
    td.window(out, block=(4,), index=(1,))[...] = first[...]


@pytest.mark.parametrize("mode", ["interp", "checked", "sim:sm_90a"])
def test_a_flat_ref_is_viewed_by_strides(mode):
    x = np.arange(100, dtype=np.int32)
    expected = np.full((8, 8), -1)
    expected[:6, :5] = x[3:63].reshape(6, 10)[:, :5]
    assert np.array_equal(corner(x, 6, 10, on=mode), expected)


@pytest.mark.parametrize("mode", ["interp", "checked", "sim:sm_90a"])
def test_an_array_has_several_windows(mode):
    x = np.arange(8, dtype=np.float32)
    assert np.array_equal(swap_halves(x, on=mode), np.roll(x, 4))
