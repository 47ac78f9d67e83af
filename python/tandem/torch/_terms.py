"""Terms say how one element is computed from its coordinates. Equal terms are one object."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily

from ._sizes import Size, Sizes

MOST_RANK = 8  # of an array, and so of a view with its indexed axes
NARROW_FLOATS = (torch.float16, torch.bfloat16)
# Each takes dozens of instructions.
_SLOW = "exp exp2 expm1 log log2 log1p pow sin cos tan asin acos atan2 sinh cosh tanh erf erfc"
SLOW_OPS = frozenset(_SLOW.split())
_TESTS = frozenset({"eq", "ne", "lt", "le", "gt", "ge", "is_nan", "is_inf", "is_finite"})
_ON_BOOLS = {"add": "or", "max": "or", "mul": "and", "min": "and"}


class Unsupported(Exception):
    """Says why an op stays with PyTorch."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """A tensor that the generated function holds in the variable `name`."""

    name: str
    dtype: torch.dtype
    device: torch.device
    sizes: Sizes
    strides: Sizes
    over: Buffer | None = None  # whose memory it takes over, with the elements that it does not write


class Indexed(NamedTuple):
    """An axis of a buffer along which a term gives the position."""

    size: Size
    stride: Size


@dataclass(frozen=True)
class View:
    """Element `offset + sum(strides * coordinates)` of a buffer, or with no buffer that number itself.

    A load or a scatter has a position for each of `indexed`. Out of range, it gives 0 or stores nothing."""

    buffer: Buffer | None
    strides: Sizes
    offset: Size = 0
    indexed: tuple[Indexed, ...] = ()

    def restrided(self, strides: Iterable[Size]) -> View:
        return replace(self, strides=tuple(strides))

    @property
    def rank(self) -> int:
        return len(self.strides) + len(self.indexed)

    @property
    def memory(self) -> Buffer:
        assert self.buffer
        return self.buffer


@dataclass(frozen=True, eq=False)
class Term:
    """`op` is an elementwise op of the kernel language, or one of these, with its `detail`:

    constant: the number's repr     size: a Size         load, index: a View      coordinate: an axis
    reduce, scan: how to combine the row                 cast, bitcast            product: a GEMM's sum
    scatter: whether it adds its first argument, at the positions that follow             check: that a condition holds
    """

    op: str
    dtype: torch.dtype
    args: tuple[Term, ...]
    detail: Any

    def __add__(self, other: TermLike) -> Term:
        return apply("add", self, other)

    def __sub__(self, other: TermLike) -> Term:
        return apply("sub", self, other)

    def __rsub__(self, other: TermLike) -> Term:
        return apply("sub", other, self)

    def __mul__(self, other: TermLike) -> Term:
        return apply("mul", self, other)

    def __truediv__(self, other: TermLike) -> Term:
        return apply("div", self, other)

    def __rtruediv__(self, other: TermLike) -> Term:
        return apply("div", other, self)

    def __neg__(self) -> Term:
        return apply("neg", self)

    def __lt__(self, other: TermLike) -> Term:
        return apply("lt", self, other)

    def __gt__(self, other: TermLike) -> Term:
        return apply("gt", self, other)

    __radd__, __rmul__ = __add__, __mul__


TermLike: TypeAlias = Term | float
_interned: weakref.WeakValueDictionary[Hashable, Term] = weakref.WeakValueDictionary()


def term(op: str, dtype: torch.dtype, args: tuple[Term, ...] = (), detail: Hashable = None) -> Term:
    return _interned.setdefault((op, dtype, args, detail), Term(op, dtype, args, detail))


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in NARROW_FLOATS else dtype


def constant(number: float, dtype: torch.dtype) -> Term:
    """In the working dtype, but rounded to `dtype`."""
    if dtype in NARROW_FLOATS:
        with unset_fake_temporarily():
            number = torch.tensor(float(number), dtype=torch.float64, device="cpu").to(dtype).item()
    elif dtype.is_floating_point:
        number = float(number)
    elif dtype == torch.bool:
        number = int(bool(number))
    else:
        least = torch.iinfo(dtype).min
        number = (int(number) - least) % (1 << 8 * dtype.itemsize) + least
    return term("constant", working_dtype(dtype), detail=repr(number))


def number_of(text: str, dtype: torch.dtype) -> float:
    """The number that a constant's detail stands for."""
    return float(text) if dtype.is_floating_point else bool(int(text)) if dtype == torch.bool else int(text)


