"""Arithmetic: lax's elementwise ops and products."""

from __future__ import annotations

import functools
import importlib
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax
from jax._src.pallas import utils

import tandem as td
from tandem import _formulas

from ._control import counted
from ._dtypes import converted, is_emulated, round_fraction, with_kind
from ._errors import unsupported
from ._jaxpr import RULES, Empty, Equation, rule

# fmt: off
_SAME_NAME = (
    "sub", "neg", "abs", "sign", "min", "max", "rem", "eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "not",
    "clz", "is_finite", "floor", "ceil", "sqrt", "rsqrt", "expm1", "log", "log2", "log1p", "erf", "erfc", "sin",
    "cos", "tan", "asin", "acos", "atan2", "sinh", "cosh", "tanh",
)
# fmt: on
_OPS = {name: name for name in _SAME_NAME} | {
    "logistic": "sigmoid",
    "mulhi": "mul_high",
    "population_count": "popcount",
    "shift_left": "shl",
}


@rule(*_OPS)
def _elementwise(e: Equation, *args: td.Value) -> td.Value:
    return td.apply(_OPS[e.name], *args)


@rule("add", "add_any")
def _add(e: Equation, x: td.Value, y: td.Value) -> td.Value:
    return x | y if x.dtype is td.bool_ else x + y  # which keeps a dot's sum in the tensor cores


@rule("mul")
def _mul(e: Equation, x: td.Value, y: td.Value) -> td.Value:
    return td.apply("and" if e.dtype is td.bool_ else "mul", x.astype(e.dtype), y.astype(e.dtype))


@rule("exp2")
def _exp2(e: Equation, x: td.Value) -> td.Value:
    """One instruction on a GPU. Like XLA's and Triton's, it gives no subnormal."""
    return td.exp2_approx(x) if x.dtype is td.float32 else td.exp2(x)


def _takes_quick_forms(e: Equation) -> bool:
    """On a GPU, XLA's and Triton's exp and division of float32 are good to a few ULPs, and cheaper than tandem's."""
    return e.translation.is_on_gpu and e.dtype is td.float32


@rule("div")
def _div(e: Equation, x: td.Value, y: td.Value) -> td.Value:
    return td.div_approx(x, y) if _takes_quick_forms(e) else td.div(x, y)


@rule("exp")
def _exp(e: Equation, x: td.Value) -> td.Value:
    if not _takes_quick_forms(e):
        return td.exp(x)
    x = td.clip(x, -128, 128)
    power, ln_2 = x * math.log2(math.e), float(np.float32(math.log(2)))
    lost = td.fma(power, ln_2 - math.log(2), td.fma(power, -ln_2, x))  # in rounding the power
    return td.exp2_approx(power) * (1 + lost)


def _in_float32(function: Callable[..., td.Value]) -> Callable[..., td.Value]:
    """A formula of several ops, rounded once for a narrow float."""
    return lambda *args: function(*(x.astype(td.float32) if x.dtype.itemsize < 4 else x for x in args)).astype(
        args[0].dtype
    )


def _total_order(x: td.Value) -> td.Value:
    """Integers that compare as floats do in IEEE's totalOrder."""
    if x.dtype.kind != "f":
        return x
    bits = with_kind(x, "i")
    return td.where(bits < 0, bits ^ int(np.iinfo(bits.dtype).max), bits)


def _shift_right(kind: str) -> Callable[..., td.Value]:
    return lambda x, count: with_kind(with_kind(x, kind) >> with_kind(count, kind), x.dtype.kind)


_FORMULAS: dict[str, Callable[..., td.Value]] = {
    "acosh": _in_float32(_formulas.acosh),
    "asinh": _in_float32(_formulas.asinh),
    "atan": lambda x: td.arctan2(x, 1.0),
    "atanh": _in_float32(_formulas.atanh),
    "cbrt": _in_float32(_formulas.cbrt),
    "clamp": lambda low, x, high: td.apply("min", td.apply("max", x, low), high),
    "eq_to": lambda x, y: _total_order(x) == _total_order(y),
    "fma": td.fma,
    "fmuladd": td.fma,
    "le_to": lambda x, y: _total_order(x) <= _total_order(y),
    "lt_to": lambda x, y: _total_order(x) < _total_order(y),
    "nextafter": _formulas.nextafter,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "pow": lambda x, y: td.apply("pow", x, y.astype(x.dtype)),
    "shift_right_arithmetic": _shift_right("i"),
    "shift_right_logical": _shift_right("u"),
    "square": td.square,
}
_NEED_BITS = ["bitcast", "bitcast_convert_type", "clz", "nextafter", "population_count", "mulhi"]
_NEED_BITS += ["shift_right_arithmetic", "shift_right_logical"]


