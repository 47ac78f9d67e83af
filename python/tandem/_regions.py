"""A region's Python code runs once, while the kernel is traced. This refuses code for which that matters: a jump out of
a `when`, and a variable or a part of one that a region changes, and that is read after it or in its next step."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from ._bindings import COLLECTIONS, Bindings, Change, Packages, is_users, outer_variables, package_of, variables_of
from ._bytecode import Variable, flow_of
from ._errors import KernelError
from ._source import locate

_PASSING_THROUGH = (__name__, "tandem._control", "tandem._scans", "contextlib")


def _refuse(fault: str) -> None:
    file, line = locate()
    raise KernelError(f"{file}:{line}: {fault}")


def _refuse_change(change: Change, where: str) -> None:
    _refuse(
        f"{change.place} is rebound or changed in this traced region and read {where}, but Python runs the region "
        "only once, whatever the kernel does. Keep the state in a variable(...), or pass it through fori_loop or cond"
    )


def _is_in_doubt(change: Change) -> bool:
    """For a change in a loop that reads the variable. Whether it reads an attribute or an item before giving it a first
    value, only a second step can show."""
    is_in_doubt = change.is_guarded and change.was_empty and not change.is_rebinding
    if change.was_read and not is_in_doubt:
        _refuse_change(change, "in the loop's next step")
    return is_in_doubt


class _Frame:
    """A function of the user's, from where it is when a region begins."""

    def __init__(self, frame: FrameType, own: Packages) -> None:
        self._frame, self._flow = frame, flow_of(frame.f_code)
        self._head = self._flow.place(frame.f_lasti)
        self._bindings = Bindings(self._variables(), own)

    def _variables(self) -> dict[str, Any]:
        return variables_of(self._frame.f_code, self._frame.f_globals, self._frame.f_locals)

    def _changes(self) -> list[tuple[Change, Variable]]:
        variables = self._variables()
        functions = {key: x.__code__.co_freevars for key, x in variables.items() if isinstance(x, FunctionType)}

        def described(name: str) -> Variable:
            readers = {name} | {key for key, captured in functions.items() if name in captured}
            return Variable(name, readers, isinstance(variables[name], COLLECTIONS))

        return [(change, described(change.variable)) for change in self._bindings.changes(variables)]

    def _check_from(self, after: int, changes: list[tuple[Change, Variable]]) -> None:
        for change, variable in changes:
            if not change.is_guarded and self._flow.is_live(after, variable):
                _refuse_change(change, "after it")

    def check_items(self) -> None:
        if self._flow.pairs_its_items(self._head):
            _refuse(
                "this loop is paired with a sequence of Python's, but Python runs its body only once, so every step "
                "would get the first item. Compute from the loop's index, or unroll it with range"
            )

    def check_call(self) -> None:
        """Where the region lies inside a call that this function makes."""
        if self._flow.place(self._frame.f_lasti) == self._head:
            self._check_from(self._head + 1, self._changes())

    def check_loop(self) -> bool:
        """Whether a second step must be traced to be sure."""
        if not (after := self._flow.after_for(self._head)):
            self.check_call()
            return False
        changes = self._changes()
        doubts = [_is_in_doubt(change) for change, variable in changes if self._flow.is_carried(self._head, variable)]
        self._check_from(after, changes)
        return any(doubts)

    def check_branch(self) -> None:
        after, here = self._flow.after_with(self._head), self._flow.place(self._frame.f_lasti)
        if here == self._head:
            return self.check_call()
        if after is not None and not self._flow.goes_on_alike(here + 1, after):
            _refuse(
                "this when is left by return, break or continue, which Python takes while tracing, whatever the "
                "condition is in the kernel. Put the rest under when(~condition), or use while_loop"
            )
        return self._check_from(here + 1 if after is None else after, self._changes())


def _users_frames() -> list[FrameType]:
    """The user's functions that are running, from the one that opens a region out to the kernel's body."""
    frames, frame = [], inspect.currentframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        if is_users(module):
            frames.append(frame)
        elif package_of(module) == "tandem" and module not in _PASSING_THROUGH:
            break
        frame = frame.f_back
    return frames


def _packages_of(frames: list[FrameType]) -> Packages:
    return frozenset(package_of(frame.f_globals.get("__name__")) for frame in frames)


def watch_frames() -> list[_Frame]:
    frames = _users_frames()
    own = _packages_of(frames)
    return [_Frame(frame, own) for frame in frames]


class Watch:
    """For a region whose code is in functions. Those that `may_follow` it read what it leaves."""

    def __init__(self, *may_follow: Callable[..., Any]) -> None:
        self._frames, self._functions = watch_frames(), may_follow
        self._own = _packages_of(_users_frames()) | {package_of(getattr(x, "__module__", None)) for x in may_follow}
        self._bindings = [Bindings(outer_variables(function, self._own), self._own) for function in may_follow]

    def _changes(self) -> list[Change]:
        pairs = zip(self._bindings, (outer_variables(function, self._own) for function in self._functions), strict=True)
        return [change for bindings, variables in pairs for change in bindings.changes(variables)]

    def _check_callers(self) -> None:
        for frame in self._frames:
            frame.check_call()

    def check_branch(self) -> None:
        for change in self._changes():
            if not change.is_guarded:
                _refuse_change(change, "in the other branch")
        self._check_callers()

    def check_loop(self) -> bool:
        """Whether a second step must be traced to be sure."""
        doubts = [_is_in_doubt(change) for change in self._changes()]
        self._check_callers()
        return any(doubts)
