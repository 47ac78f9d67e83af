"""pallas_call and its block specs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from . import _declare
from ._arrays import ShapeDtypeStruct
from ._declare import Operand, Pending, Transform, active_trace, current_trace
from ._dtypes import DTypeLike
from ._errors import KernelError, SeveralKernels
from ._kernel import Kernel, jit, name_of, usable_names
from ._refs import Ref
from ._source import locate, source_line
from ._values import Shape, Size, Value

_AXES = {
    "parallel": _declare.parallel,
    "sequential": _declare.sequential,
    "arbitrary": _declare.sequential,
    "reduction": _declare.reduction,
}
_MOST_INPUTS = 32


def _check_arity(function: Callable[..., Any], arguments: Sequence[Any], line: tuple[str, int], rule: str) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments)
    except TypeError:
        place, takes = f"{line[0]}:{line[1]}", ", ".join(signature.parameters)
        raise KernelError(f"{place}: {rule}, here {len(arguments)}, but this one takes ({takes})") from None


@dataclass(frozen=True)
class Element:
    """A side along which the index map counts elements, in an array imagined with `padding` at its two ends."""

    block_size: Size
    padding: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class BlockSpec:
    """Which block of an array each grid point sees. With no shape it is the whole array; a side of None is squeezed.

    Loads past the array's edge give `fill`. Along the axes in `move_inside` the last block moves back inside the array.
    An output that the kernel does not write in full is `partial`."""

    block_shape: Sequence[Size | Element | None] | None = None
    index_map: Callable[..., Any] | None = None
    _: KW_ONLY
    transforms: Sequence[Transform] = ()
    fill: float | None = None
    move_inside: Sequence[int] = ()
    partial: bool = False
    memory_space: Any = None  # taken and ignored: the compiler places each block
    _line: tuple[str, int] = field(default_factory=locate, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.block_shape, Sequence | None) or not (
            self.index_map is None or callable(self.index_map)
        ):
            raise TypeError("BlockSpec takes a tuple of sides and then a function, as in BlockSpec((8,), lambda i: i)")

    def _options(self, arguments: Sequence[Any]) -> dict[str, Any]:
        options: dict[str, Any] = {"transforms": self.transforms, "fill": self.fill, "move_inside": self.move_inside}
        options["block"] = self.block_shape
        if self.index_map:
            _check_arity(self.index_map, arguments, self._line, "an index map gets each grid index and prefetched ref")
            index = self.index_map(*arguments)
            options["index"] = index = index if isinstance(index, Sequence) else (index,)
        else:
            index = [0] * len(self.block_shape or ())
        if not any(isinstance(side, Element) for side in self.block_shape or ()):
            return options
        if len(index) != len(self.block_shape or ()):
            raise KernelError(f"the index map gives {len(index)} indices for the block shape {self.block_shape}")
        rows = [
            (side.block_size, 0, at, *side.padding) if isinstance(side, Element) else (side, at, 0, 0, 0)
            for side, at in zip(self.block_shape or (), index, strict=True)
        ]
        return options | dict(
            zip(("block", "index", "offset", "halo", "halo_end"), zip(*rows, strict=True), strict=True)
        )


@dataclass(frozen=True)
class Scratch:
    """For `scratch_shapes` and `run_scoped`, where a ShapeDtypeStruct will do too."""

    shape: Sequence[Size]
    dtype: DTypeLike
    _: KW_ONLY
    transforms: Sequence[Transform] = ()
    combine: str | None = None


def _shape_and_dtype(like: Any, what: str) -> tuple[Any, DTypeLike]:
    if not (hasattr(like, "shape") and hasattr(like, "dtype")):
        raise TypeError(f"{what} needs a shape and a dtype, as ShapeDtypeStruct((8, 128), float32) has; not {like!r}")
    return like.shape, like.dtype


def _scratch(like: Scratch | ShapeDtypeStruct, name: str) -> Ref:
    like = like if isinstance(like, Scratch) else Scratch(*_shape_and_dtype(like, "scratch"))
    return _declare.scratch(like.shape, like.dtype, name=name, transforms=like.transforms, combine=like.combine)


def run_scoped(body: Callable[..., Any], *shapes: Scratch | ShapeDtypeStruct) -> Any:
    """Calls `body` with new scratch of these shapes."""
    return body(*(_scratch(like, "scoped") for like in shapes))


@dataclass(frozen=True, kw_only=True)
class GridSpec:
    """The arguments of pallas_call that describe the grid, as one object."""

    grid: Shape = ()
    in_specs: Sequence[BlockSpec | None] | None = None
    out_specs: BlockSpec | Sequence[BlockSpec | None] | None = None
    scratch_shapes: Sequence[Scratch | ShapeDtypeStruct] = ()
    num_scalar_prefetch: int = 0


@dataclass(frozen=True, kw_only=True)
class CompilerParams:
    dimension_semantics: Sequence[str | None] | None = None


def _one_each(given: Any, count: int, what: str, things: str) -> list[Any]:
    is_many = isinstance(given, Sequence) and not isinstance(given, str)
    items = [None] * count if given is None else list(given) if is_many else [given]
    if len(items) != count:
        raise KernelError(f"pallas_call: {what} has {len(items)} entries for {count} {things}")
    return items


def _ref_names(kernel: Callable[..., object]) -> list[str]:
    """The names of the kernel's refs; none if it takes any number."""
    parameters = inspect.signature(kernel).parameters.values()
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return []
    refs = [each for each in parameters if each.kind < each.VAR_POSITIONAL and each.default is each.empty]
    return usable_names([each.name.removesuffix("_ref") for each in refs])


