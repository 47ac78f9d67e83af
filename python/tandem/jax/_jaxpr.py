"""Evaluates a jaxpr on tandem's values and refs, which records it in the kernel that is being traced."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src import core, source_info_util
from jax._src.state import types

import tandem as td

from ._dtypes import held_as, is_emulated, narrowed
from ._errors import unsupported
from ._ranges import Ranges
from ._unchanged import Unchanged

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}

WRITES = types.WriteEffect | types.AccumEffect
_HARDWARE = ("dma", "semaphore", "barrier", "copy_", "async", "wait", "tcgen05", "mpmd", "core_map", "get_global")


def rule(*primitives: str) -> Callable[[_Rule], _Rule]:
    """Registers `function(equation, *operands, **params)`. It gets those params that it names."""

    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


@dataclass(frozen=True)
class Empty:
    """An array with no elements, which a tile cannot be."""

    shape: tuple[int, ...]


@dataclass
class Translation:
    """What the rules share while one kernel is traced. Values cannot be hashed, so they are filed by their ids."""

    is_on_gpu: bool
    unchanged: Unchanged | None = None  # in the checked mode
    products: list[tuple[int, int]] = field(default_factory=list)  # the rows and columns of each dot
    axes: list[tuple[td.Value, Any]] = field(default_factory=list)  # index and extent of those that the user stated
    named_axes: dict[Hashable, tuple[td.Value, Any]] = field(default_factory=dict)
    predicates: dict[int, tuple[td.Value, td.Value]] = field(default_factory=dict)  # integers, and the bools they were
    ranges: Ranges = field(default_factory=Ranges)

    def constant(self, x: Any, aval: Any) -> Any:
        dtype = held_as(aval.dtype)
        if 0 in aval.shape:
            return Empty(aval.shape)
        flat = np.asarray(x).astype(aval.dtype).astype(dtype).reshape(-1)
        numbers = flat.astype(float).tolist() if dtype.kind == "f" else flat.tolist()
        value = td.full(aval.shape, numbers[0], dtype)
        bits = flat.view(f"u{dtype.itemsize}")
        for n in np.flatnonzero(bits[1:] != bits[:-1]).tolist():
            is_later = td.iota(flat.size, 0).reshape(aval.shape) > n
            value = td.apply("select", is_later, td.full((), numbers[n + 1], dtype), value)
        return self.ranges.note(value, max(numbers), min(numbers)) if dtype.kind in "iu" else value

    def evaluate(self, jaxpr: Any, *args: Any, has_own_lines: bool = True) -> list[Any]:
        """`args` may start with a value for each constvar, in place of the jaxpr's own constants."""
        jaxpr, consts = opened(jaxpr)
        consts = consts if len(args) == len(jaxpr.invars) else ()
        known = [self.constant(x, var.aval) for x, var in zip(consts, jaxpr.constvars, strict=False)]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*known, *args], strict=True))
        used = {id(atom) for atoms in (jaxpr.outvars, *(eqn.invars for eqn in jaxpr.eqns)) for atom in atoms}

        def read(atom: Any) -> Any:
            return self.constant(atom.val, atom.aval) if isinstance(atom, core.Literal) else values[atom]

        for eqn in jaxpr.eqns:
            is_used = any(id(var) in used for var in eqn.outvars)
            frame = has_own_lines and source_info_util.user_frame(eqn.source_info.traceback)
            with td.source_line(frame.file_name, frame.start_line) if frame else contextlib.nullcontext():
                results = self._apply(Equation(self, eqn, is_used), list(map(read, eqn.invars)))
            values.update(zip(eqn.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def _apply(self, e: Equation, operands: list[Any]) -> Sequence[Any]:
        eqn = e.eqn
        if eqn.outvars and not eqn.effects and all(0 in getattr(aval, "shape", ()) for aval in e.results):
            return [Empty(aval.shape) for aval in e.results]
        if e.name not in RULES:
            is_hardware = any(word in e.name for word in _HARDWARE)
            unsupported(e.name, "; it runs blocks, scratch and prefetch, and moves the data itself" * is_hardware)
        # Ahead of the op, which may be a loop. A store sees to this itself.
        if self.unchanged and e.name != "swap" and any(isinstance(effect, WRITES) for effect in eqn.effects):
            self.unchanged.forget()
        function = RULES[e.name]
        wanted = function.__code__.co_varnames[function.__code__.co_argcount :][: function.__code__.co_kwonlyargcount]
        result = function(e, *operands, **{name: eqn.params[name] for name in wanted if name in eqn.params})
        if eqn.primitive.multiple_results:
            return result or []
        if isinstance(result, td.Value):
            self.ranges.note_result(e.name, result, operands)
            if self.unchanged and not is_emulated(e.result.dtype):
                self.unchanged.note_result(e.name, result, operands)
        needs_rounding = isinstance(result, td.Value) and not eqn.effects and is_emulated(e.result.dtype)
        return [narrowed(result, e.result.dtype) if needs_rounding else result]


@dataclass(frozen=True)
class Equation:
    """What a rule gets beside its operands."""

    translation: Translation
    eqn: Any
    is_used: bool

    @property
    def name(self) -> str:
        return str(self.eqn.primitive.name)

    @property
    def results(self) -> list[Any]:
        return [var.aval for var in self.eqn.outvars]

    @property
    def result(self) -> Any:
        return self.eqn.outvars[0].aval

    @property
    def dtype(self) -> td.DType:
        return held_as(self.result.dtype)

    def expand(self, function: Callable[..., Any], *operands: td.Value, mapped_axes: int = 0) -> Any:
        """Translates a function of JAX's in place of the primitive, mapped over so many first axes of the operands."""
        for _ in range(mapped_axes):
            function = jax.vmap(function)
        jaxpr = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype.dtype) for x in operands))
        results = self.translation.evaluate(jaxpr, *operands, has_own_lines=False)
        return results if self.eqn.primitive.multiple_results else results[0]


def opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """A jaxpr and its constants. JAX 0.10 has a class for the pair."""
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())
