"""A pallas_call's grid, block specs and aliases as those of a tandem kernel."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jax._src.pallas import core as pallas_core
from jax._src.state import types

import tandem as td
from tandem._kernel import usable_names

from ._dtypes import held_as
from ._errors import unsupported
from ._jaxpr import Translation, opened
from ._memory import Memory, new_scratch

_LARGEST_BLOCK = 2**26  # elements; sides that are td.WHOLE do not count


def _line_of(jaxpr: Any) -> tuple[str, int] | None:
    info = opened(jaxpr)[0].debug_info
    is_the_users = info.func_filename and "jax/_src/" not in info.func_filename
    return (info.func_filename, info.func_lineno or 0) if is_the_users else None


def _accessed(jaxpr: Any, kinds: Any) -> set[int]:
    """Which of a kernel's refs have effects of these kinds."""
    refs = (getattr(x, "input", getattr(x, "input_index", None)) for x in jaxpr.effects if isinstance(x, kinds))
    return {ref if isinstance(ref, int) else jaxpr.invars.index(ref) for ref in refs}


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


@dataclass
class Call:
    """The operands of a pallas_call are the grid's computed extents, the prefetched scalars, and the inputs. The
    kernel's refs are those scalars, the inputs, the outputs and the scratch.

    An aliased input and its output are two refs, and the first never shows what is stored to the second. So an output
    aliases an operand of its own, which XLA's one buffer serves too: the library copies that only if a load could tell.
    An input that the kernel stores to is one more output, for which XLA makes a copy if the array lives on."""

    jaxpr: Any
    grid: Any
    aliases: dict[int, int]  # from an output to a ref
    parallel: Sequence[bool]
    is_on_gpu: bool
    products: Sequence[tuple[int, int]] = ()  # once it has been traced

    def __post_init__(self) -> None:
        self.line = _line_of(self.jaxpr) or (self.jaxpr.debug_info.func_name, 0)
        self.input_count = self.grid.num_index_operands + self.grid.num_inputs
        self.stored = {n for n in _accessed(self.jaxpr, types.WriteEffect | types.AccumEffect) if n < self.input_count}
        used = _accessed(self.jaxpr, types.RefEffect) | set(range(self.grid.num_index_operands))
        self.unused = set(self.aliases.values()) - used
        given = self.jaxpr.debug_info.safe_arg_names(len(self.jaxpr.invars))
        self.names = usable_names([re.sub(r"\W+", "_", x).strip("_").removesuffix("_ref")[:40] for x in given])

    def operands(self, arrays: Sequence[Any], is_checked: bool) -> tuple[list[Any], dict[str, int]]:
        """XLA's operands, and which of them each input of the kernel is."""
        first, arrays = self.grid.num_dynamic_grid_bounds, list(arrays)
        operands = {f"grid.{n}": n for n in range(first)}
        operands |= {name: first + n for n, name in enumerate(self.names[: self.input_count]) if n not in self.unused}
        for output, n in self.aliases.items():
            # The checked mode takes the shared buffer for a mistake.
            needs_own = n in self.stored or (is_checked and n not in self.unused)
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

        def block(mapping: Any, source: str | None, *, is_output: bool) -> Memory:
            array = mapping.array_aval
            with td.source_line(*_line_of(mapping.index_map_jaxpr) or self.line):
                is_empty = _block_size(mapping) == 0
                options = {} if is_empty else _window(t, mapping, [*arguments, *tables])
                if is_output:
                    alias = arrays[source] if source else None
                    ref = td.output(array.shape, held_as(array.dtype), alias=alias, partial=bool(source), **options)
                else:
                    ref = td.window(arrays[str(source)], shape=array.shape, **options)
            return Memory(None if is_empty else ref, len(_transforms(mapping)))

        outputs = [
            block(mapping, f"initial.{n}" if n in self.aliases else None, is_output=True)
            for n, mapping in enumerate(grid.block_mappings[grid.num_inputs :])
        ]
        inputs = [
            Memory(None) if n in self.unused else block(mapping, self.names[n], is_output=n in self.stored)
            for n, mapping in enumerate(grid.block_mappings[: grid.num_inputs], count)
        ]
        # A store to a prefetched scalar lasts for one step.
        prefetched = [Memory(td.variable(x.ref[...])) if n in self.stored else x for n, x in enumerate(tables)]
        scratch = [new_scratch(var.aval, name) for name, var in self._refs(self.input_count + len(outputs), None)]
        t.evaluate(self.jaxpr, *prefetched, *inputs, *outputs, *scratch)
        self.products = t.products

    def _refs(self, start: int, stop: int | None) -> list[tuple[str, Any]]:
        return list(zip(self.names, self.jaxpr.invars, strict=True))[start:stop]
