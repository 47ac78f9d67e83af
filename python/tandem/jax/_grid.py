"""A pallas_call's grid, block specs and aliases as those of a tandem kernel."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax._src.pallas import core as pallas_core
from jax._src.state import types

import tandem as td
from tandem import _declare, _native
from tandem._kernel import usable_names

from ._dtypes import held_as
from ._errors import unsupported
from ._jaxpr import WRITES, Translation, opened
from ._memory import Memory, new_scratch
from ._unchanged import Unchanged

_LARGEST_BLOCK = 2**26  # elements; sides that are td.WHOLE do not count
# Before this version interpret=True keeps an aliased input apart from its output in all steps, not just in one.
_ALIASES_MEET = jax.__version_info__ >= (0, 11, 2)


def _line_of(jaxpr: Any) -> tuple[str, int] | None:
    info = opened(jaxpr)[0].debug_info
    is_the_users = info.func_filename and "jax/_src/" not in info.func_filename
    return (info.func_filename, info.func_lineno or 0) if is_the_users else None


def _accessed(jaxpr: Any, kinds: Any) -> set[int]:
    """Which of a kernel's refs have effects of these kinds."""
    refs = (getattr(x, "input", getattr(x, "input_index", None)) for x in jaxpr.effects if isinstance(x, kinds))
    return {ref if isinstance(ref, int) else jaxpr.invars.index(ref) for ref in refs}


def _is_used_after(jaxpr: Any, n: int, other: int) -> bool:
    """Whether one of a kernel's refs may be accessed after a store to another."""

    def has(eqn: Any, kinds: Any, ref: int) -> bool:
        return any(x is jaxpr.invars[ref] for x in eqn.invars) and any(isinstance(x, kinds) for x in eqn.effects)

    first = next((at for at, eqn in enumerate(jaxpr.eqns) if has(eqn, WRITES, other)), len(jaxpr.eqns))
    return any(has(eqn, types.RefEffect, n) for eqn in jaxpr.eqns[first:])


def _moves_along(mapping: Any, axis: int) -> bool:
    """Whether a spec provably gives each index of a grid axis a block of its own."""
    index_map = opened(mapping.index_map_jaxpr)[0]
    sides = zip(mapping.block_shape, index_map.outvars, strict=True)
    return any(x is index_map.invars[axis] and not isinstance(side, pallas_core.Element) for side, x in sides)


def _transform(transform: Any) -> Any:
    if not hasattr(td, name := type(transform).__name__.removeprefix("Gpu")):
        unsupported(f"a block spec's {name}")
    return getattr(td, name)(*vars(transform).values())


def _transforms(mapping: Any) -> Sequence[Any]:
    """From JAX 0.12 on, the specs of a pallas_call have none."""
    return getattr(mapping, "transforms", ())


def _block_size(mapping: Any) -> int:
    return math.prod(getattr(side, "block_size", 1) for side in mapping.block_shape)


def _window(t: Translation, mapping: Any, arguments: Sequence[Any]) -> dict[str, Any]:
    """The options of td.window for a block spec."""
    is_huge = _block_size(mapping) > _LARGEST_BLOCK

    def axis(side: Any, index: td.Value, extent: int) -> tuple[Any, ...]:
        if isinstance(side, pallas_core.Element):
            whole_blocks = td.cdiv(extent + sum(side.padding), side.block_size) * side.block_size
            return side.block_size, 0, t.ranges.wrapped(index, whole_blocks), *side.padding
        size = None if isinstance(side, pallas_core.Squeezed) else side.block_size
        if size == extent and is_huge:
            return td.WHOLE, 0, 0, 0, 0
        return size, t.ranges.wrapped(index, td.cdiv(extent, size or 1)), 0, 0, 0

    for side in mapping.block_shape:
        if not isinstance(side, pallas_core.Blocked | pallas_core.Squeezed | pallas_core.Element):
            unsupported(f"{type(side).__name__} in a block spec")
    rows = map(axis, mapping.block_shape, t.evaluate(mapping.index_map_jaxpr, *arguments), mapping.array_aval.shape)
    options = dict(zip(("block", "index", "offset", "halo", "halo_end"), zip(*rows, strict=True), strict=False))
    return options | {"transforms": list(map(_transform, _transforms(mapping)))}


