"""A kernel's sizes, grid and memory, declared one by one as in C. pallas_call is made of these."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from . import _native
from ._dtypes import DType, DTypeLike, by_code, code_of, float32, int64
from ._errors import KernelError
from ._refs import Ref
from ._values import NotAValue, Shape, Size, Value, ValueLike, as_value, axis_bits, dims, handle, optional_handle

if TYPE_CHECKING:
    from ._sequence import Replay

WHOLE: Any = Value(_native.WHOLE)
"""As a side of a block: the array's whole extent, which stays a size as long as the ref is sliced along it."""


@dataclass(frozen=True)
class TilingTransform:
    """Stores the last axes in tiles of these sides."""

    tiling: Sequence[int]
    _kind: ClassVar[int] = 1


@dataclass(frozen=True)
class TransposeTransform:
    """Stores the axes in this order."""

    permutation: Sequence[int]
    _kind: ClassVar[int] = 2


@dataclass(frozen=True)
class SwizzleTransform:
    """Spreads rows of 32, 64 or 128 bytes over the memory banks. It comes last."""

    swizzle: int
    _kind: ClassVar[int] = 3


Transform: TypeAlias = TilingTransform | TransposeTransform | SwizzleTransform
Block: TypeAlias = "Sequence[Size | None] | Size"


def _stack(transforms: Sequence[Transform]) -> list[tuple[int, Sequence[int]]]:
    stated = [(transform._kind, *vars(transform).values()) for transform in transforms]
    return [(kind, values if isinstance(values, Sequence) else [values]) for kind, values in stated]


class Operand(NotAValue):
    """An array of the call, as a traced function sees it: a dtype, and a shape of sizes."""

    _advice = "under jit an array is only described, so compute in the kernel of a pallas_call, or load from a window"
    __getitem__ = NotAValue._refuse

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def dtype(self) -> DType:
        return by_code[_native.operand_dtype(self._name)]

    @property
    def ndim(self) -> int:
        return _native.operand_rank(self._name)

    @property
    def shape(self) -> tuple[Value, ...]:
        return tuple(Value(_native.extent(self._name, axis)) for axis in range(self.ndim))

    @property
    def size(self) -> Size:
        return math.prod(self.shape)


class Pending(Operand):
    """A result of a pallas_call under jit."""

    def __init__(self, name: str, like: Any) -> None:
        super().__init__(name)
        self._like = like

    @property
    def dtype(self) -> DType:
        return by_code[code_of(self._like.dtype)]

    @property
    def ndim(self) -> int:
        return len(self._like.shape)

    @property
    def shape(self) -> tuple[Value, ...]:
        return tuple(as_value(side).astype(int64) for side in self._like.shape)


@dataclass
class Trace:
    """What has been declared so far."""

    grid: list[tuple[Value, Size]] = field(default_factory=list)
    inputs: set[str] = field(default_factory=set)
    outputs: list[Ref] = field(default_factory=list)
    is_in_call: bool = False
    results: list[Pending] = field(default_factory=list)  # of the pallas_call, once it is made
    replay: Replay | None = None  # takes the calls of a function that makes several
    mode: str | None = None  # where a pallas_call asks to run


active_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current_trace() -> Trace:
    if trace := active_trace.get():
        return trace
    raise KernelError("this works only inside a kernel, while a call traces it")


def size(name: str) -> Value:
    """An int64 that the call gives by keyword, or that stands alone in the `shape=` of a window."""
    return Value(_native.size(name))


def scalar(name: str, dtype: DTypeLike = float32) -> Value:
    """A number that the call gives by keyword. New values trace and compile nothing."""
    return Value(_native.scalar(name, code_of(dtype)))


def param(name: str, default: int) -> int:
    """A compile-time integer that the call's keyword or the tuner may set."""
    return _native.param(name, default)


def prefer(**options: int) -> None:
    """The kernel's own defaults for the options `warps`, `stages`, `cluster`, `split` and `overlap`."""
    for option, value in options.items():
        _native.prefer(option, value)


def require(condition: ValueLike, text: str) -> None:
    """Refuses a call, before it starts, unless a condition on sizes and scalars holds."""
    _native.require(handle(condition), text)


def _add_axis(kind: int, extent: Size) -> Value:
    index = Value(_native.axis(kind, handle(extent)))
    current_trace().grid.append((index, extent))
    return index


def parallel(extent: Size) -> Value:
    """Adds a grid axis whose points are independent, and gives the index along it."""
    return _add_axis(0, extent)


