"""A kernel's call as a custom call of XLA. python/native/xla.c has the handlers."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

import tandem as td
from tandem import _native
from tandem._dtypes import by_code

from ._dtypes import held_as, is_emulated

_TARGET = "tandem"
for _platform, _handler in _native.xla_handlers().items():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)

_numbers: dict[str, dict[object, int]] = {}  # tells apart kernels of one text, which may be tuned differently


def _key(call: str, identity: object) -> int:
    """It is the same in each process, so that JAX's compilation cache serves the next one."""
    digest = hashlib.sha256(call.encode()).hexdigest()
    alike = _numbers.setdefault(digest, {})
    return (int(digest, 16) + alike.setdefault(identity, len(alike))) % 2**63


def shapes_of(arrays: Sequence[Any], operands: Mapping[str, int]) -> dict[str, Any]:
    if lacking := [x.dtype for x in arrays if is_emulated(x.dtype)]:
        raise td.ArgumentError(f"tandem has no dtype {lacking[0]}")
    return {name: td.ShapeDtypeStruct(arrays[n].shape, held_as(arrays[n].dtype)) for name, n in operands.items()}


def custom_call(
    kernel: td.Kernel,
    arrays: Sequence[Any],
    operands: Mapping[str, int],
    numbers: Mapping[str, Any],
    *,
    identity: object = None,
) -> list[jax.Array]:
    """Calls a kernel on arrays that JAX may be tracing. `operands` says which of them each input is."""
    arguments, order = {**shapes_of(arrays, operands), **numbers}, tuple(operands.values())
    outputs = kernel._outputs((), arguments)
    text = kernel._emit((), arguments, "ir")
    key = _key(repr((text, kernel._options, arguments, order)), identity)
    has_side_effect = re.search(r"^ *(print|assert) ", text, re.MULTILINE) is not None
    _native.xla_register(key, kernel, (), arguments, order)
    results = [jax.ShapeDtypeStruct(shape, by_code[code].dtype) for code, shape, _ in outputs]
    aliases = {operands[alias]: n for n, (_, _, alias) in enumerate(outputs) if alias}
    call = jax.ffi.ffi_call(
        _TARGET, results, input_output_aliases=aliases, has_side_effect=has_side_effect, vmap_method="sequential"
    )
    return list(call(*arrays, key=np.int64(key)))


def call_traced(kernel: td.Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What calling a kernel comes to when an argument is a tracer."""
    named = dict(zip(kernel._inputs, args, strict=False)) | dict(kwargs)
    if named.pop("out", None) is not None:
        raise td.ArgumentError("JAX's arrays cannot be written, so a call that JAX traces takes no out=")
    if on := named.pop("on", None):
        kernel = kernel.options(on=on)
    arrays = {name: jax.numpy.asarray(x) for name, x in named.items() if isinstance(x, jax.Array | np.ndarray)}
    numbers = {name: x for name, x in named.items() if name not in arrays}
    operands = {name: n for n, name in enumerate(arrays)}
    results = custom_call(kernel, list(arrays.values()), operands, numbers, identity=kernel._program)
    if wide := [x.dtype for x in results if jax.dtypes.canonicalize_dtype(x.dtype) != x.dtype]:
        raise td.ArgumentError(f"an output is {wide[0]}, which JAX has only under jax_enable_x64")
    return tuple(results) if len(results) != 1 or kernel._program.gives_tuple else results[0]
