"""A region's Python code runs once, while the kernel is traced. This refuses code for which that matters: a jump out of
a `when`, and a variable that a region rebinds and that is read after it or in its next step."""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from ._bytecode import flow_of
from ._errors import KernelError
from ._refs import Ref
from ._source import locate
from ._values import Value, clock

Path = tuple[Any, ...]  # a variable's name, then keys and attributes
_DEEPEST = 4
_ITEMS = ...  # ends the path of all of a list's items


def _globals_set(code: CodeType, namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: namespace[name] for name in flow_of(code).globals_set if name in namespace}


def _captured(function: object) -> dict[str, Any]:
    """The variables outside a function that it can change."""
    if isinstance(function, functools.partial):
        return _captured(function.func) | {"args": function.args} | function.keywords
    if isinstance(function, MethodType):
        return _captured(function.__func__) | {"self": function.__self__}
    if not isinstance(function, FunctionType):
        return {}
    variables = _globals_set(function.__code__, function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # of a cell that is not bound yet
            variables[name] = cell.cell_contents
    return variables


def _leaves(path: Path, x: Any, *, in_object: bool = False) -> Iterator[tuple[Path, Any]]:
    """What a variable holds. Of an object's attributes values and refs count, and numbers that those may replace."""
    if isinstance(x, Value | Ref):
        yield path, x
    elif len(path) > _DEEPEST:
        return
    elif isinstance(x, list | tuple | dict):
        for key, item in x.items() if isinstance(x, dict) else enumerate(x):
            yield from _leaves((*path, key), item, in_object=in_object)
        if isinstance(x, list) and x and isinstance(x[-1], Value):
            yield (*path, -1), x[-1]  # which appending rebinds
        if isinstance(x, list) and not in_object:
            yield (*path, _ITEMS), tuple(x)
    elif isinstance(x, FunctionType):
        for name, item in _captured(x).items():
            yield from _leaves((*path, name), item, in_object=in_object)
    elif hasattr(x, "__dict__") and not isinstance(x, type | ModuleType):
        yield from _leaves(path, dict(vars(x)), in_object=True)
    elif not in_object:
        yield path, x
    elif isinstance(x, int | float):
        yield path, 0  # an object's own counting is no state of the kernel


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and isinstance(old, int | float | str) and old == new)


class _Bindings:
    """What some variables held when a region began."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._began = next(clock)
        self._before = self._listed(variables)

    @staticmethod
    def _listed(variables: Mapping[str, Any]) -> dict[Path, Any]:
        return dict(leaf for name, x in list(variables.items()) for leaf in _leaves((name,), x))

    def _count(self, item: Any) -> int:
        """Of the numbers, and the values from outside the region, that a list holds. Nothing else guards their use."""
        if isinstance(item, tuple):
            return sum(map(self._count, item))
        return item._made < self._began if isinstance(item, Value) else isinstance(item, numbers.Number)

    def check(
        self,
        variables: Mapping[str, Any],
        is_read_later: Callable[[str], bool],
        is_read_in_next_step: Callable[[str], bool],
    ) -> None:
        for path, new in self._listed(variables).items():
            old = self._before.get(path, None if self._before.get(path[:1], new) is None else new)
            if path[-1] is _ITEMS:
                if len(old or ()) == len(new):
                    continue
                path, old, new = path[:-1], self._count(old), self._count(new)
            if _is_same(old, new):
                continue
            # The tracer itself refuses a value that has left its region, at the very line that uses it.
            is_from_region = isinstance(new, Value) and new._made > self._began
            was_read = not isinstance(old, Value) or old._read > self._began
            if was_read and is_read_in_next_step(path[0]):
                _refuse_rebinding(path, "in the loop's next step")
            if not is_from_region and is_read_later(path[0]):
                _refuse_rebinding(path, "after it")


def _refuse(fault: str) -> None:
    file, line = locate()
    raise KernelError(f"{file}:{line}: {fault}")


def _refuse_rebinding(path: Path, where: str) -> None:
    name = path[0] + "".join(f"[{key!r}]" for key in path[1:])
    _refuse(
        f"{name} is rebound or resized in this traced region and read {where}, but Python runs the region only "
        "once, whatever the kernel does. Keep the state in a variable(...), or pass it through fori_loop or cond"
    )


def _users_frames() -> list[FrameType]:
    """The frame that opens a region. If it is a generator's, such as a context manager's, those that drive it too."""
    frames: list[FrameType] = []
    frame = inspect.currentframe()
    while frame and (not frames or frames[-1].f_code.co_flags & inspect.CO_GENERATOR):
        if not frame.f_globals.get("__name__", "").startswith(("tandem._", "contextlib")):
            frames.append(frame)
        frame = frame.f_back
    return frames


class _Block:
    """The body of a `for` or of a `with` statement."""

    def __init__(self, frame: FrameType) -> None:
        self._frame, self._flow = frame, flow_of(frame.f_code)
        self._head = self._flow.place(frame.f_lasti)
        self._bindings = _Bindings(self._variables())

    def _variables(self) -> dict[str, Any]:
        return _globals_set(self._frame.f_code, self._frame.f_globals) | dict(self._frame.f_locals)

    def _readers(self, name: str) -> set[str]:
        """The variable, and the functions that have captured it."""
        variables = self._variables().items()
        return {name} | {key for key, x in variables if isinstance(x, FunctionType) and name in x.__code__.co_freevars}

    def check_items(self) -> None:
        if self._flow.pairs_its_items(self._head):
            _refuse(
                "this loop is paired with a sequence of Python's, but Python runs its body only once, so every step "
                "would get the first item. Compute from the loop's index, or unroll it with range"
            )

    def check_loop(self) -> None:
        if after := self._flow.after_for(self._head):
            self._bindings.check(
                self._variables(),
                lambda name: self._flow.is_live(after, name, self._readers(name)),
                lambda name: self._flow.is_carried(self._head, name, self._readers(name)),
            )

    def check_branch(self) -> None:
        after, here = self._flow.after_with(self._head), self._flow.place(self._frame.f_lasti)
        if after is None or here == self._head:
            return
        if not self._flow.goes_on_alike(here + 1, after):
            _refuse(
                "this when is left by return, break or continue, which Python takes while tracing, whatever the "
                "condition is in the kernel. Put the rest under when(~condition), or use while_loop"
            )
        self._bindings.check(
            self._variables(), lambda name: self._flow.is_live(after, name, self._readers(name)), lambda _: False
        )


def open_blocks() -> list[_Block]:
    return [_Block(frame) for frame in _users_frames()]


def call_in_region(body: Callable[..., Any], *args: Any, repeats: bool = False) -> Any:
    """Calls a function that is a region's body. What it rebinds with `nonlocal`, it rebinds to be read."""
    bindings = _Bindings(_captured(body))
    result = body(*args)
    bindings.check(_captured(body), lambda _: True, lambda _: repeats)
    return result