@rule(*_FORMULAS)
def _formula(e: Equation, *args: td.Value) -> td.Value:
    return _FORMULAS[e.name](*args)


@rule("reciprocal")
def _reciprocal(e: Equation, x: td.Value, *, approx: bool) -> td.Value:
    return td.reciprocal(x, approx=approx and x.dtype is td.float32)


@rule("integer_pow")
def _integer_pow(e: Equation, x: td.Value, *, y: int) -> td.Value:
    return x**y if y >= 0 else 1 / x**-y


@rule("round")
def _round(e: Equation, x: td.Value, *, rounding_method: Any) -> td.Value:
    return td.round(x) if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN else _formulas.round_half_away(x)


@rule("erf_inv")
def _erf_inv(e: Equation, x: td.Value) -> Any:
    return _in_float32(functools.partial(e.expand, utils.erf_inv_lowering_helper))(x)


@rule("sinpi", "cospi", "tanpi", "asinpi", "acospi", "atanpi", "atan2pi", "exp2m1", "log2p1")
def _composed(e: Equation, *args: td.Value) -> Any:
    """JAX 0.12 composes these of other ops."""
    module = importlib.import_module("jax._src.lax." + ("trig" if e.name.endswith("pi") else "exp_log"))
    return _in_float32(functools.partial(e.expand, getattr(module, f"_{e.name}_impl")))(*args)


@rule("polynomial")
def _polynomial(e: Equation, x: td.Value, *coefficients: td.Value) -> td.Value:
    step = td.fma if e.dtype.kind == "f" else lambda total, x, c: total * x + c
    return td.broadcast_to(functools.reduce(lambda total, c: step(total, x, c), coefficients[::-1]), e.result.shape)


@rule("reduce_precision")
def _reduce_precision(e: Equation, x: td.Value, *, exponent_bits: int, mantissa_bits: int) -> td.Value:
    wide = x.astype(td.float32) if x.dtype.itemsize < 4 else x
    info, bias = np.finfo(wide.dtype), 2 ** (exponent_bits - 1) - 1
    rounded = round_fraction(wide, min(mantissa_bits, info.nmant), info.minexp)
    if exponent_bits < info.nexp:
        rounded = td.where(abs(rounded) >= 2.0 ** (bias + 1), rounded * math.inf, rounded)
        rounded = td.where(abs(rounded) < 2.0 ** (1 - bias), rounded * 0, rounded)
    return rounded.astype(x.dtype)


@rule("select_n")
def _select_n(e: Equation, which: td.Value, first: td.Value, *others: td.Value) -> td.Value:
    for n, case in enumerate(others, 1):
        first = td.apply("select", which if which.dtype is td.bool_ else which >= n, case, first)
    return first


@rule("convert_element_type")
def _convert(e: Equation, x: td.Value) -> td.Value:
    result = converted(x, e.result.dtype)
    if x.dtype is td.bool_:
        e.translation.predicates[id(result)] = result, x
    return result


@rule("bitcast_convert_type")
def _bitcast(e: Equation, x: td.Value) -> td.Value:
    """Between widths, the narrower type has one more axis, with the low bits first."""
    before, after = x.dtype.itemsize, e.dtype.itemsize
    if before == after:
        return x.view(e.dtype)
    wide, narrow = (np.dtype(f"u{size}") for size in (max(before, after), min(before, after)))
    shifts = td.arange(0, 8 * wide.itemsize, 8 * narrow.itemsize, wide)
    if before > after:
        return (with_kind(x, "u")[..., None] >> shifts).astype(narrow).view(e.dtype)
    return (with_kind(x, "u").astype(wide) << shifts).sum(-1, wide).view(e.dtype)


