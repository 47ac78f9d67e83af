"""PyTorch's tensors. A kernel goes round the dispatcher, so this does its duties to autograd, tracers and modes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import torch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.autograd import forward_ad

from ._arrays import Framework
from ._dtypes import by_code
from ._dtypes import dtype as as_dtype
from ._errors import UnsupportedError
from ._kernel import Kernel, run_body
from ._sequence import Calls, KernelSequence
from ._source import locate

_C: Any = torch._C
_AS_AN_OP = "make the kernel an op with tandem.torch.custom_op"
_DTYPES = {code: getattr(torch, dtype.name) for code, dtype in by_code.items()}
_TRACING_MODES = tuple(_C._TorchDispatchModeKey.__members__.values())  # fake, proxy and functional


class _NoGradient(torch.autograd.Function):
    """The history of a tensor that a kernel writes. As an op in place, it is subject to autograd's rules for those."""

    @staticmethod
    def forward(ctx: Any, output: torch.Tensor, call: str, *inputs: torch.Tensor) -> torch.Tensor:
        ctx.call = call
        ctx.mark_dirty(output)
        ctx.set_materialize_grads(False)
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> NoReturn:
        raise UnsupportedError(f"{ctx.call} has no gradient; {_AS_AN_OP} and give it a backward, or detach its inputs")

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        refuse_tangents(ctx.call)


def refuse_tangents(call: str) -> NoReturn:
    raise UnsupportedError(
        f"{call} has no forward-mode derivative; call it in a torch.autograd.Function that has a jvp, "
        "or detach its inputs"
    )


def _add_history(call: str, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
    if _C._are_functorch_transforms_active():  # none of them concerns these tensors, which are not wrapped
        with temporarily_clear_interpreter_stack():
            return _add_history(call, inputs, outputs)
    for output in outputs:
        if output.is_floating_point():
            _NoGradient.apply(output, call, *(x for x in inputs if x is not output))


# A user's dispatch mode may only watch, or may record. It sees a call as this op, which fails if it is run again later.
_is_launching = ContextVar("is_launching", default=False)
torch.library.define("tandem::launch", "(str call, Tensor[] inputs, Tensor(a!)[] outputs) -> ()")


@torch.library.impl("tandem::launch", "default")
def _refuse_replay(call: str, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
    if not _is_launching.get():
        raise UnsupportedError(f"{call} cannot be replayed from what a dispatch mode recorded; {_AS_AN_OP}")


def _show_to_modes(call: str, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
    token = _is_launching.set(True)
    try:
        with _C._AutoDispatchBelowAutograd():
            torch.ops.tandem.launch.default(call, inputs, outputs)
    finally:
        _is_launching.reset(token)


def _is_traced() -> bool:
    if _C._is_tracing() or _C._dispatch_tls_is_dispatch_key_included(_C.DispatchKey.PreDispatch):
        return True
    return _C._len_torch_dispatch_stack() > 0 and any(map(_C._get_dispatch_mode, _TRACING_MODES))


def _why_not_plain(x: torch.Tensor) -> str | None:
    if _C._functorch.is_functorch_wrapped_tensor(x) or torch._is_functional_tensor(x):
        return (
            f"is wrapped by a transform of torch.func; for vmap or functionalize, {_AS_AN_OP}, "
            "and for grad or jvp, call it in a torch.autograd.Function that has a setup_context"
        )
    if x.is_nested:
        return "is nested; pass its values(), or each of its unbind()"
    if x.layout != torch.strided:
        return f"has the layout {x.layout}; pass its to_dense()"
    if x.is_meta:
        return f"is on the meta device; give output_shapes a ShapeDtypeStruct in its place, or {_AS_AN_OP}"
    if x.is_neg():
        return "is lazily negated; pass its resolve_neg()"
    if x._is_zerotensor():
        return "is a ZeroTensor, which has no memory; pass its clone()"
    if x.numel() and not x.untyped_storage().data_ptr():
        return "has no memory, since its storage was freed; pass one that holds its elements"
    return None


@functools.lru_cache(1024)
def _dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(side, 1) for side in shape[axis + 1 :]) for axis in range(len(shape)))


class Torch(Framework):
    has_streams = True
    exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    is_negated = staticmethod(torch.Tensor.is_neg)
    storage_offset = staticmethod(torch.Tensor.storage_offset)
    is_grad_enabled = staticmethod(torch.is_grad_enabled)
    gradient_flag = "requires_grad"
    observers = (
        (_C._len_torch_dispatch_stack, 0),
        (_C._is_tracing, False),
        (_C._is_torch_function_mode_enabled, False),  # as it is in a trace before dispatch, and quicker to ask
        (functools.partial(getattr, forward_ad, "_current_level"), -1),
    )
    mark_written = staticmethod(_C._increment_version)

    def check(self, kind: Any) -> None:
        if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise BufferError(
                f"a {kind.__name__} need not hold its own elements; pass the plain tensor inside, such as a DTensor's "
                f"to_local(), or {_AS_AN_OP}"
            )

    def admit(self, array: torch.Tensor) -> None:
        if reason := _why_not_plain(array):
            raise BufferError(f"a tensor {reason}")

    def announce(self, name: str, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
        file, line = locate()
        call = f'{file}:{line}: kernel "{name}"'
        if _is_traced():
            raise UnsupportedError(f"{call} is called while PyTorch traces, and the trace would lack it; {_AS_AN_OP}")
        if _C._len_torch_dispatch_stack():
            _show_to_modes(call, inputs, outputs)
        if forward_ad._current_level >= 0 or (torch.is_grad_enabled() and _C._any_requires_grad(*inputs, *outputs)):
            _add_history(call, inputs, outputs)

    def stream(self, like: Any) -> int:
        return int(torch.cuda.current_stream(like.device).cuda_stream)

    def empty(self, like: Any, shape: tuple[int, ...], code: int) -> Any:
        # Inductor's allocators skip the dispatcher, which costs a quarter of a launch.
        if type(like) is torch.Tensor or type(like) is torch.nn.Parameter:
            gpu = like.get_device()
            if gpu < 0:
                return _C._dynamo.guards._empty_strided_cpu(shape, _dense_strides(shape), _DTYPES[code])
            if gpu == _C._cuda_getDevice():
                return _C._dynamo.guards._empty_strided_cuda(shape, _dense_strides(shape), _DTYPES[code])
        return like.new_empty(shape, dtype=_DTYPES[code])

    def disguise(self, array: Any) -> tuple[Any, int] | None:
        return (array.detach(), as_dtype(array.dtype)._code) if array.requires_grad else None


# torch.compile breaks its graph at a kernel, and would then compile each function that the extension calls back.
_dynamo = _C._dynamo.eval_frame
_SKIP_WITH_CALLEES = _dynamo._FrameExecStrategy(_dynamo._FrameAction.SKIP, _dynamo._FrameAction.SKIP)
_SEVERAL = Kernel._call_several, KernelSequence.__call__, Calls.run
for _callback in (run_body, Torch.admit, Torch.announce, Torch.empty, *_SEVERAL):
    _dynamo.set_code_exec_strategy(_callback.__code__, _SKIP_WITH_CALLEES)