def sequential(extent: Size) -> Value:
    """Adds a grid axis whose steps run in order. Scratch lives through them."""
    return _add_axis(1, extent)


def reduction(extent: Size) -> Value:
    """Adds the only sequential axis, which may be cut into parts that run at once; scratch states `combine`."""
    return _add_axis(2, extent)


def grid_axis(extent: Size) -> Value:
    """Adds an unmarked grid axis: sequential, or parallel where that provably gives the same results."""
    return _add_axis(3, extent)


def _declared_axis(axis: int) -> tuple[Value, Size]:
    grid = current_trace().grid
    if not -len(grid) <= axis < len(grid):
        raise KernelError(f"there is no axis {axis} in a grid of rank {len(grid)}")
    return grid[axis]


def program_id(axis: int) -> Value:
    return _declared_axis(axis)[0]


def num_programs(axis: int) -> Any:
    return _declared_axis(axis)[1]


def _declare(
    role: str,
    name: str,
    dtype: DTypeLike,
    block: Block | None,
    placement: Sequence[Shape | None],
    fill: float | None,
    transforms: Sequence[Transform],
    move_inside: Sequence[int] = (),
    *,
    alias: str | None = None,
    partial: bool = False,
    combine: str | None = None,
) -> Ref:
    """`placement` is the shape, the index, the offset and the two halos."""
    if block is not None and not isinstance(block, Sequence):
        block = [block]
    sides = None if block is None else [_native.SQUEEZED if side is None else handle(side) for side in block]
    lists = (sides, *(None if given is None else dims(given) for given in placement))
    rest = optional_handle(fill), _stack(transforms), axis_bits(move_inside), alias, partial, combine
    return Ref(_native.declare(role, name, code_of(dtype), lists, *rest))


def _name_of(array: Operand | Ref) -> str:
    if not isinstance(array, Operand):
        raise TypeError(f"an array of the call, as a function under jit gets it, is needed, not {type(array).__name__}")
    return array._name


def window(
    array: Operand | Ref,
    *,
    block: Block | None = None,
    shape: Shape | None = None,
    index: Shape | None = None,
    offset: Shape | None = None,
    halo: Shape | None = None,
    halo_end: Shape | None = None,
    fill: float | None = None,
    transforms: Sequence[Transform] = (),
    move_inside: Sequence[int] = (),
) -> Ref:
    """A window on an input, or another on the result that `output` gave.

    Along each axis it starts at `index * block + offset - halo`.
    The options are those of td_spec. A side of `block` may be WHOLE, or None to squeeze; `move_inside` lists axes."""
    trace = current_trace()
    spec = block, (shape, index, offset, halo, halo_end), fill, transforms, move_inside
    for number, result in enumerate(trace.outputs):
        if result is array:
            return _declare("output", f"out{number or ''}", None, *spec)
    name = _name_of(array)
    trace.inputs.add(name)
    return _declare("input", name, None, *spec)


def ensure_window(array: Operand) -> None:
    """The library knows of an input only by its window."""
    if _name_of(array) not in current_trace().inputs:
        window(array)


def output(
    shape: Shape,
    dtype: DTypeLike,
    *,
    block: Block | None = None,
    index: Shape | None = None,
    offset: Shape | None = None,
    halo: Shape | None = None,
    halo_end: Shape | None = None,
    fill: float | None = None,
    transforms: Sequence[Transform] = (),
    move_inside: Sequence[int] = (),
    alias: Operand | None = None,
    partial: bool = False,
) -> Ref:
    """A window on the call's next result. It takes the options of `window`, and `partial` if it is not all written.

    With `alias`, the result is that input, updated in place."""
    if alias is not None:
        ensure_window(alias)
    outputs, source = current_trace().outputs, None if alias is None else alias._name
    spec = block, (shape, index, offset, halo, halo_end), fill, transforms, move_inside
    outputs.append(_declare("output", f"out{len(outputs) or ''}", dtype, *spec, alias=source, partial=partial))
    return outputs[-1]


def scratch(
    shape: Shape,
    dtype: DTypeLike,
    *,
    name: str = "scratch",
    fill: float | None = None,
    transforms: Sequence[Transform] = (),
    combine: str | None = None,
) -> Ref:
    """Memory of one parallel point, unwritten at first. `combine` is "add", "mul", "min" or "max"."""
    return _declare("scratch", name, dtype, shape, [None] * 5, fill, transforms, combine=combine)
