"""Writes the Python function that runs a graph's steps. All is decided by then: it allocates, launches and frees."""

from __future__ import annotations

import functools
import math
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import sympy
import torch
from torch._C._dynamo.guards import _reinterpret_tensor
from torch.fx import GraphModule, Node

import tandem as td

from ._attention import NAMESPACE
from ._boxed import Boxed, boxed
from ._builder import LONGEST_ROW
from ._bundles import bundled
from ._checks import fail_unless, failure_of, new_flag
from ._deep_products import in_parts, may_be_deep
from ._fusion import fuse
from ._graph import example_of, needs_strides
from ._in_place import in_place
from ._launches import fused_launch, product_launch
from ._lowering import Lowering
from ._pitches import with_aligned_rows
from ._report import Fallback, Fused, GraphReport, publish
from ._sizes import Size, Sizes, product, source_of
from ._steps import Alias, Array, Call, Launch, Product, device_of
from ._terms import Buffer

# The distance between arrays that have no memory, so that they do not seem to share any.
STAND_IN_BYTES = 1 << 40


def _options_for(device: torch.device, options: td.Options) -> td.Options:
    """CUDA tensors run where they are, and CPU tensors in the interpreter unless `on` says otherwise."""
    return {"on": "interp", **options} if device.type == "cpu" else {**options, "on": None}


def _target_of(device: torch.device) -> str | None:
    return _cuda_targets().get(str(device)) if device.type == "cuda" else None


@functools.cache
def _cuda_targets() -> dict[str, str | None]:
    return {device.mode: device.target for device in td.devices()}


def _with_strides(tensor: torch.Tensor, strides: tuple[int, ...]) -> torch.Tensor:
    """PyTorch's ops now and then give other strides than they promise while tracing, and so do saved-tensor hooks."""
    if all(
        size == 1 or ours == theirs for size, ours, theirs in zip(tensor.shape, strides, tensor.stride(), strict=True)
    ):
        return tensor
    result = tensor.new_empty_strided(tensor.shape, strides)
    distinct = tuple(slice(1 if stride == 0 else None) for stride in strides)
    result[distinct] = tensor[distinct]
    return result


def _materialized(gradient: torch.Tensor) -> torch.Tensor:
    """Autograd may pass zeros that have no memory, or a view that is yet to be negated."""
    if gradient._is_zerotensor():
        return torch.zeros(gradient.shape, dtype=gradient.dtype, device=gradient.device)
    return gradient.resolve_neg() if gradient.is_neg() else gradient


def _tuple(items: Iterable[str]) -> str:
    items = list(items)
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _sizes(sizes: Sizes) -> str:
    return _tuple(map(source_of, sizes))


def _plain_strides(array: Array) -> Sizes:
    """Axes of size 1 get the strides that they would have in a dense array, so that no layout looks odd for them."""
    strides = list(array.view.strides)
    for axis in reversed(range(len(strides))):
        if array.sizes[axis] == 1:
            strides[axis] = product(strides[axis + 1], array.sizes[axis + 1]) if axis + 1 < len(strides) else 1
    return tuple(strides)


def compile_graph(module: GraphModule, kind: str, options: td.Options, hints: Mapping[sympy.Symbol, int]) -> Boxed:
    program = _Program(module, kind, options, hints)
    program.compile_ahead()
    publish(program.report)
    return program.function()


def _schedule(lowering: Lowering, options: td.Options) -> list[Launch | Call]:
    hint = lowering.hint
    steps = fuse(lowering.steps, hint, options.get("invariant", False))
    steps = in_place(with_aligned_rows(steps, lowering.inputs, hint), lowering.inputs, hint)
    final: list[Any] = [
        fused_launch(x, hint) if isinstance(x, list) else product_launch(x) if isinstance(x, Product) else x
        for x in bundled(steps, hint)
    ]
    return final


