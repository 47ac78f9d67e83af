"""Functions under jit that call several kernels."""

import numpy as np
import pytest
from kernels import add

import tandem as td

traces = []


def summed(x, block):
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...].sum(keepdims=True)

    count = td.cdiv(x.shape[0], block)
    specs = dict(in_specs=[td.BlockSpec((block,), lambda i: i, fill=0)], out_specs=td.BlockSpec((1,), lambda i: i))
    return td.pallas_call(kernel, td.ShapeDtypeStruct((count,), x.dtype), grid=count, **specs)(x)


def scaled(x, factor, **options):
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...] * factor

    return td.pallas_call(kernel, x, **options)(x)


@td.jit
def total(x, *, block: int = 64):
    traces.append(block)
    while x.shape[0] > block:
        x = summed(x, block)
    return summed(x, block)


@td.jit
def times(x, factor: float = 1.0):
    td.output(x.shape, x.dtype)[...] = td.window(x)[...] * factor


def counting(n):
    return np.arange(n, dtype=np.float32) % 7


@pytest.mark.parametrize("mode", ["interp", "checked", "sim:sm_90a"])
def test_the_number_of_kernels_may_follow_the_sizes(mode):
    for n in 10, 5000, 100, 3:
        assert total(counting(n), on=mode) == counting(n).sum() == total.options(on=mode)(x=counting(n), block=32)


def test_a_new_size_traces_nothing():
    total(counting(200))
    before = len(traces)
    assert total(counting(300)) == counting(300).sum() and len(traces) == before


def test_each_kernel_sees_its_own_closure():
    @td.jit
    def chain(x):
        for factor in 2, 3, 5:
            x = scaled(x, factor)
        return x

    np.testing.assert_array_equal(chain(counting(9)), counting(9) * 30)


def test_it_returns_any_of_its_arrays_and_takes_out():
    @td.jit
    def both(x, factor: float):
        first = scaled(x, factor)
        return summed(first, 16), first, x

    x = counting(16)
    out = tuple(np.empty(n, np.float32) for n in (1, 16, 16))
    for found in both(x, 2.0), both(x, factor=2.0, out=out), out:
        np.testing.assert_equal(found, (x.sum() * 2, x * 2, x))
    assert total(counting(999), out=out[0]) is out[0] and out[0] == counting(999).sum()
    with pytest.raises(td.ArgumentError):
        both(x, 2.0, out=out[::-1])


def test_a_returned_input_is_read_before_out_is_written():
    x, before = counting(8), np.empty(8, np.float32)
    td.jit(lambda x: (scaled(scaled(x, 2), 2), x))(x, out=(x, before))
    np.testing.assert_equal((x, before), (4 * counting(8), counting(8)))


def test_out_may_be_another_frameworks():
    out = pytest.importorskip("torch").zeros(8)
    td.jit(lambda x: times(times(x, 2.0), 2.0))(counting(8), out=out)
    np.testing.assert_array_equal(out.numpy(), 4 * counting(8))


def test_it_calls_kernels_and_ready_ops():
    @td.jit
    def mixed(x, *, factor: float = 3.0):
        y = times(add(x, x), factor)
        return td.ops.softmax(scaled(y, 0)), total(y, block=x.shape[0])

    x = counting(8)
    np.testing.assert_equal(mixed(x), (np.full(8, 1 / 8), x.sum() * 6))
    assert mixed(x, factor=0.5, on="checked")[1] == x.sum()


def test_invariance_reaches_each_kernel_and_the_function():
    @td.jit
    def sums(x, invariant: bool = False):
        x = scaled(scaled(x, 2), 2) if invariant else x
        return td.ops.sum(scaled(x, 1))

    x = np.random.default_rng(0).standard_normal((8, 5000), np.float32)
    wanted = td.ops.sum(4 * x, invariant=True, on="interp")
    assert (wanted != td.ops.sum(4 * x, on="interp")).any()
    np.testing.assert_array_equal(sums(x, invariant=True, on="interp"), wanted)
    np.testing.assert_array_equal(sums.options(invariant=True, on="interp")(x), wanted)


def test_an_alias_is_updated_in_place():
    @td.jit
    def twice(x):
        return scaled(scaled(x, 2, input_output_aliases={0: 0}), 3, input_output_aliases={0: 0})

    x = counting(8)
    assert twice(x) is x
    np.testing.assert_array_equal(x, counting(8) * 6)


def test_tools_take_each_kernel_in_turn():
    x = counting(5000)
    assert total.output_shapes(td.ShapeDtypeStruct(x.shape, x.dtype)) == (td.ShapeDtypeStruct((1,), x.dtype),)
    assert total.emit(x).count("tandem 1") == total.emit(x, target="sm_90a").count("__global__") == 3
    assert td.assert_same(total, x, on="sim:sm_90a") == x.sum()
    with pytest.raises(td.KernelError):
        total.time(x)


def test_a_refused_call_names_its_line():
    def product(x):
        return td.ops.gemm(scaled(x, 2), x)

    with pytest.raises(td.ArgumentError, match=f"test_sequence.py:{product.__code__.co_firstlineno + 1}"):
        td.jit(product)(counting(4))


def test_a_computed_float_cannot_be_passed_on():
    with pytest.raises(td.KernelError):
        td.jit(lambda x, factor=1.0: times(x, factor * 2))(counting(4))


def test_as_an_op_of_torch():
    torch = pytest.importorskip("torch")
    from tandem.torch import custom_op

    kernel = td.jit(lambda x: summed(scaled(x, 2, input_output_aliases={0: 0}), 8))
    op, x = custom_op("sequence::doubled_sum(Tensor x) -> Tensor", kernel), torch.ones(8)
    assert torch.compile(lambda x: op(x) + total(x), backend="eager")(x) == 24 == op(x) + total(x)


def test_under_jax_jit():
    jax = pytest.importorskip("jax")
    kernel = td.jit(lambda x: td.ops.sum(summed(x, 8)))
    for _ in range(2):
        assert jax.jit(lambda x: kernel(x + 1))(counting(20)) == counting(20).sum() + 20