@dataclass(frozen=True)
class Call:
    kernel: Callable[..., object]
    results: Sequence[Any]
    gives_tuple: bool
    spec: GridSpec
    semantics: Sequence[str | None] | None
    aliases: Mapping[int, int]
    line: tuple[str, int]
    mode: str | None

    def __call__(self, *arrays: Operand) -> Any:
        trace = current_trace()
        if absent := [n for n, array in enumerate(arrays) if array is None]:
            raise TypeError(f"pallas_call: input {absent[0]} is None, or was left out")
        if trace.is_in_call or not all(isinstance(array, Operand) for array in arrays):
            raise KernelError(
                "under jit, a pallas_call takes the function's arrays and earlier results, outside any kernel"
            )
        if trace.replay:
            return trace.replay.pallas_call(self, arrays)
        if trace.results:
            raise SeveralKernels
        trace.is_in_call, trace.mode = True, self.mode
        default = BlockSpec()
        object.__setattr__(default, "_line", self.line)
        count = self.spec.num_scalar_prefetch
        if count not in range(len(arrays) + 1):
            raise KernelError(f"pallas_call: num_scalar_prefetch asks for {count} of {len(arrays)} inputs")
        with source_line(*self.line):
            indices = self._grid()
            tables = [_declare.window(array) for array in arrays[:count]]

        def declare(function: Callable[..., Ref], spec: BlockSpec | None, *args: Any, **more: Any) -> Ref:
            spec = spec or default
            if not isinstance(spec, BlockSpec):
                raise TypeError(f"pallas_call: each of in_specs and out_specs is a BlockSpec or None, not {spec!r}")
            options = spec._options([*indices, *tables])
            if spec.partial and function is _declare.output:
                options["partial"] = True
            with source_line(*spec._line):
                return function(*args, **options, **more)

        in_specs = _one_each(self.spec.in_specs, len(arrays) - count, "in_specs", "inputs")
        inputs = [declare(_declare.window, spec, array) for spec, array in zip(in_specs, arrays[count:], strict=True)]
        out_specs = _one_each(self.spec.out_specs, len(self.results), "out_specs", "outputs")
        aliases = self.aliased_inputs(arrays)
        outputs = [
            declare(_declare.output, spec, result.shape, result.dtype, alias=aliases.get(n))
            for n, (spec, result) in enumerate(zip(out_specs, self.results, strict=True))
        ]
        names = dict(enumerate(_ref_names(self.kernel)[len(arrays) + len(outputs) :]))
        with source_line(*self.line):
            scratch = [_scratch(like, names.get(n, "scratch")) for n, like in enumerate(self.spec.scratch_shapes)]
        refs = [*tables, *inputs, *outputs, *scratch]
        _check_arity(self.kernel, refs, self.line, "a kernel gets a ref for each input, output and scratch")
        if self.kernel(*refs) is not None:
            raise KernelError("a kernel stores its results in its output refs, and returns nothing")
        trace.is_in_call = False
        trace.results = [Pending(f"out{n}", like) for n, like in enumerate(self.results)]
        return tuple(trace.results) if self.gives_tuple else trace.results[0]

    def _grid(self) -> list[Any]:
        extents = self.spec.grid if isinstance(self.spec.grid, Sequence) else [self.spec.grid]
        kinds = _one_each(self.semantics, len(extents), "dimension_semantics", "grid axes")
        if unknown := [kind for kind in kinds if kind is not None and kind not in _AXES]:
            raise KernelError(f"pallas_call: {unknown[0]!r} is no kind of axis; use {', '.join(_AXES)}")
        return [_AXES.get(kind, _declare.grid_axis)(extent) for kind, extent in zip(kinds, extents, strict=True)]

    def aliased_inputs(self, arrays: Sequence[Operand]) -> dict[int, Operand]:
        for source, result in self.aliases.items():
            if source not in range(len(arrays)) or result not in range(len(self.results)):
                raise KernelError(f"pallas_call: there is no input {source} and output {result} to alias")
            if list(self.aliases.values()).count(result) > 1:
                raise KernelError(f"pallas_call: output {result} is the alias of two inputs")
        return {result: arrays[source] for source, result in self.aliases.items()}


