"""Turns a graph of ATen ops into steps.

A pointwise result stays a term for as long as it can, and views change the strides of its loads. It goes to memory when
PyTorch, a matrix product or the caller needs it, or when computing it again for each reader would cost more.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch._ops import OpOverload
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from ._builder import Builder, Value, view_of
from ._graph import (
    HOST_WORK,
    by_name,
    counts_from_storage,
    example_of,
    has_rule,
    is_mutation,
    is_update,
    may_overflow,
    may_view,
    must_round,
    name_of,
)
from ._kernels import DTYPES
from ._pointwise import ARITHMETIC, ON_CPU, PREDICATES, keeps_precision
from ._rules import PRODUCTS, RULES, Result, promoted
from ._sizes import Size, Sizes, canonical, may_overlap, sizes_of, strides_of, symbols_of
from ._steps import Alias, Call, Copy
from ._storing import is_costly, needs_memory
from ._terms import MOST_RANK, Buffer, Term, Unsupported, View, apply, cast, load, working_dtype
from ._views import SLICES, rearranged, sliced

# Their results have the strides and the offset of their first argument, whatever those are.
_KEEPING_STORAGE = frozenset({"copy", "slice_scatter", "select_scatter"})
_LOG_SOFTMAX = torch.ops.aten._log_softmax.default, torch.ops.aten._log_softmax_backward_data.default
_SIZES = (torch.SymInt, int)
# What the ops of the prims namespace call the arguments that the rules know by ATen's names.
_ARGUMENT_NAMES = {"self": "x", "input": "x", "inp": "x", "a": "x", "dims": "dim"}


class Lowering:
    """`steps` ends with a call for the graph's output. `symbols` says where the inputs hold each dynamic size.

    The steps suit the sizes in `hints`, or else those that the graph was traced with."""

    def __init__(self, graph: Graph, hints: Mapping[sympy.Symbol, int], invariant: bool) -> None:
        self.inputs: list[Buffer] = []
        self.symbols: dict[sympy.Symbol, str] = {}
        self._hints = {symbol: sympy.Integer(size) for symbol, size in hints.items()}
        self._builder = Builder(self.hint, invariant)
        self.steps, self.flags = self._builder.steps, self._builder.flags
        self._values: dict[Node, Value | tuple[Term, ...]] = {}
        self._origins: dict[Node, frozenset[Node]] = {}
        self._homes: dict[Node, View] = {}
        self._objects: dict[Node, Any] = {}
        self._bases: dict[Node, Node] = {}
        self._is_settled = False
        self._has_storage_offsets = any(map(counts_from_storage, graph.nodes))
        for node in graph.nodes:
            self._visit(node)

    def hint(self, size: Size) -> int:
        return size if isinstance(size, int) else int(size.xreplace(self._hints))

    def _visit(self, node: Node) -> None:
        if node.op == "placeholder":
            self._add_input(node)
        elif is_mutation(node):
            self._mutate(node)
        elif node.op != "call_function" or node.target in HOST_WORK:
            self._leave_to_torch(node, "")
        elif isinstance(example_of(node), torch.SymInt) and self.is_known(example_of(node)):
            self._objects[node] = canonical(example_of(node))
        elif base := self._viewed(node):
            self._bases[node] = self._bases.get(base, base)
        elif node.target is operator.getitem:
            self._pick(node)
        else:
            try:
                self._lower(node)
            except Unsupported as refusal:
                self._leave_to_torch(node, str(refusal))

    # Inputs, and what stays with PyTorch

    def _add_input(self, node: Node) -> None:
        buffer, example = self._hold(node), example_of(node)
        self.inputs.append(buffer)
        if any(is_update(user) and user.args[0] is node for user in node.users):
            self._builder.updated.add(buffer)
        places = [(example, buffer.name)]
        if isinstance(example, torch.Tensor) and example.layout == torch.strided:
            places = [(size, f"{buffer.name}.size({axis})") for axis, size in enumerate(example.shape)]
            places += [(stride, f"{buffer.name}.stride({axis})") for axis, stride in enumerate(example.stride())]
        for size, place in places:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.hint is not None:
                self.symbols.setdefault(size.node.expr, place)
                self._hints.setdefault(size.node.expr, sympy.Integer(size.node.hint))

    def _hold(self, node: Node) -> Buffer:
        """The variable for an object that PyTorch made."""
        example = example_of(node)
        buffer = Buffer(f"_{node.name}", torch.uint8, torch.device("meta"), (), ())
        if isinstance(example, torch.Tensor) and example.layout == torch.strided and not example.is_nested:
            buffer = Buffer(buffer.name, example.dtype, example.device, sizes_of(example), strides_of(example))
            self._homes[node] = view_of(buffer, buffer.sizes, buffer.strides)
        self._objects[node] = buffer
        return buffer

    def _leave_to_torch(self, node: Node, reason: str) -> None:
        inputs = {source: self._object(source) for source in node.all_input_nodes}
        self.steps.append(Call(node, reason, self._hold(node), inputs))

    def _object(self, node: Node) -> Any:
        """What stands for a node among the arguments of a call."""
        if node not in self._objects:
            example, home = example_of(node), self._home(node)
            is_view = node in self._bases
            self._objects[node] = (
                Alias(sizes_of(example), home.restrided(strides_of(example))) if is_view else home.buffer
            )
        return self._objects[node]

    def is_known(self, *sizes: Any) -> bool:
        return all(symbols_of(canonical(size)) <= self.symbols.keys() for size in sizes)

    def _objection(self, example: Any) -> str | None:
        """Why no kernel can take or give such a thing."""
        if isinstance(example, list | tuple):
            return next(filter(None, map(self._objection, example)), None)
        if isinstance(example, _SIZES):
            return None if self.is_known(example) else "it has a size that depends on data"
        if not isinstance(example, torch.Tensor):
            return f"it has a {type(example).__name__}"
        if example.dtype not in DTYPES:
            return f"it has the dtype {example.dtype}"
        if example.layout != torch.strided or example.is_nested or example.is_neg():
            return "it has a tensor that is not plainly strided"
        if example.device.type not in ("cpu", "cuda"):
            return f"it has a tensor on {example.device}"
        if example.dim() > MOST_RANK:
            return f"it has more than {MOST_RANK} axes"
        if not self.is_known(*example.shape, *example.stride()):
            return "it has a size that depends on data"
        return "it has an empty tensor" if any(self.hint(size) == 0 for size in sizes_of(example)) else None

    # Updates of inputs

    def _mutate(self, node: Node) -> None:
        if not self._is_settled:
            self._settle(node)
        if not self._can_update(node):
            self._leave_to_torch(node, "it changes its argument")
            return
        target, source = node.all_input_nodes
        self._homes[node] = new = self._builder.successor(self._homes[target])
        self.steps.append(Copy(sizes_of(example_of(target)), self._home(source), new, frozenset([node])))

    def _can_update(self, node: Node) -> bool:
        if not is_update(node) or len(node.all_input_nodes) != 2:
            return False
        old, new = map(example_of, node.all_input_nodes)
        if self._objection([old, new]) or (sizes_of(old), old.dtype, old.device) != (
            sizes_of(new),
            new.dtype,
            new.device,
        ):
            return False
        return not may_overlap(sizes_of(old), strides_of(old), self.hint)

    def _settle(self, first: Node) -> None:
        """Before any input changes, stores what the results and the mutations need."""
        self._is_settled = True
        rest = list(itertools.dropwhile(lambda node: node is not first, first.graph.nodes))
        for node in rest[-1], *rest[:-1]:
            for source in node.all_input_nodes:
                if source not in rest and self._bases.get(source, source) not in self._objects:
                    self._settle_source(source, node)

    def _settle_source(self, source: Node, reader: Node) -> None:
        """A new value that only its input needs gets that input's strides, so that it can be written there."""
        is_lazy = self._bases.get(source, source) not in self._homes
        if is_lazy and self._can_update(reader) and len(source.users) == 1 and self._lazy(source):
            old = example_of(reader.all_input_nodes[0])
            self._homes[source] = self._store(source, sizes_of(old), strides_of(old))
        else:
            self._home(source)

    # Views and memory

    def _viewed(self, node: Node) -> Node | None:
        """The node whose memory this one shows, if its own sizes, strides and offset say all about how."""
        base, target = node.args[0] if node.args else None, node.target
        if not isinstance(base, Node):
            return None
        if target is operator.getitem:
            return base if base in self._bases else None
        if not isinstance(target, OpOverload) or target.namespace not in ("aten", "prims"):
            return None
        if not may_view(node) or counts_from_storage(node):
            return None
        whole, example = example_of(base), example_of(node)
        is_list = isinstance(example, list | tuple)
        if self._objection([whole, example]) or (is_list and any(x.target is not operator.getitem for x in node.users)):
            return None
        fits = (
            view.dtype == whole.dtype and self.is_known(view.storage_offset() - whole.storage_offset())
            for view in (example if is_list else [example])
        )
        return base if all(fits) else None

    def _home(self, node: Node) -> View:
        """Where a node's tensor is in memory, with the strides that eager PyTorch gives it."""
        if node not in self._homes:
            example = example_of(node)
            sizes, strides = sizes_of(example), strides_of(example)
            if base := self._bases.get(node):
                offset = canonical(example.storage_offset() - example_of(base).storage_offset())
                self._homes[node] = view_of(self._home(base).memory, sizes, strides, offset)
            else:
                self._homes[node] = self._store(node, sizes, strides)
        return self._homes[node]

    def _store(self, node: Node, sizes: Sizes, strides: Sizes) -> View:
        b, value = self._builder, self._value(node)
        b.device, b.origins = example_of(node).device, self._origins[self._bases.get(node, node)]
        view = b.allocate(value.dtype, sizes, strides)
        b.store(value.term, sizes, view)
        return view

    def _value(self, node: Node) -> Value:
        example = example_of(node)
        lazy = None if self._bases.get(node, node) in self._homes else self._lazy(node)
        return lazy or Value(load(self._home(node)), sizes_of(example), example.dtype)

    def _lazy(self, node: Node) -> Value | None:
        """A value that is not in memory, or a view of one, if a term can say what that is."""
        base = self._bases.get(node, node)
        value = self._values[base]
        assert isinstance(value, Value)
        if seen := value if base is node else rearranged(value, example_of(base), example_of(node), self.hint):
            return seen
        op = node.all_input_nodes[0] if node.target is operator.getitem else node
        parent = op.all_input_nodes[0]
        if not (whole := self._lazy(parent)):
            return None
        if name_of(op) in SLICES:
            return sliced(whole, op, example_of(parent), example_of(node))
        return rearranged(whole, example_of(parent), example_of(node), self.hint)

    def _define(self, node: Node, x: Term, origins: frozenset[Node]) -> None:
        example = example_of(node)
        x = cast(x, example.dtype) if self._rounds(node) else x
        self._values[node], self._origins[node] = Value(x, sizes_of(example), example.dtype), origins
        if needs_memory(node) or is_costly(node, x, self.inputs):
            self._home(node)

    def _rounds(self, node: Node) -> bool:
        """What is stored is rounded, so for invariance all must be: another batch or graph stores other values."""
        return self._builder.invariant or must_round(node)

    # Ops

    def _pick(self, node: Node) -> None:
        source, place = node.args
        assert isinstance(source, Node)
        results = self._values.get(source)
        if isinstance(results, tuple) and isinstance(place, int):
            self._define(node, results[place], self._origins[source])
        else:
            self._leave_to_torch(node, "")

    def _lower(self, node: Node) -> None:
        name, example = name_of(node), example_of(node)
        if not has_rule(node):
            raise Unsupported("tandem has no rule for it")
        examples = [example_of(source) for source in node.all_input_nodes]
        if objection := self._objection([example, *examples]):
            raise Unsupported(objection)
        first = example[0] if isinstance(example, list | tuple) else example
        if not isinstance(first, torch.Tensor) or node.kwargs.get("pin_memory") or "out" in node.kwargs:
            raise Unsupported("it gives no new plain tensor")
        if any(isinstance(x, torch.Tensor) and x.device != first.device for x in examples):
            raise Unsupported("its tensors are on several devices")
        if any(isinstance(x, torch.Tensor) and self._may_broadcast_by_guard(x, first) for x in examples):
            raise Unsupported("it may broadcast a dynamic size that is 1")
        if name in _KEEPING_STORAGE and self._has_storage_offsets:
            raise Unsupported("as_strided may need the copy at its offset in a storage")
        if name in _KEEPING_STORAGE and may_overlap(sizes_of(first), strides_of(first), self.hint):
            raise Unsupported("the elements of its result overlap")

        args, kwargs = map_arg((node.args, node.kwargs), self._argument)
        assert isinstance(node.target, OpOverload)
        given = by_name(node.target, args, kwargs)
        if name not in ("arange", "iota") and may_overflow(node.target, given, first.dtype):
            raise Unsupported("it has a number that its dtype may not hold")
        bases = (self._bases.get(source, source) for source in node.all_input_nodes)
        lazy = (self._origins.get(base, ()) for base in bases if base not in self._homes)
        b, is_rounded = self._builder, name in PRODUCTS and self._rounds(node)
        out = Result(sizes_of(first), strides_of(first), first.dtype, is_rounded, needs_memory(node))
        b.device, b.origins = first.device, frozenset([node]).union(*lazy)
        if name in RULES:
            result = RULES[name](b, out, **{_ARGUMENT_NAMES.get(key, key): x for key, x in given.items()})
        else:
            result = _pointwise(node, out, given)
        if isinstance(result, tuple):
            self._values[node], self._origins[node] = result, b.origins
        elif isinstance(result, View):
            self._homes[node] = result
        else:
            self._define(node, result, b.origins)

    def _may_broadcast_by_guard(self, operand: torch.Tensor, result: torch.Tensor) -> bool:
        """A formula such as n // 2 stays one, even where a guard holds it to 1."""
        pairs = zip(sizes_of(operand)[::-1], sizes_of(result)[::-1], strict=False)
        return any(size not in (1, wanted) and self.hint(size) == 1 for size, wanted in pairs)

    def _argument(self, node: Node) -> Any:
        return self._value(node) if isinstance(example_of(node), torch.Tensor) else canonical(example_of(node))


