"""Calls, branches and loops, the grid's indices, and printing."""

from __future__ import annotations

import contextlib
import math
import string
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import core
from jax._src.pallas import core as pallas_core

import tandem as td
from tandem import _native
from tandem._values import handle

from ._dtypes import held_as
from ._errors import unsupported
from ._jaxpr import Equation, opened, rule
from ._memory import Memory, new_scratch

_DIVISIONS = {"floor_divide": "trunc_div", "remainder": "rem"}


@contextlib.contextmanager
def region(opening: Any) -> Iterator[td.Value]:
    """The body of a branch or of a loop. The language's own `when` and `loop` also examine the Python around them."""
    yield td.Value(opening)
    _native.end(opening)


def counted(start: Any, stop: Any) -> contextlib.AbstractContextManager[td.Value]:
    return region(_native.loop(handle(start), handle(stop), 1))


def _write(refs: Sequence[td.Ref], values: Sequence[td.Value]) -> None:
    for ref, value in zip(refs, values, strict=True):
        ref[...] = value


def _read(refs: Sequence[td.Ref]) -> list[td.Value]:
    return [ref[...] for ref in refs]


@rule("jit", "closed_call", "core_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint")
@rule("custom_vmap_call", "xla_metadata_call", "composite")
def _call(e: Equation, *args: Any, jaxpr: Any = None, call_jaxpr: Any = None, call: Any = None, name: str = "") -> Any:
    t, callee = e.translation, jaxpr or call_jaxpr or call
    is_of_jax = "jax/_src/" in (opened(callee)[0].debug_info.func_filename or "")
    # jnp's // and % correct for signs, which hides from the compiler that an index is a quotient.
    if is_of_jax and name in _DIVISIONS and all(map(t.ranges.is_bounded, args)) and t.ranges.least(args[1]) > 0:
        most = t.ranges.most(args[name == "remainder"])
        return [t.ranges.note(td.apply(_DIVISIONS[name], *(x.astype(e.dtype) for x in args)), most)]
    return t.evaluate(callee, *args, has_own_lines=not is_of_jax or "/pallas/" in callee.debug_info.func_filename)


@rule("run_scoped")
def _run_scoped(e: Equation, *consts: Any, jaxpr: Any) -> list[Any]:
    return e.translation.evaluate(jaxpr, *consts, *(new_scratch(var.aval, "scoped") for var in jaxpr.invars))


@rule("run_state")
def _run_state(e: Equation, *args: Any, jaxpr: Any, is_initialized: Sequence[bool]) -> list[td.Value]:
    given = iter(args)
    memories = [
        Memory(td.variable(next(given))) if has_value else new_scratch(var.aval, "state")
        for var, has_value in zip(jaxpr.invars, is_initialized, strict=True)
    ]
    e.translation.evaluate(jaxpr, *memories)
    return _read([memory.ref for memory in memories])


@rule("platform_index")
def _platform_index(e: Equation, *, platforms: Sequence[Sequence[str] | None]) -> td.Value:
    return td.full((), _branch_for(e, platforms), e.dtype)


def _branch_for(e: Equation, platforms: Sequence[Sequence[str] | None]) -> int:
    here = "cuda" if e.translation.is_on_gpu else "cpu"
    for n, names in enumerate(platforms):
        if names is None or here in names:
            return n
    unsupported(f"platform_dependent with no branch for {here}")


@rule("cond")
def _cond(e: Equation, index: td.Value, *args: Any, branches: Sequence[Any], branches_platforms: Any = None) -> Any:
    t = e.translation
    if branches_platforms:
        return t.evaluate(branches[_branch_for(e, branches_platforms)], *args)
    results = [td.variable(td.zeros(aval.shape, held_as(aval.dtype))) for aval in e.results]
    last, predicate = len(branches) - 1, t.predicates.get(id(index)) if len(branches) == 2 else None
    with contextlib.ExitStack() as regions:
        for n in range(last, 0, -1):
            opening = _native.when(handle(predicate[1] if predicate else index == n))
            regions.enter_context(region(opening))
            _write(results, t.evaluate(branches[n], *args))
            if n > 1 or results or opened(branches[0])[0].eqns:
                _native.otherwise(opening)
        _write(results, t.evaluate(branches[0], *args))
    return _read(results)


