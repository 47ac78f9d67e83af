"""TTIR's elementwise ops, with the meaning that they have on NVIDIA's GPUs."""

from __future__ import annotations

import functools
from collections.abc import Callable

import tandem as td
from tandem import Value, apply

from ._ttir import Op

UNSIGNED = {1: td.uint8, 2: td.uint16, 4: td.uint32, 8: td.uint64}
SIGNED = {1: td.int8, 2: td.int16, 4: td.int32, 8: td.int64}
Rule = Callable[..., Value]


def named(op: str) -> Rule:
    return functools.partial(apply, op)


select = named("select")


def viewed(x: Value, dtype: td.DType) -> Value:
    return x if x.dtype is dtype else x.view(dtype)


def unsigned(x: Value) -> Value:
    return x.astype(UNSIGNED[x.dtype.itemsize])


def signed(x: Value) -> Value:
    """As a signed number, a true i1 is -1."""
    return -x.astype(td.int8) if x.dtype is td.bool_ else x


def _truncated(x: Value, dtype: td.DType) -> Value:
    return (x & 1) != 0 if dtype is td.bool_ else x.astype(dtype)


def on_integers(op: str, sign: Callable[[Value], Value] = signed) -> Rule:
    return lambda *args: _truncated(apply(op, *map(sign, args)), args[0].dtype)


fmin, fmax = named("fmin"), named("fmax")


def _quick(op: str) -> Rule:
    """Triton takes the hardware's approximation in f32."""
    return lambda *args: apply(f"{op}_approx" if args[0].dtype is td.float32 else op, *args)


def toward_zero(x: Value, dtype: td.DType) -> Value:
    """A narrowing cast. Where the nearest is too far out, its neighbour has the next lower bits."""
    nearest = x.astype(dtype)
    bits = nearest.view(UNSIGNED[dtype.itemsize])
    return select(abs(nearest.astype(x.dtype)) > abs(x), bits - 1, bits).view(dtype)


def saturated(x: Value, dtype: td.DType) -> Value:
    """A cast to an 8-bit float that never overflows."""
    most = 448.0 if dtype is td.float8_e4m3fn else 57344.0
    return td.clip(x if x.dtype.itemsize > 1 else x.astype(td.float16), -most, most).astype(dtype)


def _convert_float(op: Op, x: Value) -> Value:
    dtype = op.result.dtype
    if op.integer("rounding", 1) == 0:
        return toward_zero(x, dtype)
    return saturated(x, dtype) if dtype.itemsize == 1 else x.astype(dtype)


def _compare_integers(op: Op, a: Value, b: Value) -> Value:
    predicate = op.integer("predicate")
    sign = unsigned if predicate > 5 else signed
    return apply(("eq", "ne", *("lt", "le", "gt", "ge") * 2)[predicate], sign(a), sign(b))


def _compare_floats(op: Op, a: Value, b: Value) -> Value:
    """Predicate n, from 8 on, is the negation of 15 - n, and so holds for a NaN."""
    predicate = op.integer("predicate")
    if predicate == 13:
        return a != b
    ordered = min(predicate, 15 - predicate)
    if 1 <= ordered <= 5:
        holds = apply(("eq", "gt", "ge", "lt", "le")[ordered - 1], a, b)
    else:
        holds = (a < b) | (a > b) if ordered == 6 else (a <= b) | (a > b) if ordered == 7 else a < a
    return ~holds if predicate > 7 else holds


def _clamp(op: Op, x: Value, low: Value, high: Value) -> Value:
    return td.clip(x, low, high) if op.integer("propagateNan") else fmin(fmax(x, low), high)


def _cast(prepare: Callable[[Value], Value] = lambda x: x) -> Rule:
    return lambda op, x: prepare(x).astype(op.result.dtype)


_SAME = {
    "arith.addf": "add", "arith.subf": "sub", "arith.mulf": "mul", "arith.remf": "rem", "arith.negf": "neg",
    "arith.andi": "and", "arith.ori": "or", "arith.xori": "xor", "arith.select": "select",
    "arith.maximumf": "max", "arith.minimumf": "min", "math.absf": "abs", "math.absi": "abs",
    "tt.precise_sqrt": "sqrt", "tt.precise_divf": "div",
    **{f"math.{op}": op for op in ("log", "log2", "sin", "cos", "sqrt", "floor", "ceil", "erf", "fma", "tanh")},
}  # fmt: skip
_ON_SIGNED = {
    "arith.addi": "add", "arith.subi": "sub", "arith.muli": "mul", "arith.divsi": "trunc_div", "arith.remsi": "rem",
    "arith.ceildivsi": "cdiv", "arith.floordivsi": "floor_div", "arith.shli": "shl", "arith.shrsi": "shr",
    "arith.maxsi": "max", "arith.minsi": "min",
}  # fmt: skip
_ON_UNSIGNED = {
    "arith.divui": "trunc_div", "arith.remui": "rem", "arith.ceildivui": "cdiv", "arith.shrui": "shr",
    "arith.maxui": "max", "arith.minui": "min", "tt.mulhiui": "mul_high",
}  # fmt: skip
_OF_OPERANDS: dict[str, Rule] = {
    **{name: named(op) for name, op in _SAME.items()},
    **{name: on_integers(op) for name, op in _ON_SIGNED.items()},
    **{name: on_integers(op, unsigned) for name, op in _ON_UNSIGNED.items()},
    **{f"math.{op}": _quick(op) for op in ("exp", "exp2", "rsqrt")},
    "arith.divf": _quick("div"),
    "arith.maxnumf": fmax,
    "arith.minnumf": fmin,
}


# Each takes the op and its operands.
RULES: dict[str, Rule] = {
    **dict.fromkeys(_OF_OPERANDS, lambda op, *args: _OF_OPERANDS[op.name](*args)),
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.fptosi"), _cast()),
    **dict.fromkeys(("arith.extsi", "arith.sitofp"), _cast(signed)),
    **dict.fromkeys(("arith.extui", "arith.uitofp"), _cast(unsigned)),
    **dict.fromkeys(("arith.bitcast", "tt.bitcast"), lambda op, x: viewed(x, op.result.dtype)),
    "arith.trunci": lambda op, x: _truncated(x, op.result.dtype),
    "arith.fptoui": lambda op, x: x.astype(UNSIGNED[op.result.dtype.itemsize]).astype(op.result.dtype),
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "tt.fp_to_fp": _convert_float,
    "tt.clampf": _clamp,
}


def constant(op: Op) -> Value:
    """The one element of an arith.constant."""
    text, dtype = op.attributes["value"].partition(" : ")[0].removeprefix("dense<").removesuffix(">"), op.result.dtype
    if text.startswith(("[", '"')):
        raise NotImplementedError("a constant whose elements differ")
    if dtype is td.bool_:
        return td.full((), text == "true", dtype)
    if text.startswith("0x"):
        return td.full((), int(text, 16), UNSIGNED[dtype.itemsize]).view(dtype)
    return td.full((), float(text) if dtype.kind == "f" else int(text), dtype)
