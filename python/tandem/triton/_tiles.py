"""TTIR's ops that move or combine the elements of a tile.

`tl.sort` and `tl.flip` give a tile one axis for each bit of an index. One with too many axes is held flat."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import tandem as td
from tandem import Value

from ._arithmetic import Rule, select, unsigned
from ._ttir import Op

_MOST_AXES = 8
Combiner = Callable[[Sequence[Value]], list[Value]]


def held(shape: Sequence[int]) -> tuple[int, ...]:
    """The shape in which a tile is held."""
    return tuple(shape) if len(shape) <= _MOST_AXES else (math.prod(shape),)


def shaped(x: Value, shape: Sequence[int]) -> Value:
    return x if x.shape == held(shape) else x.reshape(held(shape))


def spread(x: Value, shape: Sequence[int]) -> Value:
    return x if x.shape == held(shape) else td.broadcast_to(x, held(shape))


def _around(x: Value, shape: Sequence[int], axis: int) -> tuple[Value, int]:
    """A tile in which this axis stands by itself, and where it stands there."""
    if len(shape) < _MOST_AXES:  # a scan needs a spare one
        return x, axis
    return x.reshape(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])), 1


def _broadcast(op: Op, x: Value) -> Value:
    shape, wanted = list(op.args[0].shape), op.result.shape
    if len(shape) <= _MOST_AXES:
        return spread(x, wanted)
    for grows, run in itertools.groupby(range(len(shape)), lambda axis: shape[axis] != wanted[axis]):
        axes = list(run)
        if grows:
            outer, side = math.prod(wanted[: axes[0]]), math.prod(wanted[axis] for axis in axes)
            x = x.reshape(outer, 1, x.size // outer)
            x = td.broadcast_to(x, (outer, side, x.shape[2]))
    return shaped(x, wanted)


def _transpose(op: Op, x: Value) -> Value:
    shape, order = op.args[0].shape, op.integers("order")
    if len(shape) <= _MOST_AXES:
        return x.transpose(order)
    axes = list(range(len(shape)))
    for axis in order:  # each goes to the end in its turn
        x = _around(x, [shape[n] for n in axes], axes.index(axis))[0].mT
        axes.append(axes.pop(axes.index(axis)))
    return shaped(x, op.result.shape)


def _split(op: Op, x: Value) -> list[Value]:
    pairs = x if x.ndim == len(op.args[0].shape) else x.reshape(-1, 2)
    return [shaped(pairs[..., n], op.result.shape) for n in range(2)]


def _join(op: Op, *halves: Value) -> Value:
    is_flat = len(op.result.shape) > _MOST_AXES
    return shaped(td.stack([x.reshape(-1) if is_flat else x for x in halves], -1), op.result.shape)


def _histogram(op: Op, x: Value, mask: Value | None = None) -> Value:
    hits = x.astype(td.int64)[:, None] == td.iota(op.result.shape, 0)
    return (hits if mask is None else hits & mask[:, None]).sum(0)


def _dot(op: Op, a: Value, b: Value, acc: Value) -> Value:
    if a.dtype is not b.dtype:  # two kinds of 8-bit float
        a, b = a.astype(td.float16), b.astype(td.float16)
    dtype = op.result.dtype
    is_tf32 = a.dtype is td.float32 and op.integer("inputPrecision", 2) == 0
    is_imprecise = a.dtype.kind == "f" and a.dtype.itemsize == 1 and op.integer("maxNumImpreciseAcc") > 128
    total = acc.astype(td.float32) if dtype.itemsize < 4 else acc
    return td.dot(a, b, acc=total, allow_tf32=is_tf32, fast_accum=is_imprecise).astype(dtype)


def _from_e2m1(pairs: Value) -> Value:
    """Two 4-bit floats in each byte, along the last axis. Put in an f16's low exponents, they are 2^14 too small."""
    codes = td.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1).astype(td.uint16)
    return ((codes & 8) << 12 | (codes & 7) << 9).view(td.float16) * 2.0**14