def _pointwise(node: Node, out: Result, given: dict[str, Any]) -> Term:
    name, dtype, is_on_cpu = name_of(node), out.dtype, example_of(node).is_cpu
    if name in PREDICATES:
        examples: Any = map_arg(node.args, example_of)
        dtype = elementwise_dtypes(*examples, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH)[1]

    def operand(x: Any, place: int) -> Term:
        is_scalar = not isinstance(x, Value) or not x.sizes
        is_wide = is_scalar and keeps_precision(name, place, is_on_cpu)
        return promoted(x, working_dtype(dtype) if is_wide else dtype, out.sizes)

    if name == "exp" and dtype == torch.float32 and node.meta.get("original_aten") in _LOG_SOFTMAX:
        # Its argument is a rounded difference, which is off by as much as the quick form is.
        return apply("exp_approx", operand(given["self"], 0))
    assert isinstance(node.target, OpOverload)
    schema = node.target._schema.arguments
    operands = [given[x.name] for x in schema if not x.kwarg_only or x.name == "alpha"]
    options = {x.name: given[x.name] for x in schema if x.kwarg_only and x.name != "alpha"}
    rule = (is_on_cpu and ON_CPU.get(name)) or ARITHMETIC.get(name) or PREDICATES[name]
    result: Term = rule(*(None if x is None else operand(x, n) for n, x in enumerate(operands)), dtype=dtype, **options)
    return result
