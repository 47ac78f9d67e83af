"""Functions of floats that tandem has no op for, composed of those that it has. The front ends share them."""

import math

import tandem as td


def round_half_away(x: td.Value) -> td.Value:
    whole = td.trunc(x)
    return td.where(abs(x - whole) >= 0.5, whole + td.sign(x), whole)


def _log_of_double(x: td.Value, otherwise: td.Value) -> td.Value:
    """What asinh and acosh come to where x * x would overflow."""
    return td.where(x > 2.0**30, td.log(x) + math.log(2), otherwise)


def asinh(x: td.Value) -> td.Value:
    size = abs(x)
    return td.copysign(_log_of_double(size, td.log1p(size + x * x / (1 + td.sqrt(1 + x * x)))), x)


def acosh(x: td.Value) -> td.Value:
    return _log_of_double(x, td.log1p(x - 1 + td.sqrt(x - 1) * td.sqrt(x + 1)))


def atanh(x: td.Value) -> td.Value:
    return (td.log1p(x) - td.log1p(-x)) * 0.5


def cbrt(x: td.Value) -> td.Value:
    guess = td.copysign(abs(x) ** (1 / 3), x)
    return td.where(td.isfinite(x) & (x != 0), guess + (x / (guess * guess) - guess) / 3, x)  # a step of Newton's


def nextafter(x: td.Value, toward: td.Value) -> td.Value:
    bits = x.view(f"int{8 * x.dtype.itemsize}")
    moved = td.where((x < toward) == (x > 0), bits + 1, bits - 1).view(x.dtype)
    least = td.copysign(td.ones((), bits.dtype).view(x.dtype), toward)
    moved = td.where(x == toward, toward, td.where(x == 0, least, moved))
    return td.where(td.isnan(x) | td.isnan(toward), x + toward, moved)
