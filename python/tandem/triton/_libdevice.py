"""The functions of CUDA's libdevice. One that tandem lacks is composed of others in f64, so that its f32 is right."""

from __future__ import annotations

import functools
import math
import re

import tandem as td
from tandem import Value
from tandem._formulas import acosh, asinh, atanh, cbrt, nextafter, round_half_away

from ._arithmetic import SIGNED, UNSIGNED, Rule, fmax, fmin, named, on_integers, select, unsigned
from ._ttir import Op


def reverse_bits(x: Value) -> Value:
    bits, width = unsigned(x), 8 * x.dtype.itemsize
    for shift in (1 << n for n in range(width.bit_length() - 1)):
        low = ((1 << width) - 1) // ((1 << shift) + 1)
        bits = (bits & low) << shift | bits >> shift & low
    return bits


def permute_bytes(a: Value, b: Value, selector: Value) -> Value:
    """PTX's prmt: each nibble picks one of the eight bytes, and its top bit asks for that byte's sign instead."""
    both, picks = unsigned(b).astype(td.uint64) << 32 | unsigned(a), unsigned(selector)
    result = td.zeros((), td.uint32)
    for n in range(4):
        byte = (both >> (picks >> 4 * n & 7) * 8).astype(td.uint32) & 255
        result |= select((picks >> 4 * n & 8) != 0, (byte >> 7) * 255, byte) << 8 * n
    return result


def _tanh(x: Value) -> Value:
    """In f32 it takes the hardware's exponential and quotient, as libdevice does."""
    if x.dtype is not td.float32:
        return td.tanh(x)
    size, square, series = abs(x), x * x, td.asarray(-0.005691936, td.float32)
    for coefficient in (0.020626249, -0.053735305, 0.1333138, -0.3333328, 1.0):
        series = td.fma(series, square, coefficient)
    large = 1 - td.div_approx(2.0, td.exp2_approx(size * (2 / math.log(2))) + 1)
    return select(size < 0.625, series * x, select(x < 0, -large, large))


def _sin_pi(x: Value) -> Value:
    rest = x - 2 * td.round(x / 2)
    return td.sin(math.pi * select(abs(rest) > 0.5, td.sign(rest) - rest, rest))


