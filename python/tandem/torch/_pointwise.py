"""PyTorch's pointwise ops as terms. A rule gets its positional arguments promoted and broadcast."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ._terms import (
    NARROW_FLOATS,
    Term,
    TermLike,
    Unsupported,
    apply,
    cast,
    constant,
    number_of,
    select,
    sign_bit,
    views_of,
)

Rule = Callable[..., Any]
SomeRule = TypeVar("SomeRule", bound=Rule)

# Ops whose operands take the result's dtype, by name. Keyword-only arguments come as they are, and `dtype` with them.
ARITHMETIC: dict[str, Rule] = {}
# Ops that give bool, whose operands take a common dtype.
PREDICATES: dict[str, Rule] = {}
# Where eager mode on the CPU differs from itself on a GPU.
ON_CPU: dict[str, Rule] = {}

# log2(P(X > x)) for a standard normal X and x >= 0, highest power first. The GELU made of it is within 1e-4 of the true
# one, relative to the larger of that and f16's least normal number.
_NORMAL_TAIL = (-0.0003202167, 0.0058244206, -0.048227675, -0.46413356, -1.1491704, -1.000121)


def rule_for(*names: str, table: dict[str, Rule] = ARITHMETIC) -> Callable[[SomeRule], SomeRule]:
    def register(rule: SomeRule) -> SomeRule:
        table.update(dict.fromkeys(names, rule))
        return rule

    return register


def keeps_precision(name: str, place: int, is_on_cpu: bool) -> bool:
    """Whether ATen takes a number or a 0-d tensor beside narrow floats as an f32. Most of its ops round it first."""
    if name in ("mul", "div", "true_divide", "floor_divide", "leaky_relu"):
        return place == 1 or (name != "floor_divide" and not is_on_cpu)
    if name in ("threshold", "threshold_backward"):
        return is_on_cpu
    return name in ("add", "sub", "atan2") and not is_on_cpu


def _plain(op: str, *operands: Term, dtype: torch.dtype) -> Term:
    return apply(op, *operands)


def _on_floats(op: str, x: Term, *, dtype: torch.dtype, decimals: int = 0) -> Term:
    if decimals:
        raise Unsupported("it rounds to decimals")
    return apply(op, x) if dtype.is_floating_point else x


def _logical(op: str, *operands: Term, dtype: torch.dtype) -> Term:
    return apply(op, *(cast(x, torch.bool) for x in operands))


def _classify(op: str, x: Term, *, dtype: torch.dtype) -> Term:
    return apply(op, x) if dtype.is_floating_point else constant(op == "is_finite", torch.bool)


_SAME_NAME = "mul neg sqrt rsqrt exp2 expm1 log log2 log1p sin cos tan asin acos sinh cosh tanh erf erfc atan2"
_OTHER_NAME = {
    "maximum": "max",
    "minimum": "min",
    "clamp_min": "max",
    "clamp_max": "min",
    "fmod": "rem",
    "floor_divide": "floor_div",
    "fma": "fma",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "bitwise_not": "not",
    "bitwise_left_shift": "shl",
    "bitwise_right_shift": "shr",
    "__lshift__": "shl",
    "__rshift__": "shr",
}
ARITHMETIC |= {name: functools.partial(_plain, name) for name in _SAME_NAME.split()}
ARITHMETIC |= {name: functools.partial(_plain, op) for name, op in _OTHER_NAME.items()}
ARITHMETIC |= {name: functools.partial(_on_floats, name) for name in ("floor", "ceil", "trunc", "round")}
PREDICATES |= {name: functools.partial(_plain, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
PREDICATES |= {f"logical_{name}": functools.partial(_logical, name) for name in ("and", "or", "xor", "not")}
PREDICATES |= {f"is{name}": functools.partial(_classify, f"is_{name}") for name in ("nan", "inf", "finite")}


def quick(op: str, dtype: torch.dtype, *operands: TermLike) -> Term:
    """The hardware's own form of an op, if the result is narrow enough to hide the few ULPs of f32 that it is off."""
    return apply(f"{op}_approx" if dtype in NARROW_FLOATS else op, *operands)