class _Program:
    def __init__(self, module: GraphModule, kind: str, options: td.Options, hints: Mapping[sympy.Symbol, int]) -> None:
        self._module, self._options = module, options
        self._lowering = lowering = Lowering(module.graph, hints, options.get("invariant", False))
        self._order = {node: n for n, node in enumerate(module.graph.nodes)}
        self._names: dict[str, Any] = {"math": math, "torch": torch, "with_strides": _with_strides}
        self._names |= {"empty": torch.empty_strided, "view": _reinterpret_tensor, "materialized": _materialized}
        self._lines: list[str] = []
        self._entries: list[Fused | Fallback] = []
        self._launches: list[tuple[Launch, torch.device]] = []
        self._allocated = {*lowering.inputs, *lowering.flags.values()}

        steps = _schedule(lowering, options)
        last_use = {buffer: n for n, step in enumerate(steps) for buffer in (*step.writes, *step.reads)}
        # Kernels and views rest on the strides that tracing promised. PyTorch's other ops take a tensor as it comes.
        self._viewed = {
            x for step in steps if not isinstance(step, Call) or needs_strides(step.node) for x in step.reads
        }
        self._viewed |= {x.view.memory for step in steps if isinstance(step, Call) for x in step.aliases}
        if kind == "backward":  # Dynamo's guards check the inputs of the other graphs.
            for buffer in lowering.inputs:
                if buffer in self._viewed and buffer.name.startswith("_tangents"):
                    self._lines.append(f"{buffer.name} = materialized({buffer.name})")
                self._hold_to_strides(buffer)
        for device, flag in lowering.flags.items():
            self._lines.append(f"{flag.name} = {self._global('new_flag', new_flag(device))}()")
            last_use[flag] = len(steps)
        for n, step in enumerate(steps):
            if isinstance(step, Call):
                self._call(step)
            else:
                self._launch(step)
            dead = [buffer.name for buffer in dict.fromkeys((*step.reads, *step.writes)) if last_use[buffer] == n]
            if dead and step is not steps[-1]:
                self._lines.append(f"del {', '.join(dead)}")
        source = "def run(args):\n" + "".join(f"    {line}\n" for line in (*self._preamble(), *self._lines))
        self.report = GraphReport(kind, tuple(self._entries), source)

    def _preamble(self) -> list[str]:
        """Names the inputs and sizes. A call with a row that has outgrown one block goes to another program."""
        inputs, symbols = ", ".join(buffer.name for buffer in self._lowering.inputs), self._lowering.symbols
        lines = [f"[{inputs}] = args", *(f"{symbol} = {place}" for symbol, place in symbols.items())]
        if rows := dict.fromkeys(launch.growing_row for launch, _ in self._launches if launch.growing_row):
            lines += [f"if {' or '.join(map(_outgrown, rows))}:", f"    del {inputs}"]
            lines += [f"    return for_longer_rows({_sizes(tuple(symbols))})(args)"]
        return [*lines, "args.clear()"]

    def function(self) -> Boxed:
        longer: list[Boxed] = []
        module, kind, options, symbols = self._module, self.report.kind, self._options, self._lowering.symbols

        def for_longer_rows(sizes: tuple[int, ...]) -> Boxed:
            if not longer:
                longer.append(compile_graph(module, kind, options, dict(zip(symbols, sizes, strict=True))))
            return longer[0]

        self._names["for_longer_rows"] = for_longer_rows
        exec(compile(self.report.source, f"<tandem {self.report.kind} graph>", "exec"), self._names)
        return boxed(self._names.pop("run"))

    def compile_ahead(self) -> None:
        """Fills the disk cache from several threads, where the first call would compile one kernel after another."""
        jobs = {
            (launch.kernel, launch.outputs[0].sizes): (launch, target)
            for launch, device in self._launches
            if (target := _target_of(device))
        }
        if len(jobs) > 1:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(lambda job: self._compile(*job), jobs.values()))

    def _compile(self, launch: Launch, target: str) -> None:
        """Compiles a launch for the sizes of the first call. Nothing reads the arrays that stand in for its own."""
        hint = self._lowering.hint
        buffers = [array.view.memory for array in (*launch.inputs.values(), *launch.outputs)]
        origin = torch.empty(8, dtype=torch.uint8, device="cpu")

        def stand_in(array: Array) -> Any:
            sizes, strides = (tuple(map(hint, each)) for each in (array.sizes, _plain_strides(array)))
            buffer = array.view.memory
            start = buffers.index(buffer) * STAND_IN_BYTES // buffer.dtype.itemsize + hint(array.view.offset)
            return _reinterpret_tensor(origin.view(buffer.dtype), sizes, strides, start)

        arguments: dict[str, Any] = {name: stand_in(array) for name, array in launch.inputs.items()}
        arguments |= {name: hint(number) for name, number in launch.numbers.items()}
        outputs = tuple(map(stand_in, launch.outputs))
        launch.kernel.options(**self._options).compile(**arguments, out=outputs, target=target)

    def _global(self, stem: str, value: Any) -> str:
        name = f"{stem}_{len(self._names)}"
        self._names[name] = value
        return name

    # Kernels

    def _launch(self, launch: Launch) -> None:
        device = device_of(launch)
        for buffer in launch.writes:
            if buffer in self._allocated:
                continue
            self._allocated.add(buffer)
            where = f"dtype={buffer.dtype}, device={self._global('device', device)}"
            self._lines.append(f"{buffer.name} = empty({_sizes(buffer.sizes)}, {_sizes(buffer.strides)}, {where})")
        arguments = [f"{name}={self._array(array)}" for name, array in launch.inputs.items()]
        arguments += [f"{name}={source_of(number)}" for name, number in launch.numbers.items()]
        arguments.append(f"out={_tuple(map(self._array, launch.outputs))}")
        options = _options_for(device, self._options)
        kernel = launch.kernel.options(**options)
        function = in_parts(kernel, options) if may_be_deep(launch, options) else kernel
        self._lines.append(f"{self._global(launch.name, function)}({', '.join(arguments)})")
        self._launches.append((launch, device))
        ops = (str(node.target) for node in sorted(launch.origins, key=self._order.__getitem__) if not _picks(node))
        self._entries.append(Fused(launch.name, tuple(ops)))

    def _array(self, array: Array) -> str:
        buffer, strides = array.view.memory, _plain_strides(array)
        if (array.sizes, strides, array.view.offset) == (buffer.sizes, buffer.strides, 0):
            return buffer.name
        return self._view(buffer, array.sizes, strides, array.view.offset)

    def _view(self, buffer: Buffer, sizes: Sizes, strides: Sizes, offset: Size) -> str:
        return f"view({buffer.name}, {_sizes(sizes)}, {_sizes(strides)}, {source_of(offset)})"

    # PyTorch

    def _call(self, step: Call) -> None:
        node, name = step.node, step.buffer.name
        if node.op == "output":
            for flag in self._lowering.flags.values():
                self._lines.append(
                    f"{self._global('fail_unless', fail_unless)}({flag.name}, {failure_of(self._module.graph)!r})"
                )
            self._lines.append(f"return {self._argument(node.args[0], step)}")
            return
        if node.op == "get_attr":
            value = self._global("constant", operator.attrgetter(str(node.target))(self._module))
        else:
            arguments = [self._argument(x, step) for x in node.args]
            arguments += [f"**{self._argument(dict(node.kwargs), step)}"] if node.kwargs else []
            value = f"{self._global('op', node.target)}({', '.join(arguments)})"
        self._lines.append(f"{name} = {value}")
        self._hold_to_strides(step.buffer)
        if getattr(node.target, "namespace", None) == NAMESPACE:
            self._entries.append(Fused(str(node.target).split(".")[1], ("aten.scaled_dot_product_attention.default",)))
        elif step.reason and _holds_tensors([example_of(x) for x in (node, *step.inputs)]):
            self._entries.append(Fallback(str(node.target), step.reason))

    def _hold_to_strides(self, buffer: Buffer) -> None:
        if buffer in self._viewed and buffer.strides and self._lowering.is_known(*buffer.strides):
            name, strides = buffer.name, _sizes(buffer.strides)
            self._lines.append(f"if {name}.stride() != {strides}: {name} = with_strides({name}, {strides})")

    def _argument(self, x: Any, step: Call) -> str:
        if isinstance(x, Node):
            given = step.inputs[x]
            if isinstance(given, Alias):
                return self._view(given.view.memory, given.sizes, given.view.strides, given.view.offset)
            return given.name if isinstance(given, Buffer) else source_of(given)
        if isinstance(x, list):
            return f"[{', '.join(self._argument(item, step) for item in x)}]"
        if isinstance(x, tuple):
            return _tuple(self._argument(item, step) for item in x)
        if isinstance(x, dict):
            pairs = (f"{self._argument(key, step)}: {self._argument(item, step)}" for key, item in x.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(x, slice):
            return f"slice{self._argument((x.start, x.stop, x.step), step)}"
        return repr(x) if x is None or type(x) in (bool, int, str) else self._global("constant", x)


def _outgrown(row: tuple[tuple[int, Size], ...]) -> str:
    elements = " * ".join(f"max({side}, {source_of(size)})" for side, size in row)
    return f"{elements} > {max(LONGEST_ROW, math.prod(side for side, _ in row))}"


def _picks(node: Node) -> bool:
    return node.target is operator.getitem


def _holds_tensors(examples: Sequence[Any]) -> bool:
    return any(_holds_tensors(x) if isinstance(x, list | tuple) else isinstance(x, torch.Tensor) for x in examples)
