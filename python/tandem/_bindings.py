"""All that the user's variables hold, through containers, objects and functions, and what of it a region changes."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import inspect
import itertools
import numbers
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FunctionType, GeneratorType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ._bytecode import flow_of
from ._states import checksum, host_checksum, pickled_parts, pickles_its_attributes, tensor_state
from ._values import Traced, clock

_STATELESS = {"tandem", "jax", "jaxlib", "triton"}  # their objects change only by caching
_LIBRARIES = sys.stdlib_module_names | {"numpy", "torch"} | _STATELESS
_SIZE = ""  # ends the path of a container's size, or of what else tells its state
_INSIDE = "<inside>"  # in a path, leads to parts of a library's object that the user has no name for
_PLAIN = numbers.Number | str | bytes
_ABSENT = object()
# The names of torch's functions and methods that draw from its default generator.
_DRAWS = re.compile(r"rand.*|(normal|uniform|bernoulli|multinomial|poisson|exponential|geometric|cauchy|log_normal)_?")
COLLECTIONS = (list, set, collections.deque)
Packages = frozenset[str]  # those whose code is tracing a region
Path = tuple[str, ...]  # a variable's name, then the text of each subscript and attribute


class _Lazy(str):
    """The text of a member that its first use makes, as a cached property or an item of a defaultdict."""

    make: Callable[[], Any]


def _member(text: str, make: Callable[[], Any] | None) -> str:
    if make is None:
        return text
    lazy = _Lazy(text)
    lazy.make = make
    return lazy


def _maker_of(x: Any, attribute: str) -> Callable[[], Any] | None:
    declared = inspect.getattr_static(type(x), attribute, None)
    return functools.partial(declared.func, x) if isinstance(declared, functools.cached_property) else None


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def is_users(module: str | None) -> bool:
    """A library's own state, such as its caches, is no state of the kernel."""
    return package_of(module) not in _LIBRARIES


@dataclasses.dataclass(frozen=True)
class _Module:
    """As much of a module as some code names, since all of it may lead through a whole project."""

    module: ModuleType
    names: frozenset[str]

    def members(self) -> dict[str, Any]:
        own = vars(self.module)
        return {name: _narrowed(own[name], self.names - {name}) for name in self.names if name in own}


def _narrowed(x: Any, names: frozenset[str]) -> Any:
    module = np.random if x is np and "random" in names else x
    if not isinstance(module, ModuleType):
        return x
    if module.__name__ in ("random", "numpy.random"):  # whose functions are all methods of one generator
        return _Module(module, frozenset({"random"}))
    if module.__name__ == "torch" and any(map(_DRAWS.fullmatch, names)):
        return _Module(module, frozenset({"default_generator"}))
    return _Module(module, names) if is_users(module.__name__) else x