def _undefined(mapping: Any) -> Any:
    """The fill of a block of floats that may hang over its array's edge, where a TPU has anything and not zeros."""
    dtype, sides = held_as(mapping.array_aval.dtype), zip(mapping.block_shape, mapping.array_aval.shape, strict=True)
    may_hang_over = _block_size(mapping) and any(
        isinstance(side, pallas_core.Element) or extent % getattr(side, "block_size", 1) for side, extent in sides
    )
    if not may_hang_over or dtype.kind != "f" or dtype.itemsize < 2:
        return None
    bits = 8 * dtype.itemsize
    return td.full((), _native.POISON % 2**bits, f"uint{bits}").view(dtype)


def _output(name: str, array: Any, alias: str | None = None, *, transforms: Any = (), **options: Any) -> td.Ref:
    """A window on an output that has its ref's name. `td.output` would number it, and gives it one window."""
    placement = [array.shape, *map(options.get, ("index", "offset", "halo", "halo_end"))]
    spec = options.get("block"), placement, None, transforms
    return _declare._declare("output", name, held_as(array.dtype), *spec, alias=alias, partial=bool(alias))


def _new_output(name: str, alias: td.Operand | None, array: Any, **options: Any) -> td.Ref:
    if alias is not None:
        _declare.ensure_window(alias)
    ref = _output(name, array, None if alias is None else alias._name, **options)
    _declare.current_trace().outputs.append(ref)
    return ref


