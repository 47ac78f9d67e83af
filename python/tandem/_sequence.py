"""A function under jit that calls several kernels, with arrays between them.

The function is traced once for a plan, in which its calls are only noted, and once more for each pallas_call, which
takes the results so far as inputs. A plan is kept and looked up as any trace is, so sizes stay symbols. It ends at the
function's return, or at a call of a Kernel, whose results the next plan gets to see."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from . import _declare
from ._arrays import ShapeDtypeStruct
from ._declare import Operand, Pending, active_trace, current_trace
from ._dtypes import uint8
from ._errors import ArgumentError, Error, KernelError, SeveralKernels
from ._kernel import Kernel, jit, pointwise
from ._source import locate
from ._values import Value

if TYPE_CHECKING:
    from ._pallas import Call

Forms: TypeAlias = tuple[int | None, ...]  # how many results each Kernel so far gave in a tuple; None for a bare one
Runner: TypeAlias = Callable[..., Any]  # calls a kernel, or does something else with its arguments

_copy = pointwise(lambda x: x, name="copy")


class _Stop(BaseException):
    """Ends the function early. It is no Exception, so that the function's own handlers let it by."""


@dataclass(frozen=True)
class _Step:
    kernel: Kernel
    number: int
    args: tuple[Any, ...] | None = None  # a pallas_call takes all that the function does, and the results so far
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    names: tuple[str, ...] = ()  # of a pallas_call's results; an alias keeps its input's
    line: tuple[str, int] = field(default_factory=locate)  # of the call, which no traceback has when it runs


@dataclass
class _Plan:
    steps: list[_Step] = field(default_factory=list)
    returns: str | tuple[str, ...] | None = None  # None if another plan follows


def _name(call: int, result: int) -> str:
    return f"call{call}_{result}"


class Replay:
    """Stands in for the calls that the function makes, while it is traced for a plan, or for call number `wanted`."""

    def __init__(self, owner: Calls, forms: Forms, wanted: int | None, numbers: Mapping[int, Any]) -> None:
        self.owner, self.forms, self.wanted, self.numbers = owner, forms, wanted, numbers
        self.count = self.kernel_count = 0
        self.plan = _Plan()

    def _given(self, name: str) -> Operand:
        _declare.ensure_window(array := Operand(name))
        return array

    def pallas_call(self, call: Call, arrays: Sequence[Operand]) -> Any:
        number, self.count = self.count, self.count + 1
        if number == self.wanted:
            current_trace().replay = None
            call(*arrays)
            raise _Stop
        is_made = self.wanted is not None or self.kernel_count < len(self.forms)
        aliases = call.aliased_inputs(arrays)
        results = [
            aliases[n]
            if n in aliases
            else self._given(_name(number, n))
            if is_made
            else Pending(_name(number, n), like)
            for n, like in enumerate(call.results)
        ]
        if not is_made:
            names = tuple(x._name for x in results)
            self.plan.steps.append(_Step(self.owner.traced(self.forms, number), number, names=names))
        return tuple(results) if call.gives_tuple else results[0]

    def _argument(self, x: Any) -> Any:
        if not isinstance(x, Value):
            return x
        if x.dtype.kind != "f":
            return int(x)
        if id(x) not in self.numbers:
            raise KernelError(
                "under jit, a kernel's float is a constant or a parameter; compute with it in that kernel"
            )
        return self.numbers[id(x)]

    def kernel_call(self, kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        number, self.count, self.kernel_count = self.count, self.count + 1, self.kernel_count + 1
        if self.kernel_count <= len(self.forms):
            count = self.forms[self.kernel_count - 1]
            results = tuple(self._given(_name(number, n)) for n in range(1 if count is None else count))
            return results[0] if count is None else results
        if "out" in kwargs:
            raise KernelError("under jit, a kernel returns its results, and takes no out=")
        keywords = {key: self._argument(x) for key, x in kwargs.items()}
        self.plan.steps.append(_Step(kernel, number, tuple(map(self._argument, args)), keywords))
        raise _Stop

    def finish(self, result: Any) -> None:
        is_tuple = isinstance(result, tuple | list)
        if not all(isinstance(x, Operand) for x in (result if is_tuple else [result])):
            raise KernelError("a function under jit that calls kernels returns an array, or a tuple of arrays")
        names = tuple(x._name for x in (result if is_tuple else [result]))
        self.plan.returns = names if is_tuple else names[0]


@dataclass(frozen=True)
class _Parameter:
    """A float of the function's own, which it passes on."""

    name: str
    default: Any


class Calls:
    """The plans and the kernels of one function."""

    def __init__(self, function: Callable[..., Any], name: str, inputs: Sequence[str] | None) -> None:
        self._function, self._name, self._inputs = function, name, inputs
        self._plans: dict[int, _Plan] = {}
        self._numbers = itertools.count(1)
        self._traced: dict[tuple[Forms, int | None], Kernel] = {}
        self._with_options: dict[tuple[Any, ...], Kernel] = {}

    def _trace(self, forms: Forms, wanted: int | None, *args: Any, **kwargs: Any) -> None:
        signature, trace = inspect.signature(self._function), current_trace()
        given = signature.bind(*args, **kwargs).arguments
        numbers = {id(x): _Parameter(key, signature.parameters[key].default) for key, x in given.items()}
        replay = trace.replay = Replay(self, forms, wanted, numbers)
        try:
            result = self._function(*args, **kwargs)
            if not trace.outputs:
                replay.finish(result)
        except _Stop:
            pass
        if wanted is not None:
            return
        if trace.outputs or trace.grid:
            raise KernelError(
                "a function under jit declares a kernel or calls kernels; move this one to a jit of its own"
            )
        # The plan's number comes back as the shape of a kernel that never runs.
        self._plans[number := next(self._numbers)] = replay.plan
        _declare.output((number,), uint8, block=(1,))

    def traced(self, forms: Forms, wanted: int | None) -> Kernel:
        if (forms, wanted) not in self._traced:
            body = functools.update_wrapper(functools.partial(self._trace, forms, wanted), self._function)
            name = self._name if wanted is None else f"{self._name}_{wanted}"
            self._traced[forms, wanted] = jit(body, name=name, inputs=self._inputs)
        return self._traced[forms, wanted]

    def _configured(self, kernel: Kernel, outer: Kernel) -> Kernel:
        if not outer._options:
            return kernel
        key = kernel._program, *kernel._options.items(), None, *outer._options.items()
        if key not in self._with_options:
            self._with_options[key] = kernel.options(**outer._options)
        return self._with_options[key]

    def _plan(self, planner: Kernel, named: dict[str, Any]) -> _Plan:
        try:
            ((_, shape, _),) = planner._outputs((), named)
        except BufferError:  # as from the arrays that JAX traces
            shapes = {key: ShapeDtypeStruct(x.shape, x.dtype) for key, x in named.items() if hasattr(x, "aval")}
            ((_, shape, _),) = planner._outputs((), named | shapes)
        return self._plans[shape[0]]

    def run(self, outer: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any], runner: Runner | None = None) -> Any:
        named = dict(zip(outer._inputs, args, strict=False), **kwargs)
        if len(named) != len(args) + len(kwargs):
            raise TypeError(f"{self._name} takes {', '.join(outer._inputs)} by position, and each argument once")
        out = named.pop("out", None)
        forms: Forms = ()
        while True:
            plan = self._plan(self._configured(self.traced(forms, None), outer), named)
            returned = (plan.returns,) if isinstance(plan.returns, str) else plan.returns
            for step in plan.steps:
                kernel = self._configured(step.kernel, outer)
                call = functools.partial(runner, kernel) if runner else kernel
                gives_all = out is not None and step is plan.steps[-1] and step.names == returned
                try:
                    if gives_all and named.keys().isdisjoint(step.names):
                        return call(**named, out=out)
                    forms += _take(step, call, named)
                except Error as error:
                    error.add_note(f"{self._name} makes this call at {step.line[0]}:{step.line[1]}.")
                    raise
            if returned is not None:
                break
        results = tuple(named[name] for name in returned)
        if out is None:
            return results[0] if isinstance(plan.returns, str) else results
        _copy_results(results, out, (*args, *kwargs.values()), named.get("on") or outer._options.get("on"))
        return out


