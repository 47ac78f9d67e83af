"""Runs the launches of one compiled kernel."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import torch

import tandem as td
from tandem import _native

from . import _findings, _settings, _unwritten
from ._call import Call, kernel_for
from ._function import Function
from ._layout import STRAYS, Layout

_C: Any = torch._C
# While it is set, a launch is handed to it, with the function that would run the launch.
interceptor: ContextVar[Callable[[Call, Callable[[], None]], None] | None] = ContextVar("interceptor", default=None)


class Launch:
    """A launch of a Triton kernel as a call of tandem's: `kernel(**arguments)`.

    The arrays are flat, one for each storage. Each method runs on copies of them, and takes a call's `on=`."""

    def __init__(self, name: str, kernel: td.Kernel, arguments: Mapping[str, Any]) -> None:
        self.name, self.kernel, self.arguments = name, kernel, dict(arguments)

    def copy(self) -> Launch:
        """The same launch on copies of its arrays as they are now."""
        copies = {name: x.clone() if isinstance(x, torch.Tensor) else x for name, x in self.arguments.items()}
        return Launch(self.name, self.kernel, copies)

    def explain(self, target: str | None = None) -> str:
        return self.kernel.explain(**self.arguments, target=target)

    def emit(self, target: str = "ir") -> str:
        return self.kernel.emit(**self.arguments, target=target)

    def view(self) -> td.Picture:
        return self.kernel.view(**self.copy().arguments)

    def assert_same(self, **options: Any) -> None:
        """Takes the options of `tandem.assert_same`."""
        td.assert_same(self.kernel, **self.copy().arguments, **options)


def _leaves(name: str, triton_type: Any, arg: Any) -> Iterator[tuple[str, str, Any]]:
    """The parameters of TTIR that an argument comes to: their names, types and values."""
    if isinstance(triton_type, tuple):
        for n, (inner, value) in enumerate(zip(triton_type, arg, strict=True)):
            yield from _leaves(f"{name}[{n}]", inner, value)
    elif triton_type.startswith("tensordesc"):
        flags = [arg.padding == "nan", *([arg.round_f32_to_tf32] if hasattr(arg, "round_f32_to_tf32") else [])]
        yield name, "*", arg.base
        for n, number in enumerate([*arg.shape, *arg.strides, *flags, *arg.shape, *arg.strides]):
            yield f"{name}_{n}", "i64", number
    elif triton_type != "constexpr":
        yield name, triton_type, arg


def _on_stream(device: torch.device, stream: int) -> Any:
    if device.type != "cuda" or stream == _C._cuda_getCurrentRawStream(device.index):
        return contextlib.nullcontext()
    return torch.cuda.stream(torch.cuda.ExternalStream(stream, device) if stream else torch.cuda.default_stream(device))


class Launcher:
    """Triton makes one for each compiled kernel, and calls `launch` with the TTIR as the `function`."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._signature, self._metadata = source.signature, metadata
        types = list(source.signature.values())
        is_flat = not any(isinstance(each, tuple) or each.startswith("tensordesc") for each in types)
        # Where each parameter is among the arguments, if they need no flattening.
        self._positions = tuple(n for n, each in enumerate(types) if each != "constexpr") if is_flat else None
        self._function: Function | None = None
        self._kernels: dict[Layout, tuple[Layout, td.Kernel]] = {}
        self._plans: dict[Layout, object] = {}
        self._planned_for = _settings.current

    def launch(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        ttir: bytes,
        _: object,
        about: Any,
        enter: Any,
        leave: Any,
        *args: Any,
    ) -> None:
        if getattr(enter, "calls", enter):
            enter(about)
        if self._planned_for is not _settings.current:
            self._plans, self._planned_for = {}, _settings.current
        plans = None if _settings.observers or interceptor.get() else self._plans
        flat = args if self._positions is not None else tuple(leaf[2] for leaf in self._flattened(args))
        if x and y and z and not (plans and _native.relaunch(plans, flat, self._positions, x, y, z, stream)):
            with _C._DisableTorchDispatch(), _C.DisableTorchFunction():
                self._launch_afresh((x, y, z), stream, ttir, args)
        if getattr(leave, "calls", leave):
            leave(about)

    def _flattened(self, args: Sequence[Any]) -> list[tuple[str, str, Any]]:
        pairs = zip(self._signature.items(), args, strict=True)
        return [leaf for (name, triton_type), arg in pairs for leaf in _leaves(str(name), triton_type, arg)]

    def _launch_afresh(self, grid: Sequence[int], stream: int, ttir: bytes, args: Sequence[Any]) -> None:
        leaves = self._flattened(args)
        if not self._function:
            signature, fuses = [leaf[:2] for leaf in leaves], self._metadata.enable_fp_fusion
            self._function = Function(self._metadata.name, ttir.decode(), signature, fuses=fuses)
        call = Call(self._function, grid, [leaf[2] for leaf in leaves], is_checked=_settings.current.on == "checked")
        with _on_stream(call.device, stream), torch.no_grad():
            (interceptor.get() or (lambda _, run: run()))(call, functools.partial(self._run, call))

    def _run(self, call: Call) -> None:
        settings = _settings.current
        if call.layout not in self._kernels:
            self._kernels[call.layout] = call.layout, kernel_for(call.layout)
        layout, kernel = self._kernels[call.layout]
        stays_put = call.device.type == "cuda" and settings.on.startswith("cuda")
        kernel = kernel.options(on=None if stays_put else settings.on, **settings.options)
        arguments = call.arguments(layout)
        if call.addressed:
            call.addressed.copy_in()
        for observer in _settings.observers:
            observer(Launch(call.function.name, kernel, arguments))
        found = []
        if layout.is_checked:
            rules: dict[str, Any] = {"triton_rules": True, "poisoned": _unwritten.poisoned_operands(call)}
            kernel = kernel.options(**rules)
        try:
            kernel(**arguments)
        except td.FindingError as error:
            found = [_findings.reworded(finding, call) for finding in error.findings]
        if call.addressed:
            call.addressed.copy_out()
        if layout.is_checked:
            _unwritten.note_launch(call)
            found += _findings.strays(call, arguments[STRAYS].tolist()) if layout.watched else []
        elif not call.addressed and (stays_put or call.device.type == "cpu"):
            self._plans[layout] = call.plan(kernel)
        _findings.report(found, call.function.name)
