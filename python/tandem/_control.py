"""Branches and loops that run in the kernel, where Python's own run while it is traced."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from . import _native
from ._dtypes import bool_
from ._errors import KernelError, noting
from ._math import asarray, zeros_like
from ._refs import store, variable
from ._values import Size, Value, ValueLike, as_value, handle


class when:
    """`with when(condition):`, or `@when(condition)` on a function of no arguments."""

    def __init__(self, condition: ValueLike) -> None:
        self._condition = condition

    def __enter__(self) -> None:
        self._region = _native.when(handle(asarray(self._condition, bool_)))

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            _native.end(self._region)

    def __call__(self, body: Callable[[], object]) -> None:
        if isinstance(self._condition, Value) or self._condition:
            with self:
                body()


def loop(start: Size, stop: Size, step: Size = 1) -> Iterator[Value]:
    """`for i in loop(0, n):` traces its body once. State crosses its edge only in refs, and it cannot be left early."""
    index = _native.loop(handle(start), handle(stop), handle(step))
    yield Value(index)
    _native.end(index)


def _map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Applies a function to the leaves of nested tuples, lists and dicts that have one form."""
    kind = dict if isinstance(tree, dict) else tuple | list if isinstance(tree, tuple | list) else None
    for other in others:
        if (other is None) != (tree is None) or (kind and not (isinstance(other, kind) and len(other) == len(tree))):
            raise KernelError(f"the state must keep its form, but {other!r} takes the place of {tree!r}")
    if kind is None:
        return None if tree is None else function(tree, *others)
    if kind is dict:
        return {key: _map(function, tree[key], *(other[key] for other in others)) for key in tree}
    items = [_map(function, *parts) for parts in zip(tree, *others, strict=True)]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def _read(refs: Any) -> Any:
    return _map(lambda ref: ref[...], refs)


def _write(refs: Any, values: Any) -> None:
    with noting("State keeps the shape and the dtype of its initial value, or of what a cond's first branch gives."):
        _map(store, refs, values)


def fori_loop(lower: Size, upper: Size, body: Callable[[Any, Any], Any], init: Any, *, unroll: bool = False) -> Any:
    """`state = body(i, state)` for i from `lower` to below `upper`. With `unroll=True` the bounds are constants."""
    if unroll is True:
        for index in range(lower, upper):
            init = body(index, init)
        return init
    refs = _map(variable, init)
    for traced in loop(lower, upper):
        _write(refs, body(traced, _read(refs)))
    return _read(refs)


def while_loop(condition: Callable[[Any], ValueLike], body: Callable[[Any], Any], init: Any) -> Any:
    """`state = body(state)` for as long as `condition(state)` holds."""
    refs = _map(variable, init)
    region = _native.begin_while()
    _native.do(region, handle(condition(_read(refs))))
    _write(refs, body(_read(refs)))
    _native.end(region)
    return _read(refs)


def cond(condition: ValueLike, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """`if_true(*operands)` or `if_false(*operands)`. The first is traced twice."""
    if not isinstance(condition, Value):
        return (if_true if condition else if_false)(*operands)
    # The results' refs are declared ahead of the branch, so a branch that never runs shows their types.
    with when(False):
        types = _map(lambda x: _Type(asarray(x)), if_true(*operands))
    refs = _map(lambda like: variable(zeros_like(like)), types)
    region = _native.when(handle(asarray(condition, bool_)))
    _write(refs, if_true(*operands))
    _native.otherwise(region)
    _write(refs, if_false(*operands))
    _native.end(region)
    return _read(refs)


class _Type:
    def __init__(self, value: Value) -> None:
        self.shape, self.dtype = value.shape, value.dtype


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