def _log_gamma(x: Value) -> Value:
    """Stirling's series at x + 8, and the reflection formula below a half."""
    y = select(x < 0.5, 1 - x, x)
    is_small = y < 8
    z = select(is_small, y + 8, y)
    rising = select(is_small, functools.reduce(Value.__mul__, (y + n for n in range(8))), 1.0)
    series = td.zeros((), td.float64)
    for coefficient in (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12):
        series = series / (z * z) + coefficient
    value = (z - 0.5) * (td.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series / z - td.log(rising)
    value = select((x == 1) | (x == 2), 0.0, select(x < 0.5, td.log(math.pi / abs(_sin_pi(x))) - value, value))
    return select(td.isinf(x), td.inf, value)


def _gamma(x: Value) -> Value:
    size = td.exp(_log_gamma(x))
    return select(x < 0, select(x == td.floor(x), td.nan, td.copysign(size, _sin_pi(x))), td.copysign(size, x))


def _inverse_erf(x: Value, tail: Value) -> Value:
    """`tail` is 1 - |x|. Halley's steps start from Winitzki's approximation."""
    log = select(tail < 0.5, td.log(tail * (2 - tail)), td.log1p(-x * x))
    middle = 2 / (math.pi * 0.147) + log / 2
    y = td.sqrt(td.sqrt(middle * middle - log / 0.147) - middle)
    for _ in range(3):
        error = select(tail < 0.5, tail - td.erfc(y), td.erf(y) - abs(x))
        y = y - error / (2 / math.sqrt(math.pi) * td.exp(-y * y) + y * error)
    return td.copysign(select(tail == 0, td.inf, y), x)


def _inverse_erfc(x: Value) -> Value:
    return _inverse_erf(1 - x, td.minimum(x, 2 - x))


def _norm(*sides: Value) -> Value:
    longest = functools.reduce(fmax, map(abs, sides))
    scale = select(longest > 2.0**500, 2.0**-600, select(longest < 2.0**-500, 2.0**600, td.ones_like(longest)))
    total = functools.reduce(Value.__add__, (td.square(side * scale) for side in sides))
    return select(td.isinf(longest), longest, td.sqrt(total) / scale)


def _exponent(x: Value) -> Value:
    is_tiny = abs(x) < 2.0**-1000
    field = select(is_tiny, x * 2.0**64, x).view(td.int64) >> 52 & 0x7FF
    exponent = (field - select(is_tiny, 1023 + 64, td.full((), 1023, td.int64))).astype(td.float64)
    return select(x == 0, -td.inf, select(td.isfinite(x), exponent, abs(x)))


def _scale(x: Value, exponent: Value) -> Value:
    third = td.trunc(td.clip(exponent, -2200, 2200) / 3)
    return x * td.exp2(td.clip(exponent, -2200, 2200) - 2 * third) * td.exp2(third) * td.exp2(third)


def _remainder(x: Value, y: Value) -> Value:
    rest = td.rem(x, 2 * y)
    return select(td.isinf(y) & td.isfinite(x), x, rest - y * td.round(rest / y))


_IN_F64: dict[str, Rule] = {
    "acosh": acosh, "asinh": asinh, "atanh": atanh,
    "cbrt": cbrt, "rcbrt": lambda x: 1 / cbrt(x),
    "sinpi": _sin_pi, "cospi": lambda x: _sin_pi(0.5 - abs(td.rem(x, 2.0))),
    "exp10": lambda x: td.apply("pow", 10.0, x), "log10": lambda x: td.log(x) / math.log(10), "powi": named("pow"),
    "lgamma": _log_gamma, "tgamma": _gamma,
    "erfinv": lambda x: _inverse_erf(x, 1 - abs(x)), "erfcinv": _inverse_erfc,
    "normcdf": lambda x: td.erfc(-x / math.sqrt(2)) / 2, "normcdfinv": lambda x: -math.sqrt(2) * _inverse_erfc(2 * x),
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *sides: 1 / _norm(*sides)),
    "logb": _exponent, "ilogb": lambda x: select(td.isnan(x), -td.inf, _exponent(x)),
    "ldexp": _scale, "scalbn": _scale, "remainder": _remainder,
}  # fmt: skip
_SAME = (
    "abs acos add asin atan2 ceil clz copysign cos cosh div erf erfc exp exp2 expm1 floor fma log log1p log2 mul pow "
    "rsqrt sin sinh sqrt sub tan trunc"
)
_FUNCTIONS: dict[str, Rule] = {
    **{name: named(name) for name in _SAME.split()},
    **dict.fromkeys(("fabs", "llabs"), td.abs),
    **dict.fromkeys(("rint", "llrint", "nearbyint"), td.round),
    **dict.fromkeys(("round", "llround"), round_half_away),
    **dict.fromkeys(("finite", "isfinite"), td.isfinite),
    **dict.fromkeys(("mulhi", "mul64hi"), td.mul_high),
    **dict.fromkeys(("umulhi", "umul64hi"), on_integers("mul_high", unsigned)),
    "isnan": td.isnan, "isinf": td.isinf, "signbit": lambda x: x.view(SIGNED[x.dtype.itemsize]) < 0,
    "atan": lambda x: td.arctan2(x, 1.0), "fmod": td.rem, "rcp": td.reciprocal, "nextafter": nextafter,
    "tanh": _tanh, "fmax": fmax, "fmin": fmin, "fdim": lambda a, b: select(a <= b, 0.0, a - b),
    "saturate": lambda x: select(x > 0, td.minimum(x, 1.0), 0.0),
    "fast_fdivide": td.div_approx, "fast_exp": td.exp_approx, "fast_log": td.log_approx, "fast_log2": td.log2_approx,
    "fast_exp10": lambda x: td.exp2_approx(x * math.log2(10)),
    "fast_log10": lambda x: td.log2_approx(x) * math.log10(2),
    "fast_pow": lambda x, y: td.exp2_approx(y * td.log2_approx(x)),
    "fast_sin": td.sin, "fast_cos": td.cos, "fast_tan": td.tan,
    "popc": td.population_count, "ffs": lambda x: 8 * x.dtype.itemsize - td.clz(x & -x), "brev": reverse_bits,
    "byte_perm": lambda a, b, selector: permute_bytes(a, b, selector & 0x7777),
    "mul24": lambda a, b: (a << 8 >> 8) * (b << 8 >> 8), "umul24": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "hadd": lambda a, b: (a & b) + ((a ^ b) >> 1), "uhadd": lambda a, b: unsigned(a & b) + (unsigned(a ^ b) >> 1),
    "rhadd": lambda a, b: (a | b) - ((a ^ b) >> 1), "urhadd": lambda a, b: unsigned(a | b) - (unsigned(a ^ b) >> 1),
    "sad": lambda a, b, c: select(a > b, a - b, b - a) + c,
    "usad": lambda a, b, c: select(unsigned(a) > unsigned(b), a - b, b - a) + c,
    "double2loint": lambda x: x.view(td.int64), "double2hiint": lambda x: x.view(td.int64) >> 32,
    "hiloint2double": lambda high, low: (high.astype(td.int64) << 32 | unsigned(low)).view(td.float64),
}  # fmt: skip
ROUNDINGS = {"n": td.round, "z": td.trunc, "d": td.floor, "u": td.ceil}


def call(op: Op, *args: Value) -> Value:
    symbol, dtype = op.text("symbol"), op.result.dtype
    name = symbol.removeprefix("__nv_")
    if "_as_" in name:
        return args[0].view(dtype)
    if match := re.fullmatch(r"(?:float|double)2(u?)(?:int|ll)_r(.)", name):
        return ROUNDINGS[match[2]](args[0]).astype(UNSIGNED[dtype.itemsize] if match[1] else dtype).astype(dtype)
    if re.fullmatch(r"\w+2(float|double)_rn", name):
        return (unsigned(args[0]) if name.startswith("u") else args[0]).astype(dtype)
    if match := re.fullmatch(r"(fma)f?_rn|[fd](\w+)_rn", name):
        name = match[1] or match[2]
    for stem in (name, re.sub(r"(f|d|ll)$", "", name)):
        if stem in _FUNCTIONS:
            return _FUNCTIONS[stem](*args).astype(dtype)
        if stem in _IN_F64:
            return _IN_F64[stem](*(x.astype(td.float64) for x in args)).astype(dtype)
    raise NotImplementedError(f"the external function {symbol}")