def _steps(body: Any, first: int, count: int) -> list[int | None]:
    """For each carry, the constant that every step adds to it, if that is all that happens to it."""
    body = opened(body)[0]
    sums = {id(eqn.outvars[0]): eqn.invars for eqn in body.eqns if eqn.primitive.name == "add"}

    def step(before: Any, after: Any) -> int | None:
        if after is before:
            return 0
        if id(after) not in sums:
            return None
        x, y = sums[id(after)]
        is_counter = x is before and isinstance(y, core.Literal) and before.aval.dtype.name in ("int32", "int64")
        return int(y.val) if is_counter and not y.aval.shape else None

    return list(map(step, body.invars[first : first + count], body.outvars))


class _Carries:
    """The state of a loop. A counter is computed from the loop's index, so that the compiler knows it for one."""

    def __init__(self, e: Equation, initial: Sequence[td.Value], steps: Sequence[int | None], most: float) -> None:
        """The loop takes at `most` so many steps."""
        self._ranges, self._initial, self._steps, self._most = e.translation.ranges, initial, steps, most
        self._refs = {n: td.variable(x) for n, x in enumerate(initial) if steps[n] is None}

    def _after(self, n: int, count: td.Value) -> td.Value:
        start, step = self._initial[n], self._steps[n]
        if not step:
            return start if step == 0 else self._refs[n][...]
        value = start + count.astype(start.dtype) * step
        rises = step > 0 and self._ranges.least(start) >= 0
        return self._ranges.note(value, self._ranges.most(start) + self._most * step) if rises else value

    def after(self, count: td.Value) -> list[td.Value]:
        return [self._after(n, count) for n in range(len(self._initial))]

    def update(self, results: Sequence[td.Value]) -> None:
        _write(list(self._refs.values()), [results[n] for n in self._refs])


@rule("scan")
def _scan(e: Equation, *args: Any, jaxpr: Any, length: int, reverse: bool, ft_in: Any = None) -> list[Any]:
    params = e.eqn.params
    first, count = (params["num_consts"], params["num_carry"]) if ft_in is None else map(len, ft_in.unpack()[:2])
    if not length:
        return [*args[first : first + count], *(e.translation.constant(0, aval) for aval in e.results[count:])]
    carries = _Carries(e, args[first : first + count], _steps(jaxpr, first, count), length)
    xs = [x if isinstance(x, Memory) else td.variable(x) for x in args[first + count :]]
    ys = [new_scratch(aval, "stacked").ref for aval in e.results[count:]]
    with counted(0, length) as done:
        at = length - 1 - done if reverse else done
        slices = [Memory(x.ref.at[at]) if isinstance(x, Memory) else x[at] for x in xs]
        results = e.translation.evaluate(jaxpr, *args[:first], *carries.after(done), *slices)
        carries.update(results)
        _write([y.at[at] for y in ys], results[count:])
    return carries.after(td.full((), length, td.int64)) + _read(ys)


def _bounds(e: Equation, condition: Any, args: Sequence[Any], steps: Sequence[int | None]) -> tuple[Any, Any] | None:
    """Of a loop that runs while a counter is below a fixed bound, as fori_loop makes. `args` are the condition's."""
    jaxpr = opened(condition)[0]
    if [eqn.primitive.name for eqn in jaxpr.eqns] != ["lt"] or jaxpr.outvars[0] is not jaxpr.eqns[0].outvars[0]:
        return None
    given = dict(
        zip(map(id, jaxpr.invars), zip(args, [0] * (len(args) - len(steps)) + [*steps], strict=True), strict=True)
    )
    (start, step), (stop, stop_step) = (
        (e.translation.constant(x.val, x.aval), 0) if isinstance(x, core.Literal) else given.get(id(x), (None, None))
        for x in jaxpr.eqns[0].invars
    )
    return (start, stop) if (step, stop_step) == (1, 0) and not jaxpr.outvars[0].aval.shape else None


