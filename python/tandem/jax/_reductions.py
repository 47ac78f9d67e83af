"""lax's reductions, running results and sorts."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax._src import core

import tandem as td

from ._jaxpr import Empty, Equation, opened, rule

_IDENTITIES = {"sum": 0, "prod": 1, "max": -math.inf, "min": math.inf, "and": -1, "or": 0, "xor": 0}


@rule(*(f"reduce_{op}" for op in _IDENTITIES))
def _reduce(e: Equation, x: td.Value | Empty, *, axes: Sequence[int]) -> td.Value:
    op = e.name.removeprefix("reduce_")
    if isinstance(x, Empty):
        return td.full(e.result.shape, td.asarray(_IDENTITIES[op]), e.dtype)
    if x.dtype is td.bool_ and op in ("and", "or"):
        return x.all(axes) if op == "and" else x.any(axes)
    if op in ("and", "or", "xor"):
        return td.reduce(functools.partial(td.apply, op), x, axes)
    return getattr(td, op)(x, axes).astype(e.dtype)  # type: ignore[no-any-return]


@rule("argmin", "argmax")
def _arg_reduce(e: Equation, x: td.Value, *, axes: Sequence[int]) -> td.Value:
    return (x.argmin if e.name == "argmin" else x.argmax)(axes[0]).astype(e.dtype)


@rule("reduce")
def _reduce_with(e: Equation, *args: td.Value, jaxpr: Any, dimensions: Sequence[int]) -> Any:
    def combine(earlier: Sequence[td.Value], later: Sequence[td.Value]) -> Any:
        function = functools.partial(core.eval_jaxpr, *opened(jaxpr))
        return e.expand(function, *earlier, *later, mapped_axes=later[0].ndim)

    tiles, initial = list(args[: len(args) // 2]), args[len(args) // 2 :]
    return combine([td.broadcast_to(x, e.result.shape) for x in initial], td.reduce(combine, tiles, dimensions))


@rule("cumsum", "cumprod", "cummin", "cummax")
def _cumulative(e: Equation, x: td.Value, *, axis: int, reverse: bool) -> td.Value:
    running: td.Value = getattr(td, e.name)(td.flip(x, axis) if reverse else x, axis).astype(e.dtype)
    return td.flip(running, axis) if reverse else running


@rule("cumlogsumexp")
def _cumlogsumexp(e: Equation, x: td.Value, *, axis: int, reverse: bool) -> td.Value:
    return td.associative_scan(functools.partial(e.expand, jnp.logaddexp), x, reverse, axis)


@rule("sort")
def _sort(e: Equation, *args: td.Value, dimension: int, num_keys: int) -> Sequence[td.Value]:
    """A stable sort by each key, the last first."""
    for key in reversed(range(num_keys)):
        order = td.argsort(args[key], dimension)
        args = tuple(td.take_along_axis(x, order, dimension) for x in args)
    return args


@rule("top_k")
def _top_k(e: Equation, x: td.Value, *, k: int, axis: int = -1) -> list[td.Value]:
    values, indices = td.top_k(x, k, axis)
    return [values, indices.astype(td.int32)]
