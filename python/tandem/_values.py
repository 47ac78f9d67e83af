"""Scalars and tiles that a kernel computes. Each operator records one op in the library's tracer."""

from __future__ import annotations

import builtins
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NoReturn, TypeAlias, TypeVar

import numpy as np

from . import _native
from ._dtypes import DType, DTypeLike, bool_, by_code, code_of, float32, float64, int32, int64
from ._errors import KernelError, noting

Handle: TypeAlias = bytes | int | float  # what the extension gives and takes for a value
Index: TypeAlias = tuple[Handle | None, Handle | None, int]
ValueLike: TypeAlias = "Value | float | np.generic"
Size: TypeAlias = "Value | int"
Shape: TypeAlias = "Sequence[Size] | Size"
Axes: TypeAlias = int | Sequence[int] | None

clock = itertools.count()  # orders the making and reading of values, and the starts of regions


class NotAValue:
    """Memory, which is easily taken for what it holds. Each use of it as a value says how to get one."""

    __slots__ = ()
    _advice: ClassVar[str]

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(f"a value or a number is needed here, not {type(self).__name__}; {self._advice}")

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __neg__ = _refuse
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __invert__ = __abs__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __bool__ = _refuse
    __hash__ = object.__hash__

    if not TYPE_CHECKING:  # or every attribute would pass

        def __getattr__(self, name):
            advice = f"; {self._advice}" if hasattr(Value, name) else ""
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{advice}")


def handle(x: Any) -> Handle:
    """What the extension takes for a value or a number."""
    if isinstance(x, Value):
        return x._handle
    if isinstance(x, int | float):
        return x
    if isinstance(x, np.generic | np.ndarray) and x.ndim == 0:
        return handle(x.item())
    if isinstance(x, NotAValue):
        x._refuse()
    hint = "; pass an array to the kernel as an input" if hasattr(x, "__dlpack__") else ""
    raise TypeError(f"a value or a number is needed here, not {type(x).__name__}{hint}")


def optional_handle(x: Any) -> Handle | None:
    return None if x is None else handle(x)


def dims(shape: Shape) -> list[Handle]:
    return [handle(side) for side in (shape if isinstance(shape, Sequence) else [shape])]


def sides(handles: Iterable[Handle]) -> tuple[Any, ...]:
    return tuple(side if isinstance(side, int) else Value(side) for side in handles)


def weak_float(rounded: Handle, exact: Handle, *, is_number: bool) -> Value:
    """A float that has met no float dtype yet. It is traced twice, as the float32 that it is by default and as the
    float64 that it may become, and the tracer drops what is not used. If it `is_number`, made of Python's numbers and
    sizes and not of an array's integers, it becomes a narrow float beside one."""
    value = Value(rounded)
    value._exact, value._is_number = exact, is_number
    return value


def as_value(x: ValueLike) -> Value:
    """Alone, a number of Python is bool, int32 or a weak float32, and one of NumPy keeps its dtype."""
    if isinstance(x, Value):
        return x
    number = handle(x)
    if isinstance(x, np.generic | np.ndarray):
        return Value(_native.full(code_of(x.dtype), [], number))
    if isinstance(number, int):
        dtype = bool_ if isinstance(number, bool) else int32 if -(2**31) <= number < 2**31 else int64
        return Value(_native.full(dtype._code, [], number))
    return weak_float(_native.full(float32._code, [], number), _exact(x), is_number=True)


def float_parameter(name: str) -> Value:
    """The call's number of that name, as a weak float."""
    exact = _native.scalar(name, float64._code)
    return weak_float(_native.cast(exact, float32._code), exact, is_number=True)


def is_weak(x: ValueLike) -> bool:
    """Whether x is a number or a weak float."""
    return not isinstance(x, Value) or x._exact is not None


def _exact(x: ValueLike) -> Handle:
    return handle(x.astype(float64)) if isinstance(x, Value) else _native.full(float64._code, [], float(handle(x)))