def _scaled_operand(op: Op, side: str, x: Value, scale: Value | None, dtype: td.DType) -> Value:
    """An operand of tt.dot_scaled, with k as its last axis."""
    form = op.integer(f"{side}_elem_type")
    if form in (0, 1) and x.dtype.kind != "f":
        x = x.view(td.float8_e5m2 if form else td.float8_e4m3fn)
    elif form == 4:
        is_along_k = op.attributes.get("lhs_k_pack" if side == "a" else "rhs_k_pack") != "false"
        x = _from_e2m1(unsigned(x)) if is_along_k else _from_e2m1(unsigned(x).mT).mT
    elif x.dtype.kind != "f":
        raise NotImplementedError("6-bit floats in tl.dot_scaled")
    if scale is None:
        return x.astype(dtype)
    if scale.dtype.kind != "f":  # e8m0
        exponent = unsigned(scale).astype(td.uint32)
        scale = select(exponent == 255, td.nan, td.maximum(exponent << 23, 1 << 22).view(td.float32))
    groups = x.astype(td.float32).reshape(*scale.shape, -1)
    return (groups * scale.astype(td.float32)[..., None]).reshape(x.shape).astype(dtype)


def _dot_scaled(op: Op, a: Value, b: Value, acc: Value, *scales: Value) -> Value:
    has_a, has_b = op.integers("operandSegmentSizes")[3:]
    dtype = td.float16 if a.dtype is td.float16 or b.dtype is td.float16 else td.bfloat16
    a = _scaled_operand(op, "a", a, scales[0] if has_a else None, dtype)
    b = _scaled_operand(op, "b", b.mT, scales[-1] if has_b else None, dtype)
    return td.dot(a, b.mT, acc=acc)


RULES: dict[str, Rule | Callable[..., list[Value]]] = {
    **dict.fromkeys(("tt.expand_dims", "tt.reshape", "tt.unsplat"), lambda op, x: shaped(x, op.result.shape)),
    "tt.make_range": lambda op: td.iota(op.result.shape, 0).astype(td.int32) + op.integer("start"),
    "tt.splat": lambda op, x: spread(x, op.result.shape),
    "tt.broadcast": _broadcast,
    "tt.trans": _transpose,
    "tt.join": _join,
    "tt.split": _split,
    "tt.cat": lambda op, *parts: td.concatenate(parts),
    "tt.gather": lambda op, x, indices: td.take_along_axis(x, indices, op.integer("axis")),
    "tt.histogram": _histogram,
    "tt.dot": _dot,
    "tt.dot_scaled": _dot_scaled,
}

_BUILT_IN = {
    "arith.addf": "sum", "arith.addi": "sum", "arith.mulf": "prod", "arith.muli": "prod",
    "arith.maxsi": "max", "arith.maxui": "max", "arith.maximumf": "max", "arith.maxnumf": "fmax",
    "arith.minsi": "min", "arith.minui": "min", "arith.minimumf": "min", "arith.minnumf": "fmin",
}  # fmt: skip
_SCANS = {"sum": td.cumsum, "prod": td.cumprod, "max": td.cummax, "min": td.cummin}


def _lone_op(op: Op) -> str | None:
    """The name of the one op that combines two elements, if tandem has that reduction built in."""
    block = op.regions[0][0]
    first, last = block.ops[0], block.ops[-1]
    is_lone = len(block.ops) == 2 and set(first.args) == set(block.args) and last.args == first.results
    is_built_in = first.name in _BUILT_IN and (op.name == "tt.reduce" or _BUILT_IN[first.name] in _SCANS)
    return first.name if is_lone and is_built_in and op.result.dtype is not td.bool_ else None


def fold(op: Op, tiles: Sequence[Value], combine: Combiner) -> list[Value]:
    """tt.reduce or tt.scan. `combine` traces its region on the earlier elements and then the later ones."""
    parts, axes = zip(*(_around(x, op.args[0].shape, op.integer("axis")) for x in tiles), strict=True)
    axis, is_scan, is_reversed = axes[0], op.name == "tt.scan", op.flag("reverse")

    def built_in(kind: str, x: Value) -> Value:
        if not is_scan:
            return x._reduce(kind, axis, False)
        return td.flip(_SCANS[kind](td.flip(x, axis), axis), axis) if is_reversed else _SCANS[kind](x, axis)

    def function(a: Sequence[Value], b: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(spread(x, a[0].shape) for x in combine([*a, *b]))

    results: Sequence[Value]
    if name := _lone_op(op):
        (x,) = parts
        results = [built_in(_BUILT_IN[name], unsigned(x) if name.endswith("ui") else x).astype(x.dtype)]
    elif is_scan:
        results = td.associative_scan(function, parts, reverse=is_reversed, axis=axis)
    else:
        results = td.reduce(function, parts, axis=axis)
    return [shaped(x, op.result.shape) for x in results]