@rule("bitcast")
def _bitcast_rows(e: Equation, x: td.Value) -> td.Value:
    """The TPU's, which packs neighbouring rows."""
    columns = x.mT.reshape(*x.shape[:-2], x.shape[-1], -1, e.dtype.itemsize // x.dtype.itemsize or 1)
    return _bitcast(e, columns).reshape(*x.shape[:-2], x.shape[-1], -1).mT


@rule("elementwise_inline_asm_p")
def _inline_asm(e: Equation, x: td.Value, *_: td.Value, asm: str) -> list[td.Value]:
    if not re.fullmatch(r"tanh\.approx\.\w+ \$0, \$1;", asm):
        unsupported("elementwise_inline_asm")
    return [td.tanh_approx(x.astype(td.float32)).astype(x.dtype)]


def _refusing_emulated(function: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(e: Equation, *args: td.Value) -> Any:
        for var in (*e.eqn.invars, *e.eqn.outvars):
            if is_emulated(var.aval.dtype):
                unsupported(f"{e.name} of {var.aval.dtype}", "; convert it to a wider type first")
        return function(e, *args)

    return guarded


RULES.update({name: _refusing_emulated(RULES[name]) for name in _NEED_BITS})


@rule("copy", "stop_gradient", "name", "pvary", "multiple_of", "max_contiguous", "layout_cast", "sharding_constraint")
@rule("random_clone", "xla_metadata_value")
def _identity(e: Equation, x: td.Value) -> td.Value:
    return x


@rule("optimization_barrier", "device_put")
def _identities(e: Equation, *args: td.Value) -> Sequence[td.Value]:
    return args


def _tf32_is_allowed(e: Equation, precision: Any) -> bool:
    """As XLA has it: on a GPU, unless the highest precision is asked for."""
    if isinstance(precision, lax.DotAlgorithmPreset) and precision != lax.DotAlgorithmPreset.DEFAULT:
        return precision is lax.DotAlgorithmPreset.TF32_TF32_F32
    is_exact = isinstance(precision, lax.DotAlgorithm) or (
        isinstance(precision, tuple) and lax.Precision.HIGHEST in precision
    )
    return e.translation.is_on_gpu and not is_exact


def _rounding_to_tf32(x: td.Value) -> td.Value:
    """The tensor cores truncate, and XLA rounds to nearest. Half a unit in the last place makes the one the other."""
    if x.dtype is not td.float32:
        return x
    signed_power_of_two = (x.view(td.uint32) & 0xFF800000).view(td.float32)
    return td.fma(signed_power_of_two, 2.0**-11, x)


def _as_matrices(x: td.Value, batch: Sequence[int], rows: Sequence[int], columns: Sequence[int]) -> td.Value:
    shape, order = x.shape, [*batch, *rows, *columns]
    wanted = (*(shape[n] for n in batch), math.prod(shape[n] for n in rows), math.prod(shape[n] for n in columns))
    x = x if order == sorted(order) else x.transpose(order)
    return x if x.shape == wanted else x.reshape(wanted)


def _wide_integer_dot(a: td.Value, b: td.Value) -> td.Value:
    total = td.variable(td.zeros((*a.shape[:-1], b.shape[-1]), a.dtype))
    left, right = td.variable(a), td.variable(b)
    with counted(0, a.shape[-1]) as k:
        total[...] += left[..., td.ds(k, 1)] * right[..., td.ds(k, 1), :]
    return total[...]


@rule("dot_general")
def _dot_general(e: Equation, a: Any, b: Any, *, dimension_numbers: Any, precision: Any) -> td.Value:
    if isinstance(a, Empty):
        return td.zeros(e.result.shape, e.dtype)
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    a = _as_matrices(a, a_batch, [n for n in range(a.ndim) if n not in (*a_summed, *a_batch)], a_summed)
    b = _as_matrices(b, b_batch, b_summed, [n for n in range(b.ndim) if n not in (*b_summed, *b_batch)])
    e.translation.products.append((a.shape[-2], b.shape[-1]))
    if e.dtype.kind == "f":
        widest_float = max((x.dtype.itemsize for x in (a, b) if x.dtype.kind == "f"), default=0)
        if e.dtype is td.float64 or any(x.dtype.kind != "f" and x.dtype.itemsize >= widest_float for x in (a, b)):
            a, b = a.astype(e.dtype), b.astype(e.dtype)
        is_float32 = td.float32 in (a.dtype, b.dtype) and td.float64 not in (a.dtype, b.dtype)
        is_tf32 = is_float32 and _tf32_is_allowed(e, precision)
        product = td.dot(*(map(_rounding_to_tf32, (a, b)) if is_tf32 else (a, b)), allow_tf32=is_tf32)
    elif a.dtype is b.dtype and a.dtype in (td.int8, td.uint8) and e.dtype.itemsize <= 4:
        product = td.dot(a, b)
    else:
        holder = td.int32 if e.dtype is td.bool_ else e.dtype
        product = _wide_integer_dot(a.astype(holder), b.astype(holder))
    return (product if product.shape == e.result.shape else product.reshape(e.result.shape)).astype(e.dtype)
