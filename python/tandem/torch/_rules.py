"""PyTorch's other ops: casts, new tensors, reductions and matrix products.

A rule gets the builder, the result that PyTorch expects (the first, of several), and the op's arguments by name.
It gives a term for each result, or the view of a new buffer that it has filled.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from ._builder import LONGEST_ROW, Builder, Value, varying_sizes
from ._coordinates import coordinate, is_at
from ._pointwise import Rule, quick, rule_for
from ._sizes import Sizes, dense_strides, product
from ._steps import Product
from ._terms import (
    Term,
    Unsupported,
    View,
    apply,
    cast,
    constant,
    index,
    is_within,
    load,
    restride,
    select,
    size_term,
    term,
    unwidened,
)
from ._terms import working_dtype as working


@dataclass(frozen=True)
class Result:
    sizes: Sizes
    strides: Sizes
    dtype: torch.dtype
    is_rounded: bool  # whether an epilogue must see a product in that dtype
    is_stored: bool  # whether a reader needs it in memory


Axes: TypeAlias = int | Sequence[int] | None
RULES: dict[str, Rule] = {}
PRODUCTS = frozenset({"mm", "bmm", "addmm", "baddbmm", "convolution"})
rule = functools.partial(rule_for, table=RULES)


def promoted(x: Any, dtype: torch.dtype, sizes: Sizes) -> Term:
    """A tensor, a number or a size as an operand of an op that computes in `dtype`."""
    if isinstance(x, Value):
        return x.broadcast(sizes) if x.dtype == dtype else cast(x.broadcast(sizes), dtype)
    if isinstance(x, complex):
        raise Unsupported("it has a complex number")
    return constant(x, dtype) if isinstance(x, int | float) else size_term(x, dtype)


# Casts and new tensors


@rule("clone", "_to_copy", "convert_element_type", "lift_fresh_copy")
def _convert(b: Builder, out: Result, x: Value, **_: Any) -> Term:
    return promoted(x, out.dtype, out.sizes)


@rule("copy")
def _copy(b: Builder, out: Result, src: Value, **_: Any) -> Term:
    return promoted(src, out.dtype, out.sizes)


@rule("where")
def _where(b: Builder, out: Result, condition: Value, x: Any, other: Any) -> Term:
    return select(
        promoted(condition, torch.bool, out.sizes),
        promoted(x, out.dtype, out.sizes),
        promoted(other, out.dtype, out.sizes),
    )


@rule("full", "full_like", "new_full", "fill", "scalar_tensor")
def _full(b: Builder, out: Result, **given: Any) -> Term:
    number = next(given[name] for name in ("fill_value", "value", "s") if name in given)
    return promoted(number, out.dtype, out.sizes)


def _filled(number: int, b: Builder, out: Result, **_: Any) -> Term:
    return constant(number, out.dtype)


RULES |= {
    name: functools.partial(_filled, 0) for name in ("zeros", "zeros_like", "new_zeros", "zero", "_efficientzerotensor")
}
RULES |= {name: functools.partial(_filled, 1) for name in ("ones", "ones_like", "new_ones")}


@rule("arange", "iota")
def _arange(b: Builder, out: Result, start: Any = 0, step: Any = 1, **_: Any) -> Term:
    dtype = torch.float64 if isinstance(start, float) or isinstance(step, float) else torch.int64
    if dtype.is_floating_point and not out.dtype.is_floating_point:
        raise Unsupported("it counts integers with floats")
    steps = coordinate(out.sizes, 0)
    if dtype.is_floating_point or (start, step) != (0, 1):
        steps = cast(steps, dtype) * promoted(step, dtype, ()) + promoted(start, dtype, ())
    return cast(steps, out.dtype)


# Reductions


def _axes(x: Value, dim: Axes) -> list[int]:
    rank = len(x.sizes)
    dims = [dim] if isinstance(dim, int) else dim or range(rank)
    return sorted(axis % rank for axis in dims) if rank else []


def _fitted(result: Term, x: Value, axes: list[int], out: Result) -> Term:
    """A term that repeats along `axes` of x, over the axes that the result has."""
    if len(out.sizes) == len(x.sizes):
        return result
    return restride([result], lambda strides: [stride for n, stride in enumerate(strides) if n not in axes])[0]


def _count(x: Value, axes: list[int], dtype: torch.dtype) -> Term:
    return size_term(product(*(x.sizes[axis] for axis in axes)), dtype)


def _from_zero(how: str, total: Term) -> Term:
    """Eager's sums start at +0, so they are never -0."""
    return total + 0 if how == "sum" and total.dtype.is_floating_point else total