@dataclass
class Call:
    """The operands of a pallas_call are the grid's computed extents, the prefetched scalars, and the inputs. The
    kernel's refs are those scalars, the inputs, the outputs and the scratch.

    An output aliases an operand of its own. The aliased input is a second window on that output if it must be: if the
    kernel stores to it, or a step may load what an earlier one has stored. Else it stays an input, which XLA's one
    buffer serves too: the library copies that only if a load could tell. Any other input that the kernel stores to is
    one more output, for which XLA makes a copy if the array lives on."""

    jaxpr: Any
    grid: Any
    aliases: dict[int, int]  # from an output to a ref
    parallel: Sequence[bool]
    is_on_gpu: bool
    is_checked: bool
    products: Sequence[tuple[int, int]] = ()  # once it has been traced

    def __post_init__(self) -> None:
        self.line = _line_of(self.jaxpr) or (self.jaxpr.debug_info.func_name, 0)
        self.input_count = self.grid.num_index_operands + self.grid.num_inputs
        self.stored = _accessed(self.jaxpr, WRITES)
        used = _accessed(self.jaxpr, types.RefEffect) | set(range(self.grid.num_index_operands))
        self.unused = set(self.aliases.values()) - used
        self.shared = {n: output for output, n in self.aliases.items() if n in used and self._must_share(n, output)}
        given = self.jaxpr.debug_info.safe_arg_names(len(self.jaxpr.invars))
        self.names = usable_names([re.sub(r"\W+", "_", x).strip("_").removesuffix("_ref")[:40] for x in given])

    def _must_share(self, n: int, output: int) -> bool:
        count: int = self.grid.num_index_operands
        if n < count or n in self.stored:
            return n >= count
        own, other = self.grid.block_mappings[n - count], self.grid.block_mappings[self.grid.num_inputs + output]
        is_alike = (own.block_shape, str(own.index_map_jaxpr)) == (other.block_shape, str(other.index_map_jaxpr))
        in_order = (axis for axis, extent in enumerate(self.grid.grid) if extent != 1 and not self.parallel[axis])
        may_meet = not all(is_alike and _moves_along(own, axis) for axis in in_order)
        return _ALIASES_MEET and may_meet and self.input_count + output in self.stored

    def operands(self, arrays: Sequence[Any]) -> tuple[list[Any], dict[str, int]]:
        """XLA's operands, and which of them each input of the kernel is."""
        first, arrays = self.grid.num_dynamic_grid_bounds, list(arrays)
        operands = {f"grid.{n}": n for n in range(first)}
        own = [n for n in range(self.input_count) if n not in self.unused and n not in self.shared]
        operands |= {self.names[n]: first + n for n in own}
        for output, n in self.aliases.items():
            # The checked mode takes the shared buffer for a mistake.
            needs_own = n in own and (n in self.stored or self.is_checked)
            operands[f"initial.{output}"] = len(arrays) if needs_own else first + n
            arrays += [arrays[first + n]] * needs_own
        return arrays, operands

    def _axes(self, t: Translation, arrays: dict[str, td.Operand]) -> list[td.Value]:
        computed = (td.window(arrays[f"grid.{n}"])[...] for n in range(self.grid.num_dynamic_grid_bounds))
        axes = []
        for extent, is_parallel in zip(self.grid.grid, self.parallel, strict=True):
            is_constant = isinstance(extent, int)
            extent = extent if is_constant else next(computed)
            declare = td.sequential if not is_constant else td.parallel if is_parallel else td.grid_axis
            axes.append((declare(extent), extent))
        t.axes = [axis for n, axis in enumerate(axes) if n not in self.grid.vmapped_dims]
        t.named_axes = dict(zip(reversed(self.grid.grid_names or ()), reversed(axes), strict=False))
        return [index for index, _ in axes]

    def trace(self, arrays: dict[str, td.Operand]) -> None:
        t, grid, count = Translation(self.is_on_gpu), self.grid, self.grid.num_index_operands
        indices = self._axes(t, arrays)
        tables = [Memory(td.window(arrays[name], shape=var.aval.shape)) for name, var in self._refs(0, count)]
        arguments = [
            t.ranges.note_index(x.astype(held_as(aval.dtype)), extent)
            for x, extent, aval in zip(indices, grid.grid, grid.index_map_avals, strict=False)
        ]

        def block(n: int, declare: Callable[..., td.Ref]) -> Memory:
            mapping = grid.block_mappings[n - count]
            with td.source_line(*_line_of(mapping.index_map_jaxpr) or self.line):
                is_empty = _block_size(mapping) == 0
                ref = declare(mapping.array_aval, **{} if is_empty else _window(t, mapping, [*arguments, *tables]))
            return Memory(None if is_empty else ref, len(_transforms(mapping)))

        def input_block(n: int) -> Memory:
            if n in self.unused:
                return Memory(None)
            if n in self.shared:
                return self._apart(n, block(n, functools.partial(_output, self._output_name(self.shared[n]))))
            source = arrays[self.names[n]]
            if n in self.stored:
                return block(n, functools.partial(_new_output, f"{self.names[n]}.copy", source))
            fill = _undefined(grid.block_mappings[n - count]) if self.is_checked else None
            return block(n, lambda array, **options: td.window(source, shape=array.shape, fill=fill, **options))

        def output_block(n: int) -> Memory:
            initial = arrays.get(f"initial.{n}")
            return block(self.input_count + n, functools.partial(_new_output, self._output_name(n), initial))

        outputs = list(map(output_block, range(grid.num_outputs)))
        inputs = list(map(input_block, range(count, self.input_count)))
        # A store to a prefetched scalar lasts for one step.
        prefetched = [Memory(td.variable(x.ref[...])) if n in self.stored else x for n, x in enumerate(tables)]
        scratch = [new_scratch(var.aval, name) for name, var in self._refs(self.input_count + len(outputs), None)]
        t.unchanged = Unchanged([x.ref for x in outputs]) if self.is_checked else None
        t.evaluate(self.jaxpr, *prefetched, *inputs, *outputs, *scratch)
        self.products = t.products

    def _output_name(self, output: int) -> str:
        name = self.names[self.input_count + output]
        return f"out{output or ''}" if name == f"in{self.input_count + output}" else name

    def _apart(self, n: int, shared: Memory) -> Memory:
        """Within one step, an input that is only read does not show what is stored to its output."""
        is_copied = n not in self.stored and _is_used_after(self.jaxpr, n, self.input_count + self.shared[n])
        if not is_copied or shared.ref is None or math.prod(self.jaxpr.invars[n].aval.shape) > _LARGEST_BLOCK:
            return shared
        return Memory(td.variable(shared.ref[...], self.names[n]), shared.undone)

    def _refs(self, start: int, stop: int | None) -> list[tuple[str, Any]]:
        return list(zip(self.names, self.jaxpr.invars, strict=True))[start:stop]
