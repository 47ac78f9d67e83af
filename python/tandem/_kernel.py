"""Kernels: calling them, and looking at them."""

from __future__ import annotations

import functools
import inspect
import operator
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack, overload

import numpy as np

from . import _declare, _native
from ._arrays import ShapeDtypeStruct
from ._declare import Operand, Trace, active_trace
from ._dtypes import DTypeLike, by_code, code_of
from ._errors import ArgumentError, KernelError, SeveralKernels, noting
from ._reports import Device, Picture, Trial, Tuning
from ._values import Handle, Value, as_value, float_parameter, handle

if TYPE_CHECKING:
    from ._sequence import Calls

Path: TypeAlias = str | os.PathLike[str]
_OUTCOMES = ("timed", "unfit", "wrong", "untried")
_NUMBER = re.compile(r"(?:(?:typing\.)?Optional\[)?(int|bool|float)(?:\]| \| None)?")  # as an annotation
_RESERVED = re.compile(r"on|out\d*")  # by a call's keywords and its outputs


class Options(TypedDict, total=False):
    """The fields of td_call_options, and `find_non_finite` and `sample` of td_debug."""

    on: str | None  # "interp", "checked", "cuda[:N]", "opencl[:N]" or "sim:TARGET"
    like: str | None
    warps: int
    stages: int
    cluster: int
    split: int
    passes_off: str | None
    portable: bool
    overlap: bool | None  # None leaves it to the kernel
    watchdog: bool
    invariant: bool
    threads: int
    find_non_finite: bool
    sample: int