@rule("while")
def _while(e: Equation, *args: Any, cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int, body_nconsts: int) -> Any:
    t, first = e.translation, cond_nconsts + body_nconsts
    cond_consts, body_consts, initial = args[:cond_nconsts], args[cond_nconsts:first], args[first:]
    steps = _steps(body_jaxpr, body_nconsts, len(initial))
    if bounds := _bounds(e, cond_jaxpr, [*cond_consts, *initial], steps):
        start, stop = bounds
        trips, least = stop.astype(td.int64) - start.astype(td.int64), t.ranges.least(start)
        most = max(min(t.ranges.most(stop), np.iinfo(stop.dtype).max) - least, 0) if least >= 0 else math.inf
        carries = _Carries(e, initial, steps, most)
        with counted(0, trips) as done:
            carries.update(t.evaluate(body_jaxpr, *body_consts, *carries.after(done)))
        return carries.after(td.maximum(trips, 0))
    state = [td.variable(x) for x in initial]
    batch = opened(cond_jaxpr)[0].outvars[0].aval.shape  # under vmap, each member stops on its own
    is_running = td.variable(td.zeros(batch, td.bool_))
    with region(opening := _native.begin_while()):
        [goes_on] = t.evaluate(cond_jaxpr, *cond_consts, *_read(state))
        if batch:
            is_running[...] = goes_on
        _native.do(opening, handle(goes_on.any() if batch else goes_on))
        before = _read(state)
        after = t.evaluate(body_jaxpr, *body_consts, *before)
        if batch:
            masks = (is_running[...].expand_dims(range(len(batch), x.ndim)) for x in before)
            after = list(map(td.where, masks, after, before))
        _write(state, after)
    return _read(state)


@rule("program_id")
def _program_id(e: Equation, *, axis: int) -> td.Value:
    index, extent = e.translation.axes[axis]
    return e.translation.ranges.note_index(index.astype(e.dtype), extent)


@rule("num_programs")
def _num_programs(e: Equation, *, axis: int) -> td.Value:
    extent = e.translation.axes[axis][1]
    most = extent if isinstance(extent, int) else np.iinfo(e.dtype).max
    return e.translation.ranges.note(td.asarray(extent, e.dtype), most)


@rule("axis_index")
def _axis_index(e: Equation, *, axis_name: Any) -> td.Value:
    index, count = td.zeros((), e.dtype), 1
    for name in axis_name if isinstance(axis_name, tuple) else [axis_name]:
        if name not in e.translation.named_axes:
            unsupported(f"axis_index of {name!r}, which is no axis of its grid", "; pass the index in as an input")
        at, extent = e.translation.named_axes[name]
        index = index * td.asarray(extent, e.dtype) + at.astype(e.dtype)
        count = count * extent
    return e.translation.ranges.note_index(index, count)


@rule("debug_print")
def _debug_print(e: Equation, *values: Any, fmt: str, in_tree: Any, static_args: Any, has_placeholders: bool) -> None:
    leaves: list[Any] = [x.ref[...] if isinstance(x, Memory) else x for x in values]
    for n, x in sorted(dict(static_args).items()):
        leaves.insert(n, x)
    args, kwargs = jax.tree.unflatten(in_tree, leaves)
    text, shown, unnamed, formatter = "", [], iter(range(len(args))), string.Formatter()
    for literal, name, spec, _ in formatter.parse(fmt if has_placeholders else fmt + " {}" * len(args)):
        text += literal
        if name is not None:
            x = formatter.get_field(name or str(next(unnamed)), args, kwargs)[0]
            text += "\0" if isinstance(x, td.Value) else format(x, spec or "")
            shown += [x] * isinstance(x, td.Value)
    td.debug_print(text.replace("{}", "{ }").replace("\0", "{}"), *shown)


@rule("check")
def _check(e: Equation, *leaves: td.Value, err_tree: Any, debug: bool) -> None:
    if debug and not pallas_core.debug_checks_enabled():
        return
    error = jax.tree.unflatten(err_tree, leaves)
    [has_failed], [form], [payload] = error._pred.values(), error._metadata.values(), error._payload.values()
    td.debug_check(~has_failed, jax.tree.unflatten(form, payload).fmt_string)
