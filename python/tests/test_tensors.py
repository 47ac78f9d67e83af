"""A call on PyTorch's tensors, as autograd, tracers, transforms and dispatch modes see it."""

import functools
import inspect
import sys

import numpy as np
import pytest
import torch
from kernels import add, increment
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import tandem as td
import tandem.torch

double = td.pointwise(lambda x: x * 2).options(on="interp")
double_op = tandem.torch.custom_op("tandem_test::double(Tensor x) -> Tensor", double, backward=lambda grad, x: grad * 2)
pair = td.pointwise(lambda x: (x, -x), output_dtypes=[None, None])
like_a_gpu = {"on": "interp", "like": "sm_90a"}


@td.jit
def copy_and_count(x, counts, *, counting=True):
    td.output(x.shape, x.dtype)[...] = td.window(x)[...]
    before = td.window(counts)[...]
    if counting:
        td.output(counts.shape, counts.dtype, alias=counts)[...] = before + 1


def leaf():
    return torch.ones(4, requires_grad=True)


WRITES = {
    "out": lambda x, y: add(y, y, out=x),
    "view": lambda x, y: double(y[:2], out=x[2:]),
    "alias": lambda x, y: increment(x),
    "alias beside out": lambda x, y: copy_and_count(y, x, out=torch.empty(4)),
    "second output": lambda x, y: pair(y, out=(torch.empty(4), x)),
    "output by keyword": lambda x, y: pair(y, out=torch.empty(4), out1=x),
    "ready op": lambda x, y: td.ops.softmax(y, out=x),
    "beside NumPy": lambda x, y: add(np.ones(4, np.float32), y, out=x),
    "assert_same": lambda x, y: td.assert_same(increment.options(**like_a_gpu), x),
    "picture": lambda x, y: increment.view(x),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_spoils_a_saved_tensor_and_a_read_does_not(write):
    for _cold_then_warm in range(2):
        w, x, y = leaf(), torch.ones(4), torch.ones(4)
        written, read = (w * x).sum(), (w * y).sum()
        write(x, y)
        read.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            written.backward()


def test_a_write_counts_when_a_later_trace_adds_it():
    kernel = td.jit(copy_and_count.__wrapped__)
    x, counts, out = torch.ones(4), torch.zeros(4), torch.empty(4)
    kernel(x, counts, out=out, counting=False)
    kernel(x, counts, out=out, counting=True)
    assert (x._version, counts._version, counts.tolist()) == (0, 1, [1] * 4)


def test_a_write_counts_when_the_call_fails_and_not_when_nothing_runs():
    racy = td.pallas_call(
        lambda x, out: td.store(out, x[...]),
        torch.zeros(4),
        grid=2,
        dimension_semantics=["parallel"],
        interpret="checked",
    )
    x, out = torch.ones(4), torch.zeros(4)
    increment.prepare(out)
    increment.time(out)
    with pytest.raises(td.ArgumentError):
        add(x, x, out=out, blok=1)
    assert (out._version, out.tolist()) == (0, [0] * 4)
    with pytest.raises(td.FindingError):
        racy(x, out=out)
    assert out._version == 1


def test_inference_tensors_can_be_written():
    with torch.inference_mode():
        x = double(leaf())
        assert increment(x).tolist() == [3] * 4


def test_a_write_leaves_a_lazy_clone_alone():
    x = torch.zeros(4)
    clone = torch._lazy_clone(x)
    assert (increment(x).tolist(), clone.tolist()) == ([1] * 4, [0] * 4)


FORWARDS = {
    "new output": double,
    "second output": lambda w: -pair(w)[1] * 2,
    "out": lambda w: double(w, out=torch.empty(4)),
    "view of out": lambda w: (base := torch.zeros(2, 4), double(w, out=base[0]))[0].sum(0),
    "out over a history": lambda w: double(torch.ones(4), out=w * 3),
    "in place": lambda w: (y := w * 1, double(y, out=y))[0],
    "alias": lambda w: increment(w * 1),
    "ready op": lambda w: td.ops.softmax(w) * 8,
    "assert_same": lambda w: td.assert_same(double.options(**like_a_gpu), w),
}


@pytest.mark.parametrize("forward", FORWARDS.values(), ids=FORWARDS)
def test_a_forward_works_and_its_derivatives_are_refused(forward):
    w = torch.nn.Parameter(torch.ones(4))
    result = forward(w)
    assert result.tolist() == [2] * 4
    with pytest.raises(td.UnsupportedError, match=r"has no gradient.*custom_op"):
        (result + w).sum().backward()
    with torch.no_grad():
        assert not forward(w).requires_grad
        with forward_ad.dual_level(), pytest.raises(td.UnsupportedError, match="forward-mode"):
            forward(forward_ad.make_dual(torch.ones(4), torch.ones(4)))


def test_the_refusal_of_a_backward_names_the_call():
    result, line = add(leaf(), leaf()), inspect.currentframe().f_lineno
    with pytest.raises(td.UnsupportedError, match=rf'test_tensors\.py:{line}: kernel "add"'):
        result.sum().backward()


def test_a_backward_that_needs_no_kernels_gradient_works():
    w, v = leaf(), leaf()
    assert torch.autograd.grad((double(w) * v).sum(), v)[0].tolist() == [2] * 4
    (double(w.detach()) * w + td.ops.argmax(w)).sum().backward()
    assert w.grad.tolist() == [2] * 4
    with forward_ad.dual_level():
        dual = double(torch.ones(4)) * forward_ad.make_dual(torch.ones(4), torch.ones(4))
        assert forward_ad.unpack_dual(dual).tangent.tolist() == [2] * 4


def test_a_users_function_gives_both_derivatives():
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda x: double(x))
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        backward = jvp = staticmethod(lambda ctx, x: Double.apply(x))

    assert torch.autograd.gradcheck(Double.apply, leaf().double(), check_forward_ad=True)
    assert torch.func.grad(lambda x: Double.apply(x).sum())(torch.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize("write", [increment, lambda w: increment(w[:2]), lambda w: double(torch.ones(4), out=w)])
def test_a_leaf_is_written_only_under_no_grad(write):
    w = leaf()
    with pytest.raises(RuntimeError, match="leaf Variable"):
        write(w)
    assert w.tolist() == [1] * 4
    with torch.no_grad():
        write(w)
    assert (w[0], w.is_leaf, w.requires_grad) == (2, True, True)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


TRACERS = {
    "make_fx": lambda f, x: make_fx(f)(x),
    "make_fx before dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "make_fx on fakes": lambda f, x: make_fx(f, tracing_mode="fake")(x),
    "symbolic_trace": lambda f, x: torch.fx.symbolic_trace(Module(f)),
    "export": lambda f, x: torch.export.export(Module(f), (x,)).module(),
    "functionalize": lambda f, x: torch.func.functionalize(f),
    "vmap": lambda f, x: lambda x: torch.vmap(f)(x[None])[0],
}
if hasattr(torch.jit, "trace"):  # PyTorch 2.16 has none
    TRACERS["jit.trace"] = torch.jit.trace


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_tracer_refuses_a_kernel_and_takes_its_op(trace):
    x, other = torch.ones(8), torch.full((8,), 5.0)
    for kernel in double, lambda x: double(x, out=torch.empty_like(x)):
        with pytest.raises((td.UnsupportedError, BufferError, TypeError), match="custom_op"):
            trace(after_a_view(kernel), x)(other)
    assert trace(after_a_view(double_op), x)(other).tolist() == [12] * 4


def after_a_view(function):
    return lambda x: function((x + 1)[4:])


def test_fakes_and_gradient_transforms_are_refused():
    x = torch.ones(4)
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(td.UnsupportedError, match="custom_op"):
        double(x)
    for transform in torch.func.grad, torch.func.jacfwd:
        with pytest.raises(BufferError, match="setup_context"):
            transform(lambda x: double(x).sum())(x)


@pytest.mark.parametrize("constant", [torch.ones(4), torch.nn.Parameter(torch.ones(4))], ids=["tensor", "parameter"])
def test_a_transform_lets_a_kernel_run_on_its_constants(constant):
    x = torch.ones(4)
    assert torch.vmap(lambda x: x + double(constant))(x[None]).tolist() == [[3] * 4]
    assert torch.func.grad(lambda x: (x * double(constant)).sum())(x).tolist() == [2] * 4


def test_an_op_refuses_a_tangent():
    x = torch.ones(4)
    with forward_ad.dual_level():
        assert double_op(x).tolist() == [2] * 4
        with pytest.raises(td.UnsupportedError, match="forward-mode"):
            double_op(forward_ad.make_dual(x, x))
    with pytest.raises(td.UnsupportedError, match="forward-mode"):
        torch.func.jvp(double_op, (x,), (x,))


def test_an_op_leaves_an_aliased_input_alone():
    op, x = tandem.torch.custom_op("tandem_test::increment(Tensor x) -> Tensor", increment), torch.zeros(4)
    assert (op(x).tolist(), x.tolist()) == ([1] * 4, [0] * 4)


def test_a_mode_can_watch_a_call_and_cannot_replay_it():
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            tape.append(functools.partial(op, *args, **kwargs or {}))
            return tape[-1]()

    tape, x = [], torch.ones(4)
    with FlopCounterMode(display=False), Recorder():
        result = double(x)
    assert result.tolist() == [2] * 4
    with pytest.raises(td.UnsupportedError, match=r"replayed.*custom_op"):
        [step() for step in tape]


def test_dynamo_breaks_the_graph_at_a_kernel():
    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    cold, graphs = td.jit(add.__wrapped__), []
    function = torch.compile(lambda x: cold(x + 1, x + 1) * x, backend=backend)
    assert [function(torch.full((2,), value)).tolist() for value in (1.0, 2.0)] == [[4, 4], [12, 12]]
    assert len(graphs) == 2
    with pytest.raises(td.UnsupportedError, match="no gradient"):
        function(leaf()).sum().backward()


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *args, **kwargs):
        return NotImplemented