class Kernel(_native.Launcher):
    """A function of arrays, which returns its outputs as the same kind of array: `kernel(x, y)`.

    `out=` gives it arrays to write instead, and `on=` a mode. Other keywords are sizes, scalars and parameters. The
    methods take the arguments of a call; those that run nothing take a ShapeDtypeStruct for an array."""

    def __init__(
        self,
        program: _native.Program,
        inputs: Sequence[str],
        nones: Mapping[str, tuple[str, int]] | None = None,
        **options: Unpack[Options],
    ) -> None:
        """An argument that is None is left out, unless `nones` gives the name and the integer that stand for it."""
        self._program, self._inputs, self._nones, self._options = program, tuple(inputs), dict(nones or {}), options
        super().__init__(program, self._inputs, self._nones, **options)
        self._origin: Kernel | None = None  # of one that `options` made
        self._function: tuple[Callable[..., Any], str, Sequence[str] | None]  # that jit was given, its name and inputs

    def __repr__(self) -> str:
        return f"<tandem kernel {self._program.name}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """As with a function, a copy is the kernel itself, and a pickle is its global name."""
        if self._origin:
            return operator.methodcaller("options", **self._options), (self._origin,)
        return getattr(self, "__qualname__", self._program.name)

    def options(self, **options: Unpack[Options]) -> Kernel:
        """The same kernel, sharing all that is compiled, with these options for its calls."""
        merged: Options = {**self._options, **options}
        kernel = Kernel(self._program, self._inputs, self._nones, **merged)
        kernel._origin = self._origin or self
        return kernel

    def _call_traced(self, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Any:
        """The extension's last resort for arrays that it cannot read. None unless JAX is tracing one of them."""
        jax, kwargs = sys.modules.get("jax"), kwargs or {}
        if not jax or not any(isinstance(x, jax.core.Tracer) for x in (*args, *kwargs.values())):
            return None
        from .jax._ffi import call_traced

        return call_traced(self, args, kwargs)

    @functools.cached_property
    def _calls(self) -> Calls:
        from ._sequence import Calls

        return self._origin._calls if self._origin else Calls(*self._function)

    def _call_several(self, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Any:
        """The extension's answer to SeveralKernels."""
        from ._sequence import KernelSequence

        self.__class__ = (self._origin or self).__class__ = KernelSequence
        return self._calls.run(self, args, kwargs or {})

    def _call_in_trace(self, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Any:
        """What the extension makes of a call while a function is traced."""
        trace, kwargs = active_trace.get(), kwargs or {}
        takes_an_array = any(isinstance(x, Operand) for x in (*args, *kwargs.values()))
        if not trace or trace.is_in_call or not takes_an_array or (trace.outputs and not trace.results):
            raise KernelError(f"{self._program.name} is called while a kernel is traced; a body calls plain functions")
        if not trace.replay:
            raise SeveralKernels
        return trace.replay.kernel_call(self, args, kwargs)

    def _each(self, method: Callable[..., Any], args: Any, kwargs: Any, found: list[Any]) -> Any:
        """Adds what a method that runs nothing gives for each kernel of a call. Gives the shapes of the results."""
        try:
            shapes = tuple(ShapeDtypeStruct(shape, by_code[code]) for code, shape, _ in self._outputs(args, kwargs))
        except SeveralKernels:
            return self._calls.run(self, args, kwargs, lambda kernel, /, *a, **k: kernel._each(method, a, k, found))
        found.append(method(self, args, kwargs))
        return shapes[0] if len(shapes) == 1 and not self._program.gives_tuple else shapes

    def _updated(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The arguments that a call updates in place."""
        try:
            aliases = [alias for _, _, alias in self._outputs(tuple(args), kwargs) if alias]
        except SeveralKernels:
            found: list[list[Any]] = []
            self._each(Kernel._updated, tuple(args), kwargs, found)
            return [array for each in found for array in each]
        return [kwargs[name] if name in kwargs else args[self._inputs.index(name)] for name in aliases]

    def _texts(self, method: Callable[..., str], args: Any, kwargs: Any, target: str | None) -> str:
        try:
            return method(self, args, kwargs, target)
        except SeveralKernels:
            texts: list[str] = []
            self._each(lambda *call: method(*call, target), args, kwargs, texts)
            return "\n".join(texts)

    def output_shapes(self, /, *args: Any, **kwargs: Any) -> tuple[ShapeDtypeStruct, ...]:
        shapes = self._each(lambda *_: None, args, kwargs, [])
        return shapes if isinstance(shapes, tuple) else (shapes,)

    def emit(self, /, *args: Any, target: str = "ir", **kwargs: Any) -> str:
        """The source for a target such as "sm_90a" or "opencl", or the kernel's own text for "ir"."""
        return self._texts(Kernel._emit, args, kwargs, target)

    def explain(self, /, *args: Any, target: str | None = None, **kwargs: Any) -> str:
        """What the compiler did and why, and each slow path with the change that avoids it."""
        return self._texts(Kernel._explain, args, kwargs, target)

    def save(self, path: Path, /, *args: Any, **kwargs: Any) -> None:
        """Writes the trace for these arguments as a .td file, for td_kernel_load, `load_kernel` and the command."""
        self._save(args, kwargs, os.fsencode(path))

    def compile(self, /, *args: Any, target: str, **kwargs: Any) -> None:
        """Compiles for a CUDA target into the disk cache. It needs NVRTC, and no GPU."""
        self._each(lambda kernel, *call: kernel._compile(*call, target), args, kwargs, [])

    def prepare(self, /, *args: Any, **kwargs: Any) -> None:
        """Traces, compiles and loads all that the call would, and runs nothing: do this before capturing a graph."""
        self._prepare(args, kwargs)

    def view(self, /, *args: Any, **kwargs: Any) -> Picture:
        """Runs the call in the checked mode, and draws its blocks and findings."""
        return Picture(self._view(args, kwargs | {"on": "checked"}))

    def time(self, /, *args: Any, **kwargs: Any) -> float:
        """The seconds that the call takes on its device, with its inputs out of the cache."""
        return self._time(args, kwargs)

    def tune(
        self,
        /,
        *args: Any,
        space: str | Mapping[str, Sequence[int]],
        key: Sequence[str] = (),
        file: Path | None = None,
        budget: float = 0,
        **kwargs: Any,
    ) -> Tuning:
        """Checks and times each config of `space`, such as {"bm": [64, 128], "stages": [3, 4]}. From then on the
        fastest serves calls whose sizes, or those in `key`, round up to the same powers of two."""
        if not isinstance(space, str):
            space = " ".join(
                f"{name}={','.join(str(operator.index(n)) for n in values)}" for name, values in space.items()
            )
        sizes = key if isinstance(key, str) else ",".join(key)
        path = None if file is None else os.fspath(file)
        rows, best, bucket, kept_in, text = self._tune(args, kwargs, space, sizes or None, path, budget)
        trials = tuple(Trial(row[0], _OUTCOMES[row[1]], *row[2:]) for row in rows)
        return Tuning(trials[best], trials, bucket, kept_in, text)


def assert_same(
    kernel: Kernel | functools.partial[Any],
    /,
    *args: Any,
    exact: bool = False,
    atol: float | None = None,
    rtol: float | None = None,
    ulps: float | None = None,
    sample: int = 0,
    reproducer: Path | None = None,
    **kwargs: Any,
) -> Any:
    """Makes a call on its device and in the interpreter, and returns the device's results if the two agree.

    Else it raises DifferenceError, an AssertionError, which names the first op that differs. Each element's tolerance
    is derived from the kernel and the data, unless one is given or the bits must be `exact`. A keyword of the kernel's
    own that has one of these names goes in a partial: `functools.partial(ops.attention, exact=True)`."""
    __tracebackhide__ = True
    called: object = kernel
    if isinstance(kernel, functools.partial):
        called, args, kwargs = kernel.func, (*kernel.args, *args), kernel.keywords | kwargs
    if not isinstance(called, Kernel):
        raise TypeError(f"assert_same takes a kernel, such as jit and pallas_call make, not {called!r}")
    folder = None if reproducer is None else os.fspath(reproducer)
    has_tolerance = (atol, rtol, ulps) != (None, None, None)

    def compare(one: Kernel, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            return one._diff(args, kwargs, exact, has_tolerance, atol or 0, rtol or 0, ulps or 0, sample, folder)
        except SeveralKernels:
            return one._calls.run(one, args, kwargs, compare)

    return compare(called, *args, **kwargs)


def assert_invariant(kernel: Kernel, /, *args: Any, along: Mapping[str, int], **kwargs: Any) -> Any:
    """Makes a call and returns its results, if smaller batches of the same rows give the same bits.

    `along` gives the batch's axis for each operand that has one, by name: `{"x": 0, "out": 0}`. If a row's bits change,
    it raises DifferenceError, which names the ops whose order did."""
    __tracebackhide__ = True
    if not isinstance(kernel, Kernel):
        raise TypeError(f"assert_invariant takes a kernel, such as jit makes, not {kernel!r}")
    return kernel._check_invariance(args, kwargs, *along.items())


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return re.sub(r"\W", "", getattr(function, "__name__", ""), flags=re.ASCII) or "kernel"


def usable_names(names: Sequence[str]) -> list[str]:
    """Replaces the names that an operand cannot have."""
    is_usable = re.compile(rf"(?!({_RESERVED.pattern}|in\d+)$)[A-Za-z_]\w*", re.ASCII).fullmatch
    return [name if is_usable(name) and name not in names[:n] else f"in{n}" for n, name in enumerate(names)]


def _positional_names(function: Callable[..., Any]) -> list[str]:
    return [each.name for each in inspect.signature(function).parameters.values() if each.kind < each.VAR_POSITIONAL]


def _refuse_reserved(names: Iterable[str]) -> None:
    if taken := next(filter(_RESERVED.fullmatch, names), None):
        raise TypeError(
            f"a kernel cannot name a parameter {taken!r}: it returns its outputs, and calls take out= and on="
        )


def _operand(name: str) -> Operand:
    with noting(f"To take a number, a function under jit annotates {name!r} as float or int."):
        _native.operand_dtype(name)
    return Operand(name)


def _none_flag(parameter: inspect.Parameter) -> str | None:
    """The argument that tells a trace that this one is None, where leaving it out would give it another value."""
    cannot_be_none = parameter.annotation in (int, bool, float, "int", "bool", "float")
    return None if parameter.default is None or cannot_be_none else f"{parameter.name}_is_none"


def _argument(parameter: inspect.Parameter) -> Any:
    """What a function under jit gets for one of its parameters."""
    if (flag := _none_flag(parameter)) and _native.has(flag):
        return None
    name, default, is_class = parameter.name, parameter.default, isinstance(parameter.annotation, type)
    default = default.item() if isinstance(default, np.generic) else default
    stated = _NUMBER.fullmatch(parameter.annotation.__name__ if is_class else str(parameter.annotation))
    kind = stated[1] if stated else type(default).__name__
    if kind in ("int", "bool") and isinstance(default, int):
        value = _declare.param(name, default)
        return bool(value) if kind == "bool" else value
    if not _native.has(name):
        if default is parameter.empty:
            raise TypeError(f"the kernel's argument {name!r} is missing")
        return as_value(float(default)) if kind == "float" and isinstance(default, int | float) else default
    if kind in ("int", "bool"):
        return _argument(parameter.replace(default=0))
    return float_parameter(name) if kind == "float" else _operand(name)


def run_body(body: Callable[..., Any], *args: Any) -> Any:
    """Every trace starts in this frame, which _tensors.py hides from torch.compile."""
    return body(*args)


def _body(function: Callable[..., Any], inputs: Sequence[str] | None) -> Callable[[], tuple[int, bool, str | None]]:
    """What the extension calls to trace. It learns the outputs' count and form, and where calls ask to run."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.kind is not each.VAR_KEYWORD]
    if inputs is None and any(each.kind is each.VAR_POSITIONAL for each in parameters):
        raise TypeError("jit needs inputs=, the names of the arrays, for a function that takes *args")
    _refuse_reserved(each.name for each in parameters if inputs is None or each.kind is each.KEYWORD_ONLY)
    _refuse_reserved(inputs or ())
    # The extension keeps one answer for all traces, so they must agree.
    settled: dict[str, Any] = {}

    def body() -> tuple[int, bool, str | None]:
        if inputs is None:
            args = [_argument(each) for each in parameters if each.kind is not each.KEYWORD_ONLY]
        else:
            args = [_operand(name) if _native.has(name) else None for name in inputs]
            while args and args[-1] is None:
                args.pop()
        kwargs = {each.name: _argument(each) for each in parameters if each.kind is each.KEYWORD_ONLY}
        token = active_trace.set(trace := Trace())
        try:
            result = function(*args, **kwargs)
            for array in (*args, *kwargs.values()):
                if isinstance(array, Operand):
                    _declare.ensure_window(array)
        finally:
            active_trace.reset(token)
        results = result if isinstance(result, tuple | list) else [result]
        if result is not None and list(map(id, results)) != list(map(id, trace.results or trace.outputs)):
            if trace.results and all(isinstance(x, Operand) for x in results):
                raise SeveralKernels
            raise KernelError("a function under jit returns its kernel's outputs, in their order")
        if settled.setdefault("mode", trace.mode) != trace.mode:
            raise KernelError("under jit, `interpret` cannot differ between calls; choose a call's mode with on=")
        if len(trace.outputs) == 1 and settled.setdefault("wraps", results is result) != (results is result):
            raise KernelError(
                "a function under jit cannot return one output bare in one call and in a tuple in another"
            )
        return len(trace.outputs), settled.get("wraps", False), trace.mode

    return functools.partial(run_body, body)


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    name: str | None = None,
    inputs: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Kernel: ...
@overload
def jit(
    *, name: str | None = None, inputs: Sequence[str] | None = None, **options: Unpack[Options]
) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    inputs: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Any:
    """Makes a kernel of a function that declares its grid and windows itself, or that calls pallas_calls and kernels.

    The function is traced, and gets an Operand for each array, whose sizes are symbols: one trace serves all shapes.
    A parameter that is an int or a bool, by its annotation or its default, is a compile-time constant that the tuner
    can set; a float is a weak float that each call supplies. `inputs` names the arrays of a function that takes *args;
    one that a call leaves out ahead of another is None."""
    if function is None:
        return functools.partial(jit, name=name, inputs=inputs, **options)
    program = _native.kernel(_body(function, inputs), name or name_of(function))
    named = [x for x in inspect.signature(function).parameters.values() if inputs is None or x.kind is x.KEYWORD_ONLY]
    nones = {each.name: (flag, 1) for each in named if (flag := _none_flag(each))}
    kernel = Kernel(program, _positional_names(function) if inputs is None else inputs, nones, **options)
    kernel._function = function, name or name_of(function), inputs
    return functools.update_wrapper(kernel, function, updated=())


def _named_after(function: Callable[..., Any], kernel: Kernel) -> Kernel:
    """So that a template serves as a decorator. The function's signature is not the kernel's."""
    for attribute in "__module__", "__name__", "__qualname__", "__doc__":
        if hasattr(function, attribute):
            setattr(kernel, attribute, getattr(function, attribute))
    return kernel


def _template(function: Callable[..., Any], output_count: int) -> Callable[..., list[Handle]]:
    def body(*handles: Handle) -> list[Handle]:
        result = function(*map(Value, handles))
        results = result if isinstance(result, tuple | list) else [result]
        if len(results) != output_count:
            raise KernelError(f"the body gives {len(results)} results for {output_count} outputs; see output_dtypes")
        return [handle(as_value(x)) for x in results]

    return functools.partial(run_body, body)


def pointwise(
    function: Callable[..., Any],
    /,
    *,
    name: str | None = None,
    inputs: Sequence[str] | None = None,
    output_dtypes: Sequence[DTypeLike] = (None,),
    unpromoted: Sequence[str] = (),
    to_float: bool = False,
) -> Kernel:
    """Makes a kernel of a function of scalars, for arrays of any layout that broadcast together, and for numbers.

    Inputs but the `unpromoted` get a common dtype as in PyTorch, a float if `to_float`; floats narrower than float32
    arrive as float32. There is a result for each of `output_dtypes`, where None stands for the common dtype."""
    names = list(inputs or _positional_names(function))
    _refuse_reserved(names)
    if unknown := set(unpromoted) - set(names):
        raise ArgumentError(f"unpromoted names {unknown.pop()!r}, but the inputs are {', '.join(names)}")
    kept = sum({1 << names.index(each) for each in unpromoted})
    outputs = [f"out{n or ''}" for n in range(len(output_dtypes))]
    codes = [code_of(dtype) for dtype in output_dtypes]
    body = _template(function, len(outputs))
    program = _native.pointwise(body, name or name_of(function), names, outputs, codes, kept, to_float)
    return _named_after(function, Kernel(program, names))


def gemm_with(
    epilogue: Callable[..., Any],
    /,
    *,
    name: str | None = None,
    inputs: Sequence[str] | None = None,
    output_dtype: DTypeLike = None,
) -> Kernel:
    """Makes `kernel(a, b, *inputs)`, which is `epilogue(a @ b.mT, *inputs)` computed block by block.

    The product is float32 (float64 for float64, int32 for integers), and the inputs broadcast to its shape.
    The kernel takes the keywords of `ops.gemm` too; its `scale` and `bias` come ahead of the epilogue."""
    names = list(_positional_names(epilogue)[1:] if inputs is None else inputs)
    _refuse_reserved(names)
    if taken := sorted(set(names).intersection(_native.operator("gemm")[1])):
        raise TypeError(
            f"an epilogue cannot name a parameter {taken[0]!r}, which ops.gemm has and the kernel takes too"
        )
    program = _native.gemm(_template(epilogue, 1), name or name_of(epilogue), names, code_of(output_dtype))
    return _named_after(epilogue, Kernel(program, ["a", "b", *names]))


def load_kernel(path: Path, inputs: Sequence[str] = ()) -> Kernel:
    """A kernel from a .td file. It takes arrays by keyword, and those named in `inputs` by position too."""
    return Kernel(_native.load_kernel(os.fsencode(path)), inputs)


def devices() -> list[Device]:
    """All that can be opened here, the interpreter's two modes first."""
    return [Device(*row) for row in _native.devices()]


def use_tuning(path: Path) -> None:
    """Makes every kernel follow the fastest configs in a tuning file, and times nothing."""
    _native.use_tuning(os.fsencode(path))