@rule_for("exp")
def _exp(x: Term, *, dtype: torch.dtype) -> Term:
    """The quick form gives 0 below 2^-126, where bf16 still has numbers."""
    return apply("exp", x) if dtype == torch.bfloat16 else quick("exp", dtype, x)


def _known(x: Term) -> float:
    """A constant's value, or NaN for any other term."""
    return number_of(x.detail, x.dtype) if x.op == "constant" else math.nan


@rule_for("add")
def _add(x: Term, y: Term, alpha: Term, *, dtype: torch.dtype) -> Term:
    if _known(alpha) == 1:
        return x + y
    return apply("fma", y, alpha, x) if dtype.is_floating_point else x + y * alpha


@rule_for("sub")
def _sub(x: Term, y: Term, alpha: Term, *, dtype: torch.dtype) -> Term:
    return x - y if _known(alpha) == 1 else _add(x, y, 0 - alpha, dtype=dtype)


@rule_for("remainder")
def _remainder(x: Term, y: Term, *, dtype: torch.dtype) -> Term:
    """Unlike Python's, a zero has the dividend's sign."""
    if not dtype.is_floating_point:
        return apply("mod", x, y)
    rest = apply("rem", x, y)
    return select(select(y < 0, rest > 0, rest < 0), rest + y, rest)


@rule_for("copysign")
def _copysign(x: Term, y: Term, *, dtype: torch.dtype) -> Term:
    return select(sign_bit(y), -apply("abs", x), apply("abs", x))


@rule_for("div", "true_divide")
def _div(x: Term, y: Term, *, dtype: torch.dtype, rounding_mode: str | None = None) -> Term:
    if rounding_mode == "floor":
        return apply("floor_div", x, y)
    if not dtype.is_floating_point:
        return apply("trunc_div", x, y)
    if not rounding_mode:
        return x / y
    is_by_scalar = not any(any(view.strides) for view in views_of([y]))
    return apply("trunc", x / y if is_by_scalar else cast(x / y, dtype))


@rule_for("frac")
def _frac(x: Term, *, dtype: torch.dtype) -> Term:
    return x - apply("trunc", x)


@rule_for("reciprocal")
def _reciprocal(x: Term, *, dtype: torch.dtype) -> Term:
    return 1 / x


@rule_for("abs")
def _abs(x: Term, *, dtype: torch.dtype) -> Term:
    return apply("abs", x) if dtype.is_signed else x


@rule_for("sign", "sgn")
def _sign(x: Term, *, dtype: torch.dtype) -> Term:
    return x if dtype == torch.bool else cast(x > 0, x.dtype) - cast(x < 0, x.dtype)


@rule_for("pow")
def _pow(x: Term, y: Term, *, dtype: torch.dtype) -> Term:
    exponent = _known(y)
    if exponent in range(5 if dtype.is_floating_point else 64):
        return functools.reduce(Term.__mul__, [x] * int(exponent)) if exponent else constant(1, x.dtype)
    if not dtype.is_floating_point:
        raise Unsupported("it raises integers to a power that is no small constant")
    if exponent in (-1, -2):
        return 1 / (x if exponent == -1 else x * x)
    return apply({0.5: "sqrt", -0.5: "rsqrt"}[exponent], x) if abs(exponent) == 0.5 else apply("pow", x, y)


@rule_for("pow", table=ON_CPU)
def _pow_on_cpu(x: Term, y: Term, *, dtype: torch.dtype) -> Term:
    """f16 takes no square root, which differs at -0 and at minus infinity."""
    return apply("pow", x, y) if dtype == torch.float16 and abs(_known(y)) == 0.5 else _pow(x, y, dtype=dtype)


@rule_for("clamp", "hardtanh")
def _clamp(x: Term, least: Term | None = None, most: Term | None = None, *, dtype: torch.dtype) -> Term:
    if dtype.is_floating_point and constant(math.nan, dtype) in (least, most):
        raise Unsupported("its bound is NaN")
    x = apply("max", x, least) if least else x
    return apply("min", x, most) if most else x


