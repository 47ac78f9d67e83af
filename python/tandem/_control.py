"""Branches and loops that run in the kernel, where Python's own run while it is traced."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import _native
from ._dtypes import bool_
from ._errors import noting
from ._math import asarray, full
from ._refs import Ref, store, whole_variable
from ._regions import Watch, watch_frames
from ._trees import map_tree
from ._values import Handle, Size, Value, ValueLike, as_value, handle, is_weak


class when:
    """`with when(condition):`, or `@when(condition)` on a function of no arguments."""

    def __init__(self, condition: ValueLike) -> None:
        self._condition = condition

    def __enter__(self) -> None:
        always_runs = not isinstance(self._condition, Value) and self._condition
        self._frames = [] if always_runs else watch_frames()
        self._region = _open_branch(self._condition)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        frames, self._frames = self._frames, []
        if failure is None:
            _native.end(self._region)
            for frame in frames:
                frame.check_branch()

    def __call__(self, body: Callable[[], object]) -> None:
        if isinstance(self._condition, Value):
            region, watch = _open_branch(self._condition), Watch()
            body()
            watch.check_branch()
            _native.end(region)
        elif self._condition:
            body()


def _open_branch(condition: ValueLike) -> Handle:
    return _native.when(handle(asarray(condition, bool_)))


def loop(start: Size, stop: Size, step: Size = 1) -> Iterator[Value]:
    """`for i in loop(0, n):` traces its body once. State crosses its edge only in refs, and it cannot be left early."""
    index, frames = _native.loop(handle(start), handle(stop), handle(step)), watch_frames()
    for frame in frames[:1]:
        frame.check_items()
    yield Value(index)
    if sum(frame.check_loop() for frame in frames):
        trial, frames = _open_branch(True), watch_frames()
        yield Value(index)
        _native.discard(trial)
        for frame in frames:
            frame.check_loop()
    _native.end(index)


def _step(repeated: list[Callable[..., Any]], function: Callable[..., Any], *args: Any) -> Any:
    """Calls one of the functions that a loop repeats."""
    watch = Watch(*repeated)
    result = function(*args)
    if watch.check_loop():
        trial, watch = _open_branch(True), Watch(*repeated)
        function(*args)
        _native.discard(trial)
        watch.check_loop()
    return result


def _branch(function: Callable[..., Any], other: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    watch = Watch(other)
    result = function(*operands)
    watch.check_branch()
    return result


def _read(refs: Any) -> Any:
    return map_tree(lambda ref: ref[...], refs)


def _breadth(x: Value) -> tuple[int, int]:
    return "bif".index(x.dtype.kind.replace("u", "i")), x.dtype.itemsize


class _State:
    """The variables that carry values out of a region. Where `may_widen` allows, they take the dtype of what the region
    gives. That is known only once it has been traced, so it is then traced again."""

    def __init__(self, initial: Any, may_widen: Any) -> None:
        self._initial, self._may_widen = initial, may_widen
        self.refs = map_tree(whole_variable, initial)

    def close(self, region: Handle, results: Any) -> bool:
        """Stores the results and ends the region; or discards it, starts anew with wider variables, and is False."""
        outgrown: list[Ref] = []

        def widest(ref: Ref, initial: ValueLike, may_widen: bool, result: ValueLike) -> Callable[[], ValueLike]:
            held, given = ref[...], as_value(result)
            follows = given._is_number and held.dtype.kind == "f"
            if not may_widen or follows or _breadth(given) <= _breadth(held):
                return lambda: initial
            outgrown.append(ref)
            dtype = given.dtype
            return (lambda: as_value(initial) * 1.0) if is_weak(given) else (lambda: asarray(initial, dtype))

        starts = map_tree(widest, self.refs, self._initial, self._may_widen, results)
        if outgrown:
            _native.discard(region)
            self._initial = map_tree(lambda start: start(), starts)
            self.refs = map_tree(whole_variable, self._initial)
        else:
            _write(self.refs, results)
            _native.end(region)
        return not outgrown


def _write(refs: Any, values: Any) -> None:
    with noting("State keeps the shape and the dtype of its initial value; only a number of Python widens."):
        map_tree(store, refs, values)


def _loop_state(init: Any) -> _State:
    return _State(init, map_tree(lambda x: is_weak(x) and not isinstance(x, np.generic | np.ndarray), init))


def fori_loop(lower: Size, upper: Size, body: Callable[[Any, Any], Any], init: Any, *, unroll: bool = False) -> Any:
    """`state = body(i, state)` for i from `lower` to below `upper`. With `unroll=True` the bounds are constants."""
    if unroll is True:
        for index in range(lower, upper):
            init = body(index, init)
        return init
    state = _loop_state(init)
    while True:
        region = _native.loop(handle(lower), handle(upper), 1)
        if state.close(region, _step([body], body, Value(region), _read(state.refs))):
            return _read(state.refs)


def while_loop(condition: Callable[[Any], ValueLike], body: Callable[[Any], Any], init: Any) -> Any:
    """`state = body(state)` for as long as `condition(state)` holds."""
    state = _loop_state(init)

    while True:
        region = _native.begin_while()
        _native.do(region, handle(_step([condition, body], condition, _read(state.refs))))
        if state.close(region, _step([condition, body], body, _read(state.refs))):
            return _read(state.refs)


def cond(condition: ValueLike, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """`if_true(*operands)` or `if_false(*operands)`, in the wider of their dtypes. Each may be traced again."""
    if not isinstance(condition, Value):
        return (if_true if condition else if_false)(*operands)
    # The results' variables are declared ahead of the branch, so a trial shows their types.
    trial = _open_branch(condition)
    makers = map_tree(_maker_of_zeros, _branch(if_true, if_false, operands))
    _native.discard(trial)
    state = _State(map_tree(lambda make: make(), makers), map_tree(lambda _: True, makers))
    while True:
        region = _open_branch(condition)
        _write(state.refs, if_true(*operands))
        _native.otherwise(region)
        if state.close(region, _branch(if_false, if_true, operands)):
            return _read(state.refs)


def _maker_of_zeros(like: ValueLike) -> Callable[[], Value]:
    value = as_value(like)
    return functools.partial(full, value.shape, *((0.0,) if is_weak(value) else (0, value.dtype)))


def is_first(index: Value) -> Value:
    """Whether the index of a grid axis or of a loop is at its first step."""
    return Value(_native.is_first(handle(as_value(index))))


def is_last(index: Value) -> Value:
    return Value(_native.is_last(handle(as_value(index))))


def debug_print(format: str, *values: ValueLike) -> None:
    """Prints a line in every mode. Values take the place of each {}, or with none follow the text."""
    if not isinstance(format, str):
        raise TypeError('debug_print takes a text first, as in debug_print("x is {}", x)')
    _native.print(format if "{}" in format else format + " {}" * len(values), [handle(x) for x in values])


def debug_check(condition: ValueLike, message: str) -> None:
    """Raises FindingError from the call unless every element of the condition holds."""
    _native.check(handle(condition), message)