def record(op: Callable[..., Handle], *args: ValueLike) -> Value:
    """Records `op` of the arguments' handles. If they are weak floats, so is the result."""
    has_float = builtins.any(isinstance(x, Value) or isinstance(handle(x), float) for x in args)
    if not has_float or not builtins.all(map(is_weak, args)):
        return Value(op(*map(handle, args)))
    exact = op(*map(_exact, args))
    is_float, is_on_host = _native.dtype(exact) == float64._code, _native.is_on_host(exact)
    if not is_float:
        return Value(exact if is_on_host else op(*map(handle, args)))
    rounded = _native.cast(exact, float32._code) if is_on_host else op(*map(handle, args))
    return weak_float(rounded, exact, is_number=builtins.all(x._is_number for x in args if isinstance(x, Value)))


def apply(op: str, *args: ValueLike) -> Value:
    """Any elementwise op of the C language by its name, such as "mul_high", with no dtype converted."""
    if not builtins.any(isinstance(x, Value) for x in args):
        if builtins.all(type(x) is int for x in args) and isinstance(
            number := _native.op(op, [handle(x) for x in args]), int
        ):
            return as_value(number)
        args = tuple(map(as_value, args))
    if op.endswith("_approx"):
        return Value(_native.op(op, [handle(x) for x in args]))
    conditions = [handle(x) for x in args[: op == "select"]]
    return record(lambda *operands: _native.op(op, [*conditions, *operands]), *args[len(conditions) :])


def convert(x: Value, dtype: DType, mask: ValueLike | None = None) -> Value:
    """A cast that the kernel did not write, so that a number out of range is an error."""
    if x._exact is None and x.dtype is dtype:
        return x
    is_exact = x._exact is not None and (dtype is float64 or _native.is_on_host(x._exact))
    return Value(_native.convert(_exact(x) if is_exact else handle(x), dtype._code, optional_handle(mask)))


def _as_weak_float(x: Value) -> Value:
    if x._exact is not None:
        return x
    rounded, exact = (_native.cast(x._handle, dtype._code) for dtype in (float32, float64))
    return weak_float(rounded, exact, is_number=x.dtype is bool_ or bool(_native.is_on_host(exact)))


def _promote_to_float(args: Sequence[ValueLike]) -> list[ValueLike]:
    floats = [x for x in args if isinstance(x, Value) and x.dtype.kind == "f"]
    if builtins.all(map(is_weak, floats)):
        return [_as_weak_float(x) if isinstance(x, Value) else float(handle(x)) for x in args]
    common, *others = sorted({x.dtype for x in floats if not x._is_number}, key=lambda dtype: -dtype.itemsize)
    if others and others[0].itemsize == common.itemsize:
        common = float32
    return [convert(x, common) if isinstance(x, Value) else float(handle(x)) for x in args]


def promote(*args: ValueLike, to_float: bool = False) -> list[ValueLike]:
    """Inserts the casts that JAX would. The tracer itself widens integers, and gives numbers their dtype."""
    dtypes = {x.dtype for x in args if isinstance(x, Value)}
    numbers = [handle(x) for x in args if not isinstance(x, Value)]
    if to_float or builtins.any(d.kind == "f" for d in dtypes) or builtins.any(isinstance(x, float) for x in numbers):
        return _promote_to_float(args)
    integers = dtypes - {bool_}
    if not integers and builtins.all(isinstance(x, bool) for x in numbers):
        return list(args)
    widest = builtins.max(integers, key=lambda dtype: dtype.itemsize, default=int32)
    return [(x.astype(widest) if x.dtype is bool_ else x) if isinstance(x, Value) else int(handle(x)) for x in args]


def widened(x: Value) -> Value:
    """What NumPy sums and multiplies: integers in 64 bits. The tracer widens those of 8 and 16 itself."""
    return convert(x, int64) if x.dtype.kind in "iu" and x.dtype.itemsize == 4 else x


@dataclass(frozen=True)
class Slice:
    start: Size
    size: Size
    stride: int = 1


def ds(start: Size, size: Size, stride: int = 1) -> Slice:
    """`size` elements from `start`, which may be computed."""
    return Slice(start, size, stride)