def variables_of(code: CodeType, namespace: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Its own, and the globals that it names."""
    flow = flow_of(code)
    variables = {name: namespace[name] for name in flow.globals if name in namespace} | dict(own)
    return {name: _narrowed(x, flow.names) for name, x in variables.items()}


def outer_variables(function: object, own: Packages) -> dict[str, Any]:
    """Those outside a function that it may read."""
    if isinstance(function, functools.partial):
        return outer_variables(function.func, own) | {"args": function.args} | function.keywords
    if isinstance(function, MethodType):
        return outer_variables(function.__func__, own) | {"self": function.__self__}
    if not isinstance(function, FunctionType) or not is_users(function.__module__):
        return {}
    code = function.__code__
    # Another package's globals hold its caches, and may lead through all of a large library.
    is_foreign = "-packages" in code.co_filename and package_of(function.__module__) not in own
    captured = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # of a cell that is not bound yet
            captured[name] = cell.cell_contents
    variables, flow = variables_of(code, {} if is_foreign else function.__globals__, captured), flow_of(code)
    read = {name: x for name, x in variables.items() if flow.reads(name, isinstance(x, COLLECTIONS))}
    return read | {"defaults": (function.__defaults__, function.__kwdefaults__), "__dict__": vars(function)}


def _attributes(x: Any) -> dict[str, Any]:
    if isinstance(x, type):
        own = {name: getattr(each, "__func__", each) for name, each in vars(x).items() if not name.startswith("__")}
        own.pop("_value2member_map_", None)  # where a Flag remembers its unions
        return own | {"__bases__": x.__bases__}
    slots = (each for kind in type(x).__mro__ for each in vars(kind).values() if isinstance(each, MemberDescriptorType))
    attributes = {each.__name__: getattr(x, each.__name__, None) for each in slots} | getattr(x, "__dict__", {})
    attributes.pop("__dict__", None)
    return attributes | {"__class__": type(x)}


def _open(x: Any, own: Packages) -> tuple[Any, dict[str, Any]] | None:
    """The state of something that can change, and its members by their text."""
    if isinstance(x, list | tuple | collections.deque):
        return len(x), {f"[{n}]": item for n, item in enumerate(x)}
    if isinstance(x, dict):
        make = x.default_factory if isinstance(x, collections.defaultdict) else None
        return None, {_member(f"[{key!r}]", make): item for key, item in x.items()}
    if isinstance(x, set):
        return frozenset(id(item) if isinstance(item, Traced) else item for item in x), {}
    if isinstance(x, np.ndarray):
        return (None, {".tolist()": x.tolist()}) if x.dtype.hasobject else (checksum(x), {})
    if "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor):
        return tensor_state(x), {}
    if "torch" in sys.modules and isinstance(x, sys.modules["torch"].Generator) and x.device.type == "cpu":
        return host_checksum(x.get_state()), {}
    module = (x if isinstance(x, type) else type(x)).__module__
    state: object
    if isinstance(x, GeneratorType) and x.gi_frame and is_users(x.gi_frame.f_globals.get("__name__")):
        state, members = x.gi_frame.f_lasti, x.gi_frame.f_locals
    elif isinstance(x, FunctionType | MethodType | functools.partial):
        state, members = getattr(x, "__code__", None), outer_variables(x, own)
    elif isinstance(x, _Module):
        state, members = None, x.members()
    elif not is_users(module) and (isinstance(x, type | ModuleType) or package_of(module) in _STATELESS):
        return None
    elif is_users(module) or isinstance(x, SimpleNamespace) or pickles_its_attributes(x):
        state, members = None, _attributes(x)
    else:
        return (None, {_INSIDE: parts}) if (parts := pickled_parts(x)) else None
    return state, {_member(f".{name}", _maker_of(x, name)): member for name, member in members.items()}


def _leaves(name: str, held: Any, own: Packages) -> Iterator[tuple[Path, Any]]:
    pending: list[tuple[Path, Any]] = [((name,), held)]
    seen = {}  # keeps each alive, so that no other gets its id
    for path, x in pending:
        if isinstance(x, Traced | _PLAIN | None) or id(x) in seen or not (opened := _open(x, own)):
            yield path, x
            continue
        seen[id(x)] = x
        yield (*path, _SIZE), opened[0]
        pending += (((*path, key), member) for key, member in opened[1].items())


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and isinstance(old, _PLAIN | frozenset | _Module) and old == new)


def _is_default(path: Path, new: Any, own: Packages) -> bool:
    """Whether any later use would have made the same, had the region not run."""
    lazy = ((key, path[n:]) for n, key in enumerate(path) if isinstance(key, _Lazy))
    made = (dict(_leaves(key, key.make(), own)).get(rest, _ABSENT) for key, rest in lazy)
    return not isinstance(new, Traced) and any(_is_same(x, new) for x in made)


class Change(NamedTuple):
    variable: str
    place: str  # as it is written
    is_rebinding: bool  # of the variable itself, and not of something that it holds
    is_guarded: bool  # it is now a value from the region, which the tracer refuses anywhere else
    was_empty: bool  # it was absent or None
    was_read: bool  # the region may have used what was there


class Bindings:
    """What some variables held when a region began."""

    def __init__(self, variables: Mapping[str, Any], own: Packages) -> None:
        self._began, self._own = next(clock), own
        self._before = {name: (x, dict(_leaves(name, x, own))) for name, x in variables.items()}

    def changes(self, variables: Mapping[str, Any]) -> Iterator[Change]:
        for name in filter(self._before.__contains__, variables):
            (held, before), after = self._before[name], dict(_leaves(name, variables[name], self._own))
            parents = {path[:-1] for path in after if path[-1] != _SIZE}
            for path in after | before:
                old, new = before.get(path, _ABSENT), after.get(path, _ABSENT)
                # What takes the place of None or of nothing is judged by its members, if it has any.
                is_opened = old is None and (*path, _SIZE) in after
                if _is_same(old, new) or is_opened or (path[-1] == _SIZE and old is _ABSENT and path[:-1] in parents):
                    continue
                if old is _ABSENT and _is_default(path, new, self._own):
                    continue
                yield Change(
                    name,
                    "".join(itertools.takewhile(_INSIDE.__ne__, path)),
                    is_rebinding=not _is_same(held, variables[name]),
                    is_guarded=isinstance(new, Traced) and new._made > self._began,
                    was_empty=old is None or old is _ABSENT,
                    was_read=not isinstance(old, Traced) or old._read > self._began,
                )
