"""A user's kernel as an op of PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef
from torch.autograd import forward_ad

import tandem as td
from tandem._tensors import refuse_tangents


def custom_op(
    signature: str,
    kernel: td.Kernel,
    *,
    backward: td.Kernel | Callable[..., Any] | None = None,
    fake: Callable[..., Any] | None = None,
) -> CustomOpDef:
    """Registers a kernel under a signature such as "mine::swiglu(Tensor gate, Tensor up, float beta) -> Tensor".

    The kernel gets the tensors by position and the numbers by name. `backward` gets the outputs' gradients and then
    the op's arguments, and gives a gradient for each tensor among those. `fake` gets the op's arguments and gives empty
    outputs; without it the kernel's trace says what they are, and torch.compile treats the sizes as constants."""
    schema = torch._C.parse_schema(signature)
    if "::" not in schema.name:
        raise ValueError(f'{signature!r} names no namespace; write it as "library::name(Tensor x) -> Tensor"')
    names, kinds = [x.name for x in schema.arguments], [str(x.type) for x in schema.arguments]
    is_tensor = [kind == "Tensor" for kind in kinds]
    if (
        not any(is_tensor)
        or not set(kinds) <= {"Tensor", "int", "float", "bool"}
        or any(x.kwarg_only or x.alias_info for x in schema.arguments)
        or {str(x.type) for x in schema.returns} != {"Tensor"}
    ):
        raise ValueError(f"{signature!r} must take a Tensor or more and ints, floats or bools, and give new Tensors")
    defaults = [x.default_value for x in schema.arguments]
    on_host = kernel.options(on=kernel._options.get("on") or "interp")

    def split(args: Sequence[Any]) -> tuple[list[torch.Tensor], dict[str, Any]]:
        args = [*args, *defaults[len(args) :]]
        numbers = {name: x for name, x, flag in zip(names, args, is_tensor, strict=True) if not flag}
        return [x for x, flag in zip(args, is_tensor, strict=True) if flag], numbers

    def run(*args: Any) -> Any:
        tensors, numbers = split(args)
        # An op gives new tensors, so a kernel that updates an input gets a copy.
        updated = set(map(id, kernel._updated(tensors, numbers)))
        for n in (n for n, x in enumerate(tensors) if id(x) in updated):
            tensors[n] = tensors[n].clone(memory_format=torch.contiguous_format)
        return _as_returned((on_host if tensors[0].is_cpu else kernel)(*tensors, **numbers))

    def infer(*args: Any) -> Any:
        tensors, numbers = split(args)
        shapes = (td.ShapeDtypeStruct(map(int, x.shape), x.dtype) for x in tensors)
        outputs = kernel.output_shapes(*shapes, **numbers)
        return _as_returned([tensors[0].new_empty(x.shape, dtype=getattr(torch, x.dtype.name)) for x in outputs])

    op = torch.library.custom_op(schema.name, run, mutates_args=(), schema=signature[signature.index("(") :])
    op.register_fake(fake or infer)
    _guard_against_tangents(op)
    if isinstance(backward, td.Kernel):
        parameters = [f"Tensor grad{n}" for n in range(len(schema.returns))]
        parameters += [f"{kind} {name}" for kind, name in zip(kinds, names, strict=True)]
        gradients = ", ".join(["Tensor"] * sum(is_tensor))

        def like_inputs(*args: Any) -> Any:
            return _as_returned([x.new_empty(x.shape) for x in split(args[len(schema.returns) :])[0]])

        backward_signature = f"{schema.name}_backward({', '.join(parameters)}) -> ({gradients})"
        backward = custom_op(backward_signature, backward, fake=like_inputs if fake else None)
    if backward:
        _register_backward(op, backward, is_tensor)
    return op


def _as_returned(results: Any) -> Any:
    if isinstance(results, torch.Tensor):
        return results
    return results[0] if len(results) == 1 else tuple(results)


def _guard_against_tangents(op: CustomOpDef) -> None:
    """PyTorch gives a custom op's result no tangent, which forward mode takes for a derivative of zero."""
    unguarded = torch.library.get_kernel(op._qualname, "AutogradCPU")

    def guarded(keys: Any, *args: Any) -> Any:
        tensors = (x for x in args if isinstance(x, torch.Tensor))
        if forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
            refuse_tangents(op._qualname)
        return unguarded.call_boxed(keys, *args)

    for key in "AutogradCPU", "AutogradCUDA":
        op._lib.impl(op._name, guarded, key, with_keyset=True)


def _register_backward(op: CustomOpDef, backward: Callable[..., Any], is_tensor: Sequence[bool]) -> None:
    def remember(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.save_for_backward(*(x for x, flag in zip(inputs, is_tensor, strict=True) if flag))
        ctx.numbers = [None if flag else x for x, flag in zip(inputs, is_tensor, strict=True)]

    def differentiate(ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        saved = iter(ctx.saved_tensors)
        results = backward(*grads, *(next(saved) if x is None else x for x in ctx.numbers))
        results = list(results) if isinstance(results, tuple | list) else [results]
        if len(results) != sum(is_tensor):
            raise ValueError(f"the backward of {op} gave {len(results)} gradients for {sum(is_tensor)} tensors")
        # PyTorch leaves out the last arguments where they have their defaults.
        return tuple(results.pop(0) if flag else None for flag in is_tensor)[: len(ctx.needs_input_grad)]

    op.register_autograd(differentiate, setup_context=remember)
