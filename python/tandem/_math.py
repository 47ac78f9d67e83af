"""Functions of values, under the names that NumPy and JAX give them. docs/numbers.md defines each result."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from . import _native
from ._dtypes import DTypeLike, bool_, code_of, float32, float64, int32
from ._values import Shape, Size, Value, ValueLike, apply, as_value, dims, handle, promote, record, widened

_Rest = ParamSpec("_Rest")


def _unary(op: str, *, to_float: bool = True) -> Callable[[ValueLike], Value]:
    return lambda x: apply(op, *promote(x, to_float=to_float))


def _rounding(op: str) -> Callable[[ValueLike], Value]:
    return lambda x: apply(op, x) if as_value(x).dtype.kind == "f" else as_value(x)


def _binary(op: str, *, to_float: bool = False) -> Callable[[ValueLike, ValueLike], Value]:
    return lambda x, y: apply(op, *promote(x, y, to_float=to_float))


def _skipping_nan(op: str) -> Callable[[ValueLike, ValueLike], Value]:
    def function(x: ValueLike, y: ValueLike) -> Value:
        x, y = promote(x, y)
        return apply(f"f{op}" if "f" in (as_value(x).dtype.kind, as_value(y).dtype.kind) else op, x, y)

    return function


def _logical(op: str) -> Callable[[ValueLike, ValueLike], Value]:
    return lambda x, y: apply(op, asarray(x, bool_), asarray(y, bool_))


def _function(method: Callable[Concatenate[Value, _Rest], Value]) -> Callable[Concatenate[ValueLike, _Rest], Value]:
    @functools.wraps(method)
    def function(x: ValueLike, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> Value:
        return method(as_value(x), *args, **kwargs)

    return function


def _scan(op: str) -> Callable[..., Value]:
    def scan(x: Value, axis: int | None = None) -> Value:
        x = as_value(x)
        return record(lambda tile: _native.scan(op, tile, axis or 0), x.reshape(-1) if axis is None else x)

    return scan


def _running_total(op: str) -> Callable[..., Value]:
    def total(x: Value, axis: int | None = None, dtype: DTypeLike = None) -> Value:
        return asarray(_scan(op)(widened(as_value(x)) if dtype is None else asarray(x, dtype), axis), dtype)

    return total


sqrt, rsqrt, exp, exp2, expm1 = map(_unary, ("sqrt", "rsqrt", "exp", "exp2", "expm1"))
log, log2, log1p, erf, erfc, sigmoid = map(_unary, ("log", "log2", "log1p", "erf", "erfc", "sigmoid"))
sin, cos, tan, arcsin, arccos = map(_unary, ("sin", "cos", "tan", "asin", "acos"))
sinh, cosh, tanh = map(_unary, ("sinh", "cosh", "tanh"))
floor, ceil, trunc, round = map(_rounding, ("floor", "ceil", "trunc", "round"))
isnan, isinf, isfinite = map(_unary, ("is_nan", "is_inf", "is_finite"))
exp_approx, exp2_approx, log_approx = map(_unary, ("exp_approx", "exp2_approx", "log_approx"))
log2_approx, rsqrt_approx, tanh_approx = map(_unary, ("log2_approx", "rsqrt_approx", "tanh_approx"))
abs, sign, negative = (_unary(op, to_float=False) for op in ("abs", "sign", "neg"))
clz, population_count = (_unary(op, to_float=False) for op in ("clz", "popcount"))

add, subtract, multiply, minimum, maximum = map(_binary, ("add", "sub", "mul", "min", "max"))
floor_divide, mod, rem, mul_high = map(_binary, ("floor_div", "mod", "rem", "mul_high"))
divide, div_approx = (_binary(op, to_float=True) for op in ("div", "div_approx"))
arctan2, copysign = (_binary(op, to_float=True) for op in ("atan2", "copysign"))
fmin, fmax = map(_skipping_nan, ("min", "max"))
logical_and, logical_or, logical_xor = map(_logical, ("and", "or", "xor"))
random_bits, random_uniform, random_normal = map(_binary, ("random_bits", "random_uniform", "random_normal"))
random_bits64 = _binary("random_bits64")

sum, prod, mean = _function(Value.sum), _function(Value.prod), _function(Value.mean)
min, max, any, all = _function(Value.min), _function(Value.max), _function(Value.any), _function(Value.all)
argmin, argmax = _function(Value.argmin), _function(Value.argmax)
cumsum, cumprod = map(_running_total, ("sum", "prod"))
cummin, cummax = map(_scan, ("min", "max"))
reshape, transpose, swapaxes = _function(Value.reshape), _function(Value.transpose), _function(Value.swapaxes)
expand_dims, squeeze = _function(Value.expand_dims), _function(Value.squeeze)
bitcast_convert_type = _function(Value.view)


def div(x: ValueLike, y: ValueLike) -> Value:
    """As in C: integers round toward zero."""
    x, y = promote(x, y)
    is_float = as_value(x).dtype.kind == "f" or as_value(y).dtype.kind == "f"
    return apply("div" if is_float else "trunc_div", x, y)


def einsum(subscripts: str, a: ValueLike, b: ValueLike, /, *, preferred_element_type: DTypeLike = None) -> Value:
    """A `dot` in NumPy's notation, such as "bqd,bkd->bqk"."""
    x, y = map(as_value, promote(a, b))
    if float64 == preferred_element_type:
        x, y = x.astype(float64), y.astype(float64)
    return asarray(Value(_native.einsum(subscripts, handle(x), handle(y))), preferred_element_type)


