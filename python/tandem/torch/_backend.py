"""The backend that torch.compile calls with each graph."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import torch
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._ops import OpOverload
from torch.fx import GraphModule

import tandem as td

from ._attention import lower_attention
from ._graph import add_host_work, by_name, mark_recomputed, may_overflow, save_sums
from ._program import compile_graph
from ._terms import NARROW_FLOATS

# Ops that PyTorch can spell with those that have rules. Any other stays whole, so that PyTorch runs it as one kernel.
_DECOMPOSED = """
    addcdiv addcmul addmv addr alias_copy aminmax binary_cross_entropy_backward
    binary_cross_entropy_with_logits celu count_nonzero deg2rad diagonal_copy dot elu elu_backward expand_copy eye
    gelu_backward glu hardshrink hardsigmoid hardsigmoid_backward hardswish hardswish_backward hardtanh_backward
    heaviside huber_loss huber_loss_backward isneginf isposinf leaky_relu_backward lerp linalg_vector_norm linspace
    log_sigmoid_backward log_sigmoid_forward logaddexp logaddexp2 logit logit_backward logsumexp masked_fill mish
    mish_backward mse_loss mse_loss_backward mv nan_to_num nansum native_batch_norm_backward native_dropout_backward
    native_group_norm native_group_norm_backward native_layer_norm_backward norm permute_copy rad2deg rsub
    sigmoid_backward silu_backward sinc smooth_l1_loss soft_margin_loss
    soft_margin_loss_backward softplus softplus_backward softshrink special_entr special_xlog1py squeeze_copy std
    std_mean t_copy tanh_backward trace transpose_copy tril triu unsqueeze_copy vdot xlogy
    _fused_rms_norm _fused_rms_norm_backward _log_softmax_backward_data _native_batch_norm_legit
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training _prelu_kernel_backward
    _softmax_backward_data
"""


def _decompose(op: OpOverload, decomposition: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """An op with a number beyond its dtype stays whole, for PyTorch to take or refuse."""
    dtype = kwargs.get("dtype") or getattr(args[0], "dtype", None)
    if dtype and may_overflow(op, by_name(op, args, kwargs), dtype):
        return NotImplemented
    if dtype in NARROW_FLOATS and op is torch.ops.aten.logit_backward.default:
        return NotImplemented  # the decomposition rounds its bounds, and eager mode does not
    return decomposition(*args, **kwargs)


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Any] = get_decompositions([getattr(torch.ops.aten, name) for name in _DECOMPOSED.split()])
    return {op: functools.partial(_decompose, op, decomposition) for op, decomposition in table.items()}


def _partition(joint: GraphModule, *args: Any, **kwargs: Any) -> tuple[GraphModule, GraphModule]:
    save_sums(joint.graph)
    forward, backward = min_cut_rematerialization_partition(joint, *args, **kwargs)
    mark_recomputed(forward.graph, backward.graph)
    return forward, backward


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
) -> Any:
    """`options` are those of a kernel's calls. `on` names the mode for CPU tensors, such as "checked"."""
    if mode != "default":
        raise ValueError(f"the tandem backend has no mode {mode!r}; leave mode out, or pass options")
    known = td.Options.__annotations__
    if unknown := sorted((options or {}).keys() - known.keys()):
        raise ValueError(f"the tandem backend has no option {unknown[0]!r}; it has {', '.join(known)}")
    if {"invariant", "invariant=1"} & set(os.environ.get("TANDEM_CONFIG", "").split()):
        options = {**(options or {}), "invariant": True}

    def compiler(kind: str, graph: GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
        add_host_work(graph.graph)
        return compile_graph(graph, kind, cast(td.Options, options or {}), {})

    lower_attention(module, cast(td.Options, options or {}))
    return aot_autograd(
        inference_compiler=functools.partial(compiler, "inference"),
        fw_compiler=functools.partial(compiler, "forward"),
        bw_compiler=functools.partial(compiler, "backward"),
        decompositions=_decompositions(),
        partition_fn=_partition,
    )(module, example_inputs)