def freed():
    x = torch.ones(8)[4:]
    x.untyped_storage().resize_(0)
    return x


NOT_PLAIN = {
    "to_local": lambda: torch.Tensor._make_wrapper_subclass(Wrapper, (4,), (1,), storage_offset=2),
    "resolve_neg": lambda: torch.full((4,), 1j).conj().imag,
    "to_dense": lambda: torch.ones(4).to_sparse(),
    "sparse_csr": lambda: torch.ones(2, 2).to_sparse_csr(),
    "mkldnn": lambda: torch.ones(4).to_mkldnn(),
    "unbind": lambda: torch.nested.nested_tensor([torch.ones(4), torch.ones(4)]),
    "NestedTensor": lambda: torch.nested.nested_tensor([torch.ones(4)], layout=torch.jagged),
    "output_shapes": lambda: torch.ones(8, device="meta")[4:],
    "ZeroTensor": lambda: torch._efficientzerotensor(8)[4:],
    "freed": freed,
    "transform": lambda: torch._to_functional_tensor(torch.ones(8)[4:]),
    "(?i)quant|qu?int": lambda: torch.quantize_per_tensor(torch.ones(4), 0.5, 1, torch.quint8),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("words", "make"), NOT_PLAIN.items(), ids=NOT_PLAIN)
def test_a_tensor_that_does_not_hold_its_elements_is_refused(words, make):
    for first in torch.ones(4), np.ones(4, np.float32):
        with pytest.raises(BufferError, match=words):
            add(first, make())
        with pytest.raises(BufferError, match=words):
            add(first, first, out=make())


def test_a_warm_call_with_out_runs_no_python_code():
    x, w, out, frames = torch.ones(4), torch.nn.Parameter(torch.ones(4)), torch.empty(4), []
    for kernel, args in (add, (x, w)), (double, (w,)), (td.ops.softmax, (w,)):
        with torch.no_grad():
            kernel(*args, out=out)
            sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
            kernel(*args, out=out)
            sys.setprofile(None)
    assert frames == []