def pallas_call(
    kernel: Callable[..., None],
    out_shape: Any,
    *,
    grid: Shape = (),
    in_specs: Sequence[BlockSpec | None] | None = None,
    out_specs: BlockSpec | Sequence[BlockSpec | None] | None = None,
    scratch_shapes: Sequence[Scratch | ShapeDtypeStruct] = (),
    num_scalar_prefetch: int = 0,
    grid_spec: GridSpec | None = None,
    dimension_semantics: Sequence[str | None] | None = None,
    compiler_params: CompilerParams | None = None,
    input_output_aliases: Mapping[int, int] | None = None,
    interpret: bool | str = False,
    name: str | None = None,
) -> Kernel:
    """Makes a function of arrays from a kernel, which takes a ref for each input, output and scratch.

    `out_shape` is anything with a shape and a dtype, or a sequence of such. The grid runs as if in row-major
    order: an axis that `dimension_semantics` does not mark is parallel only where no point uses what another left.
    `interpret` is True for the interpreter, or "checked".

    Keep the result and call it again, or put the function that makes it under `jit`: each new one is traced anew."""
    spec = GridSpec(
        grid=grid,
        in_specs=in_specs,
        out_specs=out_specs,
        scratch_shapes=scratch_shapes,
        num_scalar_prefetch=num_scalar_prefetch,
    )
    if grid_spec:
        if beside := [key for key, x in vars(spec).items() if isinstance(x, Value) or x]:
            raise TypeError(f"pallas_call: beside grid_spec=, {beside[0]}= would be ignored")
        spec = grid_spec
    gives_tuple = isinstance(out_shape, Sequence)
    likes = out_shape if gives_tuple else [out_shape]
    results = [ShapeDtypeStruct(*_shape_and_dtype(like, "each out_shape")) for like in likes]
    semantics = compiler_params.dimension_semantics if compiler_params else None
    if dimension_semantics and semantics and list(dimension_semantics) != list(semantics):
        raise TypeError("pallas_call: dimension_semantics differs from that in compiler_params; give only one")
    semantics = dimension_semantics or semantics
    mode = interpret if isinstance(interpret, str) else "interp" if interpret else None
    call = Call(kernel, results, gives_tuple, spec, semantics, input_output_aliases or {}, locate(), mode)
    if active_trace.get():
        return call  # type: ignore[return-value]
    names = _ref_names(kernel)
    inputs = names[: len(names) - len(results) - len(spec.scratch_shapes)]
    inputs += [f"in{n}" for n in range(len(inputs), _MOST_INPUTS)]
    return jit(call, name=name or name_of(kernel), inputs=inputs, on=mode)