def _index(item: Any, side: Size) -> Index:
    if isinstance(item, Slice):
        return handle(item.start), handle(item.size), item.stride
    if not isinstance(item, slice):
        start = handle(item)
        return handle(side + start) if isinstance(start, int) and start < 0 else start, None, 1
    if item.start is None and item.stop is None and item.step is None:
        return None, None, 1
    picked = range(*item.indices(int(side)))
    return picked.start, len(picked), picked.step


def parse_index(key: Any, shape: Sequence[Size]) -> tuple[list[Index], list[int]]:
    """The indices in a subscript, and the axes of the result that its Nones add."""
    items = list(key) if isinstance(key, tuple) else [key]
    missing = len(shape) - builtins.sum(item is not None and item is not ... for item in items)
    ellipses = [n for n, item in enumerate(items) if item is ...]
    if missing < 0 or len(ellipses) > 1:
        raise IndexError(f"too many indices for a rank of {len(shape)}")
    if ellipses:
        items[ellipses[0] : ellipses[0] + 1] = [slice(None)] * missing
    indices: list[Index] = []
    added: list[int] = []
    kept = 0
    for item in items:
        if item is None:
            added.append(kept + len(added))
        else:
            indices.append(_index(item, shape[len(indices)]))
            kept += isinstance(item, slice | Slice)
    if added and builtins.any(isinstance(item, Value) and item.ndim for item in items):
        raise IndexError("None cannot stand beside a tile of indices; add the axis in a second step")
    return indices, added


def listed_axes(axes: Axes) -> list[int]:
    return [] if axes is None else list(map(operator.index, axes if isinstance(axes, Sequence) else [axes]))


def axis_bits(axes: Axes) -> int:
    listed = listed_axes(axes)
    if builtins.any(abs(axis) > 13 for axis in listed):
        raise KernelError(f"there is no axis {axes}")
    return builtins.sum({1 << axis % 32 for axis in listed}, 1 << 15) if listed else 0  # TD_AXIS_SET


def _operator(op: str, *, swapped: bool = False, to_float: bool = False) -> Callable[[Value, ValueLike], Value]:
    def method(self: Value, other: ValueLike) -> Value:
        return apply(op, *promote(*((other, self) if swapped else (self, other)), to_float=to_float))

    return method


_H = TypeVar("_H", bound=Handle)


class Traced(Generic[_H]):
    """A value or a ref. It notes when it was made and last used, for the checks of a region."""

    __slots__ = ("_made", "_read", "_traced")

    def __init__(self, traced: _H) -> None:
        self._traced = traced
        self._made = self._read = next(clock)

    @property
    def _handle(self) -> _H:
        self._read = next(clock)
        return self._traced