def _take(step: _Step, call: Callable[..., Any], named: dict[str, Any]) -> Forms:
    """Adds the step's results to `named`. Gives their form, if they are a Kernel's."""
    if step.args is None:
        given = call(**named)
    else:
        keywords = {key: _resolved(x, named) for key, x in step.kwargs.items()}
        if named.get("invariant"):
            keywords["invariant"] = True
        given = call(*(_resolved(x, named) for x in step.args), **{"on": named.get("on"), **keywords})
    results = given if isinstance(given, tuple) else (given,)
    named.update(zip(step.names or (_name(step.number, n) for n in range(len(results))), results, strict=True))
    return () if step.args is None else (len(results) if results is given else None,)


def _resolved(x: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(x, Operand):
        return arrays[x._name]
    return arrays.get(x.name, x.default) if isinstance(x, _Parameter) else x


def _copy_results(results: Sequence[Any], out: Any, arguments: Sequence[Any], mode: str | None) -> None:
    targets = out if isinstance(out, tuple | list) else [out]
    if len(targets) != len(results):
        raise ArgumentError(f"out= has {len(targets)} arrays for {len(results)} results")
    copies: list[tuple[Any, Any]] = []
    for result, target in zip(results, targets, strict=True):
        if ShapeDtypeStruct(target.shape, target.dtype) != ShapeDtypeStruct(result.shape, result.dtype):
            raise ArgumentError(f"out= has {target.dtype}{list(target.shape)} for {result.dtype}{list(result.shape)}")
        if target is result or isinstance(result, ShapeDtypeStruct):
            continue
        # An earlier copy may write over an array of the caller's.
        is_at_risk = bool(copies) and any(result is x for x in arguments)
        copies.append((_copy(result, on=mode) if is_at_risk else result, target))
    for source, target in copies:
        _copy(source, out=target, on=mode)


class KernelSequence(Kernel):
    """What a Kernel becomes once its function is seen to call several."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if active_trace.get():
            return self._call_in_trace(args, kwargs)
        return self._calls.run(self, args, kwargs)

    def _outputs(self, *_: Any) -> NoReturn:
        """Spares a trace that could only fail."""
        raise SeveralKernels