def random_draws(seed: ValueLike, counter: ValueLike, dtype: DTypeLike = float32) -> Value:
    """Each counter's 64 bits as 8 / itemsize numbers along the last axis: any integers, or floats in [0, 1)."""
    return Value(_native.random_draws(handle(seed), handle(as_value(counter)), code_of(dtype)))


def random_normal_draws(seed: ValueLike, counter: ValueLike) -> Value:
    """Two standard normal float32 for each counter, along the last axis."""
    return Value(_native.random_normal_draws(handle(seed), handle(as_value(counter))))


def square(x: ValueLike) -> Value:
    return multiply(x, x)


def reciprocal(x: ValueLike, *, approx: bool = False) -> Value:
    return (div_approx if approx else divide)(1, x)


def logical_not(x: ValueLike) -> Value:
    return ~asarray(x, bool_)


def fma(x: ValueLike, y: ValueLike, z: ValueLike) -> Value:
    """x * y + z, rounded once."""
    return apply("fma", *promote(x, y, z))


def clip(x: ValueLike, min: ValueLike | None = None, max: ValueLike | None = None) -> Value:
    x = x if min is None else maximum(x, min)
    return as_value(x if max is None else minimum(x, max))


def where(condition: ValueLike, x: ValueLike, y: ValueLike) -> Value:
    return apply("select", asarray(condition, bool_), *promote(x, y))


def asarray(x: ValueLike, dtype: DTypeLike = None) -> Value:
    if dtype is None:
        return as_value(x)
    return x.astype(dtype) if isinstance(x, Value) else full((), x, dtype)


def full(shape: Shape, fill_value: ValueLike, dtype: DTypeLike = None) -> Value:
    if dtype is None or isinstance(fill_value, Value):
        return broadcast_to(asarray(fill_value, dtype), shape)
    return Value(_native.full(code_of(dtype), dims(shape), handle(fill_value)))


def zeros(shape: Shape, dtype: DTypeLike = float32) -> Value:
    return full(shape, 0, dtype)


def ones(shape: Shape, dtype: DTypeLike = float32) -> Value:
    return full(shape, 1, dtype)


def full_like(like: Any, fill_value: ValueLike, dtype: DTypeLike = None) -> Value:
    """`like` is a value or a ref."""
    return full(like.shape, fill_value, like.dtype if dtype is None else dtype)


def zeros_like(like: Any, dtype: DTypeLike = None) -> Value:
    return full_like(like, 0, dtype)


def ones_like(like: Any, dtype: DTypeLike = None) -> Value:
    return full_like(like, 1, dtype)


def iota(shape: Shape, axis: int) -> Value:
    """A tile of int64 in which each element is its own index along `axis`."""
    return Value(_native.iota(dims(shape), axis))


def broadcasted_iota(dtype: DTypeLike, shape: Shape, dimension: int) -> Value:
    return iota(shape, dimension).astype(dtype)


def arange(start: Size, stop: Size | None = None, step: int = 1, dtype: DTypeLike = int32) -> Value:
    """The bounds are constants; add a computed start to the result."""
    numbers = range(0, start, step) if stop is None else range(start, stop, step)
    for end in (*numbers[:1], *numbers[-1:]):
        full((), end, dtype)  # which refuses a number that the dtype cannot hold
    return (iota(len(numbers), 0) * numbers.step + numbers.start).astype(dtype)


def broadcast_to(x: ValueLike, shape: Shape) -> Value:
    return record(lambda tile: _native.broadcast(tile, dims(shape)), as_value(x))
