"""JAX's element types. One that tandem lacks, such as int4 or float4_e2m1fn, is held in a wider one, and each result is
rounded to it."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import tandem as td
from tandem._dtypes import by_code

from ._errors import unsupported

_NATIVE = {dtype.name: dtype for dtype in by_code.values()}


def is_key(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jax.dtypes.prng_key))


def is_emulated(dtype: Any) -> bool:
    return dtype.name not in _NATIVE and not is_key(dtype)


@functools.cache
def held_as(dtype: Any) -> td.DType:
    if dtype.name in _NATIVE:
        return _NATIVE[dtype.name]
    if dtype.name == "key<fry>":
        return td.uint64
    if jnp.issubdtype(dtype, jnp.floating):
        return td.float32
    if jnp.issubdtype(dtype, jnp.integer):
        return td.int8 if jnp.issubdtype(dtype, jnp.signedinteger) else td.uint8
    unsupported(f"the type {dtype}")


def with_kind(x: td.Value, kind: str) -> td.Value:
    """The same bits as integers that are signed, for "i", or unsigned, for "u"."""
    return x if x.dtype.kind == kind else x.view(np.dtype(f"{kind}{x.dtype.itemsize}"))


def round_fraction(x: td.Value, fraction_bits: int, least_exponent: int) -> td.Value:
    """A float32 or float64 to the nearest with so many bits, ties to even. It has no greatest exponent."""
    info, bits = np.finfo(x.dtype), with_kind(x, "i")
    binade = (bits & ((1 << info.nexp) - 1 << info.nmant)).view(x.dtype)
    unit = td.maximum(binade, 2.0**least_exponent)
    rounded = td.round(x / unit * 2.0**fraction_bits) * 2.0**-fraction_bits * unit
    return td.where(td.isfinite(x), rounded, x)


def _round_float(x: td.Value, dtype: Any) -> td.Value:
    info = jnp.finfo(dtype)
    with np.errstate(all="ignore"):
        overflow, minus_zero, nan = np.array([np.inf, -0.0, np.nan], np.float32).astype(dtype).astype(float).tolist()
    rounded = round_fraction(x, info.nmant, info.minexp)
    rounded = td.where(abs(rounded) > float(info.max), td.copysign(td.full((), overflow, x.dtype), x), rounded)
    if float(info.min) > 0:  # it has exponents alone
        return td.where(x > 0, td.maximum(rounded, float(info.min)), np.nan)
    rounded = rounded if np.signbit(minus_zero) else rounded + 0.0
    return rounded if np.isnan(nan) else td.where(td.isnan(x), nan, rounded)


def narrowed(x: td.Value, dtype: Any) -> td.Value:
    """What an op on an emulated type gives, where the same op on the type that holds it gave x."""
    if x.dtype.kind == "f":
        return _round_float(x, dtype).astype(td.float32)
    spare = 8 - int(jnp.iinfo(dtype).bits)
    return x << spare >> spare


def converted(x: td.Value, dtype: Any) -> td.Value:
    holder = held_as(dtype)
    if not is_emulated(dtype):
        return x.astype(holder)
    if holder.kind == "f":
        return narrowed(x if x.dtype is td.float64 else x.astype(holder), dtype)
    if x.dtype.kind == "f":
        return td.clip(x.astype(holder), int(jnp.iinfo(dtype).min), int(jnp.iinfo(dtype).max))
    return narrowed(x.astype(holder), dtype)