@rule_for("clamp", "hardtanh", "clamp_min", table=ON_CPU)
def _clamp_on_cpu(x: Term, least: Term | None = None, most: Term | None = None, *, dtype: torch.dtype) -> Term:
    """A zero at a bound keeps its sign."""
    clamped = _clamp(x, least, most, dtype=dtype)
    return select(apply("eq", x, clamped), x, clamped) if dtype.is_floating_point else clamped


ON_CPU["clamp_max"] = lambda x, most, dtype: _clamp_on_cpu(x, None, most, dtype=dtype)
ON_CPU["relu"] = lambda x, dtype: select(x < 0, 0, x)


def _ignoring_nan(op: str, x: Term, y: Term, *, dtype: torch.dtype) -> Term:
    best = apply(op, x, y)
    return select(apply("is_nan", x), y, select(apply("is_nan", y), x, best)) if dtype.is_floating_point else best


ARITHMETIC |= {f"f{name}": functools.partial(_ignoring_nan, name) for name in ("min", "max")}


@rule_for("log10")
def _log10(x: Term, *, dtype: torch.dtype) -> Term:
    return apply("log2", x) * math.log10(2)


@rule_for("atan")
def _atan(x: Term, *, dtype: torch.dtype) -> Term:
    return apply("atan2", x, 1)


@rule_for("atanh")
def _atanh(x: Term, *, dtype: torch.dtype) -> Term:
    return (apply("log1p", x) - apply("log1p", -x)) * 0.5


@rule_for("relu")
def _relu(x: Term, *, dtype: torch.dtype) -> Term:
    return apply("max", x, 0)


@rule_for("threshold")
def _threshold(x: Term, threshold: Term, value: Term, *, dtype: torch.dtype) -> Term:
    return select(apply("le", x, threshold), value, x)


@rule_for("threshold_backward")
def _threshold_backward(gradient: Term, x: Term, threshold: Term, *, dtype: torch.dtype) -> Term:
    return select(apply("le", x, threshold), 0, gradient)


@rule_for("leaky_relu", "_prelu_kernel")
def _leaky_relu(x: Term, slope: Term, *, dtype: torch.dtype) -> Term:
    return select(x > 0, x, x * slope)


def _over_one_plus_exp(numerator: TermLike, x: Term, dtype: torch.dtype) -> Term:
    return quick("div", dtype, numerator, 1 + quick("exp", dtype, x))


@rule_for("sigmoid")
def _sigmoid(x: Term, *, dtype: torch.dtype) -> Term:
    return _over_one_plus_exp(1, -x, dtype)


@rule_for("silu")
def _silu(x: Term, *, dtype: torch.dtype) -> Term:
    return _over_one_plus_exp(x, -x, dtype)


@rule_for("silu_backward")
def _silu_backward(gradient: Term, x: Term, *, dtype: torch.dtype) -> Term:
    share = _sigmoid(x, dtype=dtype)
    return gradient * share * (1 + x * (1 - share))


@rule_for("gelu")
def _gelu(x: Term, *, dtype: torch.dtype, approximate: str = "none") -> Term:
    if approximate == "tanh":
        scale = -2 * math.sqrt(2 / math.pi)
        return _over_one_plus_exp(x, x * apply("fma", x * x, 0.044715 * scale, scale), dtype)
    if dtype not in NARROW_FLOATS:
        return x * 0.5 * (1 + apply("erf", x * math.sqrt(0.5)))
    distance, logarithm = apply("abs", x), constant(_NORMAL_TAIL[0], x.dtype)
    for coefficient in _NORMAL_TAIL[1:]:
        logarithm = apply("fma", logarithm, distance, coefficient)
    tail = apply("exp2_approx", logarithm)
    return x * select(x > 0, 1 - tail, tail)


@rule_for("signbit", table=PREDICATES)
def _signbit(x: Term, *, dtype: torch.dtype) -> Term:
    return sign_bit(x) if dtype.is_floating_point else x < 0