def size_term(size: Size, dtype: torch.dtype) -> Term:
    return constant(size, dtype) if isinstance(size, int) else cast(term("size", torch.int64, detail=size), dtype)


def load(view: View, *positions: Term) -> Term:
    return term("load", working_dtype(view.memory.dtype), positions, view)


def is_plain_load(x: Term) -> bool:
    return x.op == "load" and not x.args


def index(strides: Sizes, offset: Size = 0) -> Term:
    return term("index", torch.int64, detail=View(None, strides, offset))


def is_within(position: Term, size: Size) -> Term:
    return apply("and", apply("ge", position, 0), position < size_term(size, torch.int64))


def _is_rounded(x: Term, dtype: torch.dtype) -> bool:
    if x.op == "select":
        return all(_is_rounded(arm, dtype) for arm in x.args[1:])
    if x.op == "constant":
        return x is constant(float(x.detail), dtype)
    return bool(dtype == (x.detail.memory.dtype if x.op == "load" else unwidened(x).dtype))


def cast(x: Term, dtype: torch.dtype) -> Term:
    """Rounds to `dtype`, and gives the result in its working dtype."""
    if dtype == x.dtype or (dtype in NARROW_FLOATS and x.dtype == torch.float32 and _is_rounded(x, dtype)):
        return x
    if dtype in NARROW_FLOATS:
        return term("cast", torch.float32, (term("cast", dtype, (cast(x, torch.float32),)),))
    if x.dtype.is_floating_point and dtype in (torch.uint8, torch.int8, torch.int16):
        x = cast(x, torch.int64)  # PyTorch wraps around, where a direct cast would saturate.
    return term("cast", dtype, (x,))


def unwidened(x: Term) -> Term:
    """The narrow float itself, if x was just rounded to one."""
    return x.args[0] if x.op == "cast" and x.args[0].dtype in NARROW_FLOATS else x


def sign_bit(x: Term) -> Term:
    """A NaN's too."""
    return term("bitcast", torch.int64 if x.dtype == torch.float64 else torch.int32, (x,)) < 0


def _alike(operands: Iterable[TermLike], dtype: torch.dtype) -> tuple[Term, ...]:
    return tuple(x if isinstance(x, Term) else constant(x, dtype) for x in operands)


def apply(op: str, *operands: TermLike) -> Term:
    dtype = next(x.dtype for x in operands if isinstance(x, Term))
    args = _alike(operands, dtype)
    if dtype == torch.bool and op in _TESTS:
        args = tuple(cast(x, torch.uint8) for x in args)
    elif dtype == torch.bool:
        op = _ON_BOOLS.get(op, op)
    return term(op, torch.bool if op in _TESTS else dtype, args)


def select(condition: Term, x: TermLike, y: TermLike) -> Term:
    dtype = next(z.dtype for z in (x, y) if isinstance(z, Term))
    return term("select", dtype, (condition, *_alike((x, y), dtype)))


def select_if_all(conditions: Sequence[Term], x: Term, y: TermLike) -> Term:
    return select(functools.reduce(functools.partial(apply, "and"), conditions), x, y) if conditions else x


def in_order(roots: Iterable[Term]) -> list[Term]:
    """Every term under the roots once, each after its arguments."""
    seen: dict[Term, None] = {}

    def visit(x: Term) -> None:
        if x not in seen:
            for arg in x.args:
                visit(arg)
            seen[x] = None

    for root in roots:
        visit(root)
    return list(seen)


def views_of(roots: Iterable[Term]) -> list[View]:
    return [x.detail for x in in_order(roots) if x.op in ("load", "index")]


def rewrite(roots: Iterable[Term], replacement: Callable[[Term], Term]) -> list[Term]:
    """The roots with each load and index replaced."""
    roots = list(roots)
    new: dict[Term, Term] = {}
    for x in in_order(roots):
        rebuilt = term(x.op, x.dtype, tuple(new[arg] for arg in x.args), x.detail)
        new[x] = replacement(rebuilt) if x.op in ("load", "index") else rebuilt
    return [new[root] for root in roots]


def with_views(roots: Iterable[Term], change: Callable[[View], View]) -> list[Term]:
    return rewrite(roots, lambda x: term(x.op, x.dtype, x.args, change(x.detail)))


def restride(roots: Iterable[Term], change: Callable[[Sizes], Iterable[Size]]) -> list[Term]:
    """The same terms over other axes."""
    return with_views(roots, lambda view: view.restrided(change(view.strides)))