class Value(Traced[Handle]):
    """A scalar or a tile. Where Python needs a number or a bool of one that is made of sizes, it gets this call's, and
    a call for which the answer differs traces the kernel again."""

    __slots__ = ("_exact", "_factors", "_is_number")
    __array_ufunc__ = None  # so that NumPy's scalars defer to the reflected operators

    def __init__(self, traced: Handle) -> None:
        super().__init__(traced)
        self._exact: Handle | None = None  # see weak_float
        self._is_number = False
        self._factors: tuple[Value, Value, bool, bool] | None = None

    @property
    def dtype(self) -> DType:
        return by_code[_native.dtype(self._handle)]

    @property
    def shape(self) -> tuple[int, ...]:
        return sides(_native.shape(self._handle))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Value:
        return self.transpose()

    @property
    def mT(self) -> Value:
        return record(lambda x: _native.permute(x, []), self)

    def __repr__(self) -> str:
        try:
            return f"Value({self.dtype}{list(self.shape)})"
        except KernelError:
            return "Value(of a finished trace)"

    def __index__(self) -> int:
        with noting(
            "Python needs a number while tracing. For a computed one use ds(start, size) or loop(start, stop)."
        ):
            return _native.static(self._handle)

    def __bool__(self) -> bool:
        with noting(
            "Python's if, while, and, or, not and max run while tracing; use when, where, &, |, ~ and maximum."
        ):
            return bool(_native.static(self._handle))

    def __array_function__(self, function: Callable[..., Any], *_: object) -> NoReturn:
        raise TypeError(f"NumPy's {function.__name__} cannot take a value of a kernel; use tandem's functions")

    def __iter__(self) -> Iterator[Value]:
        if not self.shape:
            raise TypeError("a scalar cannot be iterated over")
        return (self[n] for n in range(self.shape[0]))

    def __getitem__(self, key: Any) -> Value:
        indices, added = parse_index(key, self.shape)
        is_whole = builtins.all(start is None for start, _, _ in indices)
        return (self if is_whole else record(lambda x: _native.slice(x, indices), self)).expand_dims(added)

    def astype(self, dtype: DTypeLike, *, saturate: bool = False) -> Value:
        """With `saturate`, what lies past the dtype's finite range gives its end."""
        if saturate:
            return Value(_native.cast_saturating(self._handle if self._exact is None else self._exact, code_of(dtype)))
        if self.dtype == dtype and self._exact is None:
            return self
        if self._exact is not None and (float64 == dtype or _native.is_on_host(self._exact)):
            return Value(_native.cast(self._exact, code_of(dtype)))
        return Value(_native.cast(self._handle, code_of(dtype)))

    def view(self, dtype: DTypeLike) -> Value:
        """The same bits as another dtype of the same size."""
        return Value(_native.bitcast(self._handle, code_of(dtype)))

    def named(self, name: str) -> Value:
        """Gives the value a name in the kernel's text and in the debugger."""
        return record(lambda x: _native.named(x, name), self)

    def reshape(self, *shape: Any) -> Value:
        return record(lambda x: _native.reshape(x, dims(shape[0] if len(shape) == 1 else shape)), self)

    def transpose(self, *axes: Any) -> Value:
        order = axes[0] if len(axes) == 1 and isinstance(axes[0], Sequence) else axes
        return record(lambda x: _native.permute(x, order or range(self.ndim)[::-1]), self) if self.ndim else self

    def swapaxes(self, axis1: int, axis2: int) -> Value:
        order = list(range(self.ndim))
        order[axis1], order[axis2] = order[axis2], order[axis1]
        return self.transpose(order)

    def expand_dims(self, axis: int | Sequence[int]) -> Value:
        axes = listed_axes(axis)
        if not axes:
            return self
        rank = self.ndim + len(axes)
        added = sorted(n + rank if -rank <= n < 0 else n for n in axes)
        return record(lambda x: functools.reduce(_native.expand, added, x), self)

    def squeeze(self, axis: Axes = None) -> Value:
        axes = None if axis is None else tuple(listed_axes(axis))
        return self.reshape(np.broadcast_to(0, self.shape).squeeze(axes).shape)

    def _reduce(self, op: str, axis: Axes, keepdims: bool) -> Value:
        if isinstance(axis, Sequence) and not axis:
            return self[..., None]._reduce(op, -1, False)
        return record(lambda x: _native.reduce(op, x, axis_bits(axis), keepdims), self)

    def _total(self, op: str, axis: Axes, dtype: DTypeLike, keepdims: bool) -> Value:
        if dtype is None:
            return widened(self)._reduce(op, axis, keepdims)
        return self.astype(dtype)._reduce(op, axis, keepdims).astype(dtype)

    def sum(self, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Value:
        return self._total("sum", axis, dtype, keepdims)

    def prod(self, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Value:
        return self._total("prod", axis, dtype, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        if self.dtype.kind == "f" and self.dtype.itemsize < 4:
            return self.astype(float32).mean(axis, keepdims=keepdims).astype(self.dtype)
        total = as_value(promote(self, to_float=True)[0]).sum(axis, keepdims=keepdims)
        return total / (self.size // total.size)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("min", axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("max", axis, keepdims)

    def argmin(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("argmin", axis, keepdims)

    def argmax(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("argmax", axis, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("any", axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("all", axis, keepdims)

    def __add__(self, other: ValueLike) -> Value:
        if isinstance(other, Value):
            for product, total in ((other, self), (self, other)):
                if product._factors and product.dtype is total.dtype and product.shape == total.shape:
                    a, b, tf32, fast_accum = product._factors
                    return dot(a, b, acc=total, allow_tf32=tf32, fast_accum=fast_accum)
        return apply("add", *promote(self, other))

    def __pow__(self, exponent: ValueLike) -> Value:
        return power(self, exponent)

    def __rpow__(self, base: ValueLike) -> Value:
        return power(base, self)

    def __matmul__(self, other: Value) -> Value:
        return dot(self, other)

    def __neg__(self) -> Value:
        return apply("neg", self)

    def __pos__(self) -> Value:
        return self

    def __abs__(self) -> Value:
        return apply("abs", self)

    def __invert__(self) -> Value:
        return apply("not", self)

    __radd__ = _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div", to_float=True), _operator("div", swapped=True, to_float=True)
    __floordiv__, __rfloordiv__ = _operator("floor_div"), _operator("floor_div", swapped=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", swapped=True)
    __and__, __rand__ = _operator("and"), _operator("and", swapped=True)
    __or__, __ror__ = _operator("or"), _operator("or", swapped=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", swapped=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", swapped=True)
    __rshift__, __rrshift__ = _operator("shr"), _operator("shr", swapped=True)
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]


def power(x: ValueLike, y: ValueLike) -> Value:
    """An integer to an integer's power is an integer, which wraps. A negative constant for `y` gives a float."""
    if not isinstance(y, Value) and isinstance(count := handle(y), int):
        if count < 0:
            return apply("pow", *promote(x, y, to_float=True))
        base = as_value(promote(x, 1)[0])
        return _constant_power(base, count) if count else Value(_native.full(base.dtype._code, dims(base.shape), 1))
    x, y = promote(x, y, 1)[:2]
    return _integer_power(x, y) if isinstance(y, Value) and y.dtype.kind != "f" else apply("pow", x, y)


def _constant_power(x: Value, count: int) -> Value:
    if count == 1:
        return x
    root = _constant_power(x, count // 2)
    return root * root * x if count % 2 else root * root


def _integer_power(x: ValueLike, y: Value) -> Value:
    """Squares once for each bit of y. Where that is negative, the fraction is cut off."""
    square = base = y * 0 + x
    result = base * 0 + 1
    for bit in range(8 * y.dtype.itemsize):
        result, square = apply("select", (y >> bit & 1) == 1, result * square, result), square * square
    return apply("select", (y < 0) & (abs(base) != 1), 0, result) if y.dtype.kind == "i" else result


def dot(
    a: Value,
    b: Value,
    *,
    acc: Value | None = None,
    trans_a: bool = False,
    trans_b: bool = False,
    allow_tf32: bool = False,
    fast_accum: bool = False,
    preferred_element_type: DTypeLike = None,
) -> Value:
    """acc + a @ b: float32 for floats up to that width, float64 for float64, and int32 for 8-bit integers.

    As in NumPy's matmul, leading axes broadcast, and a vector is a row on the left and a column on the right.
    `total + dot(a, b)` is `dot(a, b, acc=total)`, which keeps the sum in the tensor cores. Partial sums of 8-bit
    floats are promoted to float32 every 128 of k, unless `fast_accum` leaves them in the tensor core's 13 bits."""
    a, b = map(as_value, promote(a, b))
    if float64 == preferred_element_type:
        a, b = a.astype(float64), b.astype(float64)
    a, b = a.mT if trans_a else a, b.mT if trans_b else b
    lacking = [axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1]
    rows, columns = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    total = acc.expand_dims(lacking) if isinstance(acc, Value) and acc.ndim else acc
    result = Value(_native.dot(handle(rows), handle(columns), optional_handle(total), allow_tf32, fast_accum))
    result = result.squeeze(lacking) if lacking else result
    if acc is None:
        result._factors = a, b, allow_tf32, fast_accum
    return result if preferred_element_type is None else result.astype(preferred_element_type)


def cdiv(x: Any, y: Any) -> Any:
    """The quotient rounded up, of values or of Python's integers."""
    if isinstance(x, Value) or isinstance(y, Value):
        return apply("cdiv", x, y)
    return -(-operator.index(x) // operator.index(y))
