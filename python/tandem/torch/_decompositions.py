"""Spells ops in terms of those that have rules, before autograd's graph is cut into a forward and a backward one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch._ops import OpOverload
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

from ._graph import by_name, may_overflow
from ._terms import NARROW_FLOATS, working_dtype

aten = torch.ops.aten
_NONE, _MEAN = 0, 1  # as a loss's reduction

# Ops that PyTorch can spell with those that have rules. Any other stays whole, so that PyTorch runs it as one kernel.
_DECOMPOSED = """
    addcdiv addcmul addmv addr alias_copy aminmax binary_cross_entropy_backward
    binary_cross_entropy_with_logits celu count_nonzero deg2rad diagonal_copy dot elu elu_backward expand_copy eye
    gelu_backward glu hardshrink hardsigmoid hardsigmoid_backward hardswish hardswish_backward hardtanh_backward
    heaviside huber_loss huber_loss_backward isneginf isposinf leaky_relu_backward lerp linalg_vector_norm linspace
    log_sigmoid_backward log_sigmoid_forward logaddexp logaddexp2 logit logit_backward logsumexp masked_fill mish
    mish_backward mse_loss mse_loss_backward mv nan_to_num nansum native_batch_norm_backward native_dropout_backward
    native_group_norm native_group_norm_backward native_layer_norm_backward norm permute_copy rad2deg rsub
    sigmoid_backward sinc smooth_l1_loss soft_margin_loss
    soft_margin_loss_backward softplus softplus_backward softshrink special_entr special_xlog1py squeeze_copy stack std
    std_mean t_copy tanh_backward trace transpose_copy tril triu unsqueeze_copy vdot xlogy
    _fused_rms_norm _fused_rms_norm_backward _log_softmax_backward_data _native_batch_norm_legit
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training _prelu_kernel_backward
    _softmax_backward_data
"""
# On the CPU, what these give for a NaN depends on its place in the tensor, since their vector and scalar loops differ.
_UNEVEN_ON_CPU = {aten.elu_backward, aten.hardswish_backward, aten.hardtanh_backward}


def _decompose(op: OpOverload, decomposition: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """An op with a number beyond its dtype stays whole, for PyTorch to take or refuse."""
    dtype = kwargs.get("dtype") or getattr(args[0], "dtype", None)
    if dtype and may_overflow(op, by_name(op, args, kwargs), dtype):
        return NotImplemented
    if dtype in NARROW_FLOATS and op is aten.logit_backward.default:
        return NotImplemented  # the decomposition rounds its bounds, and eager mode does not
    if op.overloadpacket in _UNEVEN_ON_CPU and args[0].is_cpu:
        return NotImplemented
    return decomposition(*args, **kwargs)


def _log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Any:
    """In steps, so that the backward graph can keep two numbers for each row in place of the result."""
    if not x.is_floating_point() or statically_known_true(x.numel() == 0):
        return NotImplemented
    wide = x.contiguous().to(working_dtype(x.dtype))
    shifted = wide - wide.amax(dim, keepdim=True)
    return (shifted - shifted.exp().sum(dim, keepdim=True).log()).to(wide.dtype if half_to_float else x.dtype)


def _weights(x: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> tuple[Tensor, Tensor, Tensor]:
    """Which targets count, their classes, and their weights."""
    counts = target != ignored
    classes, dtype = torch.where(counts, target.long(), 0), working_dtype(x.dtype)
    if weight is None:
        return counts, classes, counts.to(dtype)
    picked = weight.index_select(0, classes.flatten()).view(target.shape)
    return counts, classes, torch.where(counts, picked.to(dtype), 0)


def _is_plain_loss(x: Tensor, target: Tensor, weight: Tensor | None) -> bool:
    """PyTorch takes or refuses the rest."""
    has_types = x.is_floating_point() and target.dtype == torch.int64
    has_weights = weight is None or (weight.dtype == x.dtype and weight.dim() == 1)
    if not (has_types and has_weights and x.dim() > 1 and target.dim() == x.dim() - 1):
        return False
    pairs = [*zip((x.shape[0], *x.shape[2:]), target.shape, strict=True)]
    pairs += [] if weight is None else [(weight.shape[0], x.shape[1])]
    return all(guard_or_false(a == b) for a, b in pairs) and not statically_known_true(x.numel() == 0)


def _nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int) -> Any:
    if not _is_plain_loss(x, target, weight):
        return NotImplemented
    counts, classes, weights = _weights(x, target, weight, ignored)
    losses = torch.where(counts, -x.gather(1, classes.unsqueeze(1)).squeeze(1) * weights, 0)
    if reduction == _NONE:
        return losses.to(x.dtype).contiguous(), x.new_zeros(())
    total = weights.sum()
    return (losses.sum() / total if reduction == _MEAN else losses.sum()).to(x.dtype), total.to(x.dtype)


def _nll_loss_backward(
    gradient: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, total: Tensor
) -> Any:
    if not _is_plain_loss(x, target, weight):
        return NotImplemented
    counts, classes, weights = _weights(x, target, weight, ignored)
    gradient = gradient.to(weights.dtype)
    picked = torch.where(counts, -weights * (gradient / total if reduction == _MEAN else gradient), 0)
    return x.new_zeros(x.shape).scatter(1, classes.unsqueeze(1), picked.to(x.dtype).unsqueeze(1))


def _shrink_backward(gradient: Tensor, x: Tensor, bound: float) -> Any:
    """It is uneven on the CPU too."""
    return NotImplemented if x.is_cpu else torch.where(x.abs() <= bound, 0, gradient)


_OWN: dict[Any, Callable[..., Any]] = {
    aten.softshrink_backward.default: _shrink_backward,
    aten.hardshrink_backward.default: _shrink_backward,
    aten._log_softmax.default: _log_softmax,
    aten.nll_loss_forward.default: _nll_loss,
    aten.nll_loss2d_forward.default: _nll_loss,
    aten.nll_loss_backward.default: _nll_loss_backward,
    aten.nll_loss2d_backward.default: _nll_loss_backward,
}


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Any] = get_decompositions([getattr(aten, name) for name in _DECOMPOSED.split()])
    return {op: functools.partial(_decompose, op, decomposition) for op, decomposition in table.items()} | _OWN
