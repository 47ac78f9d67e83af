"""Takes over the lowering of pallas_call. That comes after vmap and differentiation, which so need nothing here."""

from __future__ import annotations

import functools
import math
import os
import re
from collections.abc import Sequence
from typing import Any

import jax
from jax._src import source_info_util
from jax._src.interpreters import mlir
from jax._src.pallas import pallas_call

import tandem as td

from . import _control, _primitives, _random, _reductions, _shapes  # noqa: F401, as they register their rules
from ._dtypes import held_as, is_emulated, is_key
from ._errors import unsupported
from ._ffi import custom_call, shapes_of
from ._grid import Call
from ._jaxpr import opened

_trace_kernel = pallas_call._trace_kernel_to_jaxpr


def enable(on: str | None = None, *, explain: bool = False, **options: Any) -> None:
    """Makes each pallas_call that JAX lowers from now on a tandem kernel, whatever its `interpret`.

    `on` is a mode such as "checked"; by default a kernel runs where a call of tandem's own on those arrays would.
    `explain` prints what the compiler does with each kernel, as `debug=True` does for one. The options are a kernel's,
    such as `like` and `find_non_finite`."""
    options["on"] = on
    td.jit(lambda: None, **options)  # which refuses a mode that is absent, and an unknown option
    _register(functools.partial(_lower, options=options, explain=explain), _trace_with_own_lines)


def disable() -> None:
    """Gives pallas_call back to JAX."""
    _register(pallas_call._pallas_call_lowering, _trace_kernel)


def _register(lower: Any, trace: Any) -> None:
    mlir.register_lowering(pallas_call.pallas_call_p, lower)
    pallas_call._trace_kernel_to_jaxpr = trace
    jax.clear_caches()


def _trace_with_own_lines(*args: Any, **kwargs: Any) -> Any:
    """While JAX traces a backward pass it gives every op the line of the forward call, a kernel's ops too."""
    state = source_info_util._source_info_context
    outer, state.context = state.context, source_info_util.SourceInfo(None, state.context.name_stack)
    try:
        return _trace_kernel(*args, **kwargs)
    finally:
        state.context = outer


def _parallel_axes(grid: Any, compiler_params: Any, interpret: Any) -> list[bool]:
    """Those that the program declares to be; the library finds which others can be. Triton has no other kind."""
    is_triton = "triton" in type(compiler_params).__module__ and not interpret
    marks = iter(getattr(compiler_params, "dimension_semantics", None) or ())
    return [
        is_triton or (n not in grid.vmapped_dims and "parallel" in str(next(marks, "")).lower())
        for n in range(len(grid.grid))
    ]


def _has_own_outputs(grid: Any, axis: int) -> bool:
    """Whether the spec of each output uses this axis."""
    index_maps = (opened(mapping.index_map_jaxpr)[0] for mapping in grid.block_mappings[grid.num_inputs :])
    return all(
        any(x is each.invars[axis] for atoms in (each.outvars, *(eqn.invars for eqn in each.eqns)) for x in atoms)
        for each in index_maps
    )


def _like_triton(compiler_params: Any, products: Sequence[tuple[int, int]]) -> dict[str, Any]:
    """Triton runs dots that are too small for wgmma on mma.sync with no TMA, many blocks to a multiprocessor, and that
    is the faster way. A warp should have 1024 sums to hold."""
    warps = getattr(compiler_params, "num_warps", None)
    if not warps or all(max(sides) >= 64 for sides in products):
        return {}
    enough = 1 << (max(map(math.prod, products)) // 2048).bit_length()
    return {"portable": True, "warps": min(warps, enough), "stages": 2}


def _lower(
    ctx: Any, *nodes: Any, options: dict[str, Any], explain: bool, jaxpr: Any, grid_mapping: Any, **params: Any
) -> Any:
    platforms = ctx.platforms or ctx.module_context.platforms
    if not set(platforms) <= {"cpu", "cuda"}:
        raise td.UnsupportedError(f"tandem runs Pallas for JAX's platforms cpu and cuda, not {', '.join(platforms)}")
    aliases = {output: n for n, output in params["input_output_aliases"]}
    parallel = _parallel_axes(grid_mapping, params["compiler_params"], params["interpret"])
    is_checked = (options.get("on") or os.environ.get("TANDEM_MODE")) == "checked"
    if not is_checked and ".mosaic." in type(params["compiler_params"]).__module__:
        # Each core of a TPU has its own copy of an output's block, and some kernels use that as scratch.
        parallel = [is_parallel and _has_own_outputs(grid_mapping, n) for n, is_parallel in enumerate(parallel)]
    call = Call(jaxpr, grid_mapping, aliases, parallel, "cuda" in platforms, is_checked)
    name = re.sub(r"\W", "", params["name"] or jaxpr.debug_info.func_name, flags=re.ASCII)[:60] or "kernel"

    def run(*given: Any) -> list[Any]:
        arrays, operands = call.operands([x.astype(held_as(x.dtype)) if is_emulated(x.dtype) else x for x in given])

        def body(*inputs: td.Operand) -> None:
            with td.source_line(*call.line):
                call.trace(dict(zip(operands, inputs, strict=True)))

        rules: dict[str, Any] = {"triton_rules": True} if is_checked else {}
        kernel = td.jit(body, name=name, inputs=list(operands), **options, **rules)
        shapes = shapes_of(arrays, operands)
        kernel.output_shapes(**shapes)
        if call.is_on_gpu:
            kernel = kernel.options(**_like_triton(params["compiler_params"], call.products) | options)
        if explain or params["debug"]:
            print(kernel.explain(**shapes))
        results = custom_call(kernel, arrays, operands, {})
        return [x.astype(aval.dtype) for x, aval in zip(results, ctx.avals_out, strict=False)]

    with td.source_line(*call.line):
        if any(is_key(aval.dtype) for aval in ctx.avals_out):
            unsupported("random keys as an output", "; store their jax.random.key_data")
        return mlir.lower_fun(run, multiple_results=True)(ctx, *nodes)