def _sum_of_one_hot(terms: Term, x: Value, axes: list[int]) -> Term | None:
    """A row with one element among zeros, such as the gradient of a cross entropy, has that element as its sum."""
    if len(axes) != 1 or terms.op != "select" or terms.args[0].op != "eq":
        return None
    condition, element, rest = terms.args
    position = condition.args[1]
    is_one_hot = (
        position.dtype in (torch.int32, torch.int64)
        and condition is is_at(position, x.sizes, axes[0])
        and rest is constant(0, rest.dtype)
    )
    if not is_one_hot or varying_sizes([position, element], x.sizes)[axes[0]] != 1:
        return None
    return select(is_within(cast(position, torch.int64), x.sizes[axes[0]]), element, 0)


def _combine(b: Builder, how: str, terms: Term, x: Value, axes: list[int]) -> Term:
    if how == "sum" and (total := _sum_of_one_hot(terms, x, axes)):
        return _from_zero(how, total)
    if terms.dtype != torch.bool:
        return _from_zero(how, b.reduce(how, terms, x.sizes, axes))
    how = "max" if how in ("sum", "max") else "min"
    return cast(b.reduce(how, cast(terms, torch.int32), x.sizes, axes), torch.bool)


def _reduce(how: str, b: Builder, out: Result, x: Value, dim: Axes = None, **_: Any) -> Term:
    axes = _axes(x, dim)
    return _fitted(_combine(b, how, promoted(x, out.dtype, x.sizes), x, axes), x, axes, out)


def _truth(how: str, b: Builder, out: Result, x: Value, dim: Axes = None, **_: Any) -> Term:
    axes = [] if dim == [] else _axes(x, dim)
    return cast(_fitted(_combine(b, how, cast(x.term, torch.bool), x, axes), x, axes, out), out.dtype)


@rule("mean")
def _mean(b: Builder, out: Result, x: Value, dim: Axes = None, **_: Any) -> Term:
    axes = _axes(x, dim)
    total = _combine(b, "sum", promoted(x, out.dtype, x.sizes), x, axes)
    return _fitted(total / _count(x, axes, total.dtype), x, axes, out)


def _center(b: Builder, x: Value, axes: list[int]) -> Term:
    """The mean, exact for a row of equal elements: a norm would blow its error up into a whole result."""
    count, terms = product(*(x.sizes[axis] for axis in axes)), x.term
    source = terms.detail.memory.dtype if terms.op == "load" else unwidened(terms).dtype
    spare_bits = round(math.log2(torch.finfo(source).eps / torch.finfo(terms.dtype).eps))
    if isinstance(count, int) and count <= 1 << spare_bits:
        # Sums of so few equal narrow floats are exact. Those of bf16 need room below f32's greatest number.
        if source == torch.bfloat16:
            return b.reduce("sum", terms * 2.0**-spare_bits, x.sizes, axes) / (count * 2.0**-spare_bits)
        return b.reduce("sum", terms, x.sizes, axes) / count
    total, least, most = (b.reduce(how, terms, x.sizes, axes) for how in ("sum", "min", "max"))
    return select(apply("eq", least, most), most, total / _count(x, axes, terms.dtype))


@rule("var_mean")
def _var_mean(b: Builder, out: Result, x: Value, dim: Axes = None, **given: Any) -> tuple[Term, Term]:
    axes, correction = _axes(x, dim), given.get("correction", given.get("unbiased"))
    mean = _center(b, x, axes)
    deviation = x.term - mean
    freedom = _count(x, axes, mean.dtype) - promoted(1 if correction is None else correction, mean.dtype, ())
    variance = b.reduce("sum", deviation * deviation, x.sizes, axes) / apply("max", freedom, 0)
    return _fitted(variance, x, axes, out), _fitted(mean, x, axes, out)


@rule("var")
def _var(b: Builder, out: Result, **given: Any) -> Term:
    return _var_mean(b, out, **given)[0]


def _best(how: str, b: Builder, out: Result, x: Value, dim: Axes = None, **_: Any) -> tuple[Term, Term]:
    """The least or greatest element, and the first place that holds it."""
    axes, values = _axes(x, dim), x.term
    best = _combine(b, how, values, x, axes)
    is_best = apply("eq", values, best)
    if x.dtype.is_floating_point:
        is_best = apply("or", is_best, apply("is_nan", values))
    places = index(dense_strides(x.sizes, [axis for axis in reversed(axes) if x.sizes[axis] != 1]))
    place = b.reduce("min", select(is_best, places, torch.iinfo(torch.int64).max), x.sizes, axes)
    return _fitted(best, x, axes, out), _fitted(place, x, axes, out)


def _extreme(how: str, b: Builder, out: Result, x: Value, **given: Any) -> Term | tuple[Term, Term]:
    if "other" in given:
        return apply(how, promoted(x, out.dtype, out.sizes), promoted(given["other"], out.dtype, out.sizes))
    return _best(how, b, out, x, **given) if "dim" in given else _reduce(how, b, out, x)


def _place_of_best(how: str, b: Builder, out: Result, **given: Any) -> Term:
    return _best(how, b, out, **given)[1]


def _scan(how: str, b: Builder, out: Result, x: Value, dim: int, **_: Any) -> Term:
    if out.dtype == torch.bool:
        raise Unsupported("it scans bools")
    if any(b.hint(x.sizes[axis]) > LONGEST_ROW for axis in _axes(x, dim)):
        raise Unsupported("it scans a row too long for one block")
    # Eager mode on the CPU runs along a row of f32 in f64, so a long one does not drift.
    dtype = torch.float64 if out.dtype == torch.float32 and b.device.type == "cpu" else working(out.dtype)
    totals = b.scan(how, cast(promoted(x, out.dtype, x.sizes), dtype), x.sizes, _axes(x, dim))
    return _from_zero(how, cast(totals, working(out.dtype)))


for _how in ("min", "max"):
    RULES[_how] = functools.partial(_extreme, _how)
    RULES[f"a{_how}"] = functools.partial(_reduce, _how)
    RULES[f"arg{_how}"] = functools.partial(_place_of_best, _how)
for _how in ("sum", "prod"):
    RULES[_how] = functools.partial(_reduce, _how)
    RULES[f"cum{_how}"] = functools.partial(_scan, _how)
RULES |= {"any": functools.partial(_truth, "max"), "all": functools.partial(_truth, "min")}


@rule("_softmax")
def _softmax(b: Builder, out: Result, x: Value, dim: int, **_: Any) -> Term:
    axes = _axes(x, dim)
    weights = quick("exp", out.dtype, x.term - b.reduce("max", x.term, x.sizes, axes))
    return weights * quick("div", out.dtype, 1, b.reduce("sum", weights, x.sizes, axes))


@rule("_safe_softmax")
def _safe_softmax(b: Builder, out: Result, x: Value, dim: int, **_: Any) -> Term:
    axes, scores = _axes(x, dim), promoted(x, out.dtype, x.sizes)
    top = b.reduce("max", scores, x.sizes, axes)
    weights = quick("exp", out.dtype, scores - top)
    return select(
        apply("eq", top, -math.inf), 0, weights * quick("div", out.dtype, 1, b.reduce("sum", weights, x.sizes, axes))
    )


@rule("native_layer_norm")
def _layer_norm(
    b: Builder, out: Result, x: Value, normalized_shape: Sizes, weight: Value | None, bias: Value | None, eps: float
) -> tuple[Term, Term, Term]:
    axes = list(range(len(x.sizes) - len(normalized_shape), len(x.sizes)))
    share = 1 / _count(x, axes, x.term.dtype)
    mean = _center(b, x, axes)
    deviation = x.term - mean
    scale = quick("rsqrt", out.dtype, b.reduce("sum", deviation * deviation, x.sizes, axes) * share + eps)
    result = deviation * scale
    if weight and bias:
        return apply("fma", result, weight.broadcast(x.sizes), bias.broadcast(x.sizes)), mean, scale
    if weight:
        result *= weight.broadcast(x.sizes)
    return result + bias.broadcast(x.sizes) if bias else result, mean, scale


# Matrix products


@rule("mm", "bmm", "addmm", "baddbmm")
def _multiply(b: Builder, out: Result, x: Value, beta: Any = 0, alpha: Any = 1, **given: Any) -> View:
    """beta x + alpha left right, rounded once."""
    left, right = given.get("mat1") or given.get("batch1") or x, given.get("mat2") or given["batch2"]
    if not out.dtype.is_floating_point or any(each.dtype != out.dtype for each in (x, left, right)):
        raise Unsupported("it multiplies integers, or changes the dtype")
    if alpha == 0 or not all(isinstance(factor, int | float) for factor in (alpha, beta)):
        raise Unsupported("its factor is 0, or changes from call to call")
    bias, epilogue = None, term("product", working(out.dtype))
    if alpha != 1:
        epilogue *= alpha
    if beta != 0:
        added = b.in_memory(x)
        added = added.restrided((0,) * (len(out.sizes) - len(x.sizes)) + added.strides)
        bias, epilogue = (added, epilogue) if alpha == beta == 1 else (None, epilogue + load(added) * beta)
    a, transposed = b.in_memory(left), b.in_memory(right)
    *batch, down, across = transposed.strides
    result = b.allocate(out.dtype, out.sizes, out.strides)
    operands = a, transposed.restrided([*batch, across, down]), bias
    epilogue = cast(epilogue, out.dtype) if out.is_rounded else epilogue
    b.steps.append(Product(out.sizes, left.sizes[-1], *operands, result, b.origins, epilogue))
    return result
