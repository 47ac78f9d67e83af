"""Turns a graph of ATen ops into steps.

A pointwise result stays a term for as long as it can, and views change the strides of its loads. It goes to memory when
PyTorch, a matrix product or the caller needs it, or when computing it again for each reader would cost more.
"""

from __future__ import annotations

import operator
from typing import Any

import sympy
import torch
from torch._ops import OpOverload
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from ._builder import Builder, Value, view_of
from ._kernels import DTYPES
from ._pointwise import ARITHMETIC, PREDICATES
from ._rules import PRODUCTS, RULES, Result, promoted
from ._sizes import Size, Sizes, canonical, innermost_first, reshaped_strides, shared_pieces, symbols_of
from ._steps import Alias, Call
from ._terms import Buffer, Term, Unsupported, View, cast, in_order, load, restride, views_of, working_dtype

MOST_RANK = 8
# A term with more than these goes to memory if it has several readers, and with four times as many in any case.
SHARED_LOADS, SHARED_TERMS = 3, 16
_SIZES = (torch.SymInt, int)
# What the ops of the prims namespace call the arguments that the rules know by ATen's names.
_ARGUMENT_NAMES = {"self": "x", "input": "x", "inp": "x", "a": "x", "dims": "dim"}
_PRIMS = frozenset({"convert_element_type", "iota", "var", "fma", "clone", "signbit"})
_OTHER_VIEWS = frozenset({"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"})


def _example(node: Node) -> Any:
    return node.meta.get("val")


def _sizes(tensor: torch.Tensor) -> Sizes:
    return tuple(map(canonical, tensor.shape))


def _strides(tensor: torch.Tensor) -> Sizes:
    return tuple(map(canonical, tensor.stride()))


def _name(node: Node) -> str:
    """The name by which the rules know an op, or "" for one of another library."""
    if not isinstance(node.target, OpOverload):
        return ""
    name: str = node.target.overloadpacket.__name__
    return name if node.target.namespace == "aten" or (node.target.namespace == "prims" and name in _PRIMS) else ""


class Lowering:
    """`steps` ends with a call for the graph's output. `symbols` says where the inputs hold each dynamic size."""

    def __init__(self, graph: Graph) -> None:
        self.inputs: list[Buffer] = []
        self.symbols: dict[sympy.Symbol, str] = {}
        self._hints: dict[sympy.Symbol, int] = {}
        self._builder = Builder(self.hint)
        self.steps = self._builder.steps
        self._values: dict[Node, Value | tuple[Term, ...]] = {}
        self._origins: dict[Node, frozenset[Node]] = {}
        self._homes: dict[Node, View] = {}
        self._objects: dict[Node, Any] = {}
        self._bases: dict[Node, Node] = {}
        _move_scalars(graph)
        for node in graph.nodes:
            self._visit(node)

    def hint(self, size: Size) -> int:
        return size if isinstance(size, int) else int(size.xreplace(self._hints))

    def _visit(self, node: Node) -> None:
        if node.op == "placeholder":
            self._add_input(node)
        elif node.op != "call_function" or node.target is _scalar_on:
            self._leave_to_torch(node, "")
        elif isinstance(_example(node), torch.SymInt) and self._is_known(_example(node)):
            self._objects[node] = canonical(_example(node))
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
        buffer, example = self._hold(node), _example(node)
        self.inputs.append(buffer)
        places = [(example, buffer.name)]
        if isinstance(example, torch.Tensor) and example.layout == torch.strided:
            places = [(size, f"{buffer.name}.size({axis})") for axis, size in enumerate(example.shape)]
            places += [(stride, f"{buffer.name}.stride({axis})") for axis, stride in enumerate(example.stride())]
        for size, place in places:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.hint is not None:
                self.symbols.setdefault(size.node.expr, place)
                self._hints[size.node.expr] = sympy.Integer(size.node.hint)

    def _hold(self, node: Node) -> Buffer:
        """The variable for an object that PyTorch made."""
        example = _example(node)
        buffer = Buffer(f"_{node.name}", torch.uint8, torch.device("meta"), (), ())
        if isinstance(example, torch.Tensor) and example.layout == torch.strided and not example.is_nested:
            buffer = Buffer(buffer.name, example.dtype, example.device, _sizes(example), _strides(example))
            self._homes[node] = view_of(buffer, buffer.sizes, buffer.strides)
        self._objects[node] = buffer
        return buffer

    def _leave_to_torch(self, node: Node, reason: str) -> None:
        inputs = {source: self._object(source) for source in node.all_input_nodes}
        self.steps.append(Call(node, reason, self._hold(node), inputs))

    def _object(self, node: Node) -> Any:
        """What stands for a node among the arguments of a call."""
        if node not in self._objects:
            example, home = _example(node), self._home(node)
            is_view = node in self._bases
            self._objects[node] = Alias(_sizes(example), home.restrided(_strides(example))) if is_view else home.buffer
        return self._objects[node]

    def _is_known(self, *sizes: Any) -> bool:
        return all(symbols_of(canonical(size)) <= self.symbols.keys() for size in sizes)

    def _objection(self, example: Any) -> str | None:
        """Why no kernel can take or give such a thing."""
        if isinstance(example, list | tuple):
            return next(filter(None, map(self._objection, example)), None)
        if isinstance(example, _SIZES):
            return None if self._is_known(example) else "it has a size that depends on data"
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
        if not self._is_known(*example.shape, *example.stride()):
            return "it has a size that depends on data"
        return "it has an empty tensor" if any(self.hint(size) == 0 for size in _sizes(example)) else None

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
        if not _may_view(node):
            return None
        if "as_strided" in target.name() and (len(node.args) > 3 or node.kwargs):
            return None  # Its offset counts from the start of a storage, and calls may differ in that.
        whole, example = _example(base), _example(node)
        is_list = isinstance(example, list | tuple)
        if self._objection([whole, example]) or (is_list and any(x.target is not operator.getitem for x in node.users)):
            return None
        fits = (
            view.dtype == whole.dtype and self._is_known(view.storage_offset() - whole.storage_offset())
            for view in (example if is_list else [example])
        )
        return base if all(fits) else None

    def _home(self, node: Node) -> View:
        """Where a node's tensor is in memory, with the strides that eager PyTorch gives it."""
        if node not in self._homes:
            example = _example(node)
            sizes, strides = _sizes(example), _strides(example)
            if base := self._bases.get(node):
                offset = canonical(example.storage_offset() - _example(base).storage_offset())
                self._homes[node] = view_of(self._home(base).memory, sizes, strides, offset)
            else:
                self._homes[node] = self._store(node, sizes, strides)
        return self._homes[node]

    def _store(self, node: Node, sizes: Sizes, strides: Sizes) -> View:
        b, value = self._builder, self._value(node)
        if _name(node) in PRODUCTS and value.term.op == "load":
            result: View = value.term.detail
            return result
        b.device, b.origins = _example(node).device, self._origins.pop(node)
        view = b.allocate(value.dtype, sizes, strides)
        b.store(value.term, sizes, view)
        return view

    def _value(self, node: Node) -> Value:
        base, example = self._bases.get(node, node), _example(node)
        if base not in self._homes:
            value = self._values[base]
            assert isinstance(value, Value)
            if seen := value if base is node else self._seen_through(value, _example(base), example):
                return seen
        return Value(load(self._home(node)), _sizes(example), example.dtype)

    def _seen_through(self, value: Value, whole: torch.Tensor, view: torch.Tensor) -> Value | None:
        """A view of a value that is not in memory, if it reorders, reshapes or repeats all of it."""
        sizes, nowhere = _sizes(view), Buffer("", view.dtype, view.device, (), ())
        ours = view_of(nowhere, value.sizes, _strides(whole)).strides
        theirs = view_of(nowhere, sizes, _strides(view)).strides
        pieces = shared_pieces(value.sizes, innermost_first(ours, self.hint), sizes, innermost_first(theirs, self.hint))
        if pieces is None or canonical(view.storage_offset() - whole.storage_offset()) != 0:
            return None
        moved = {x.strides: reshaped_strides(x.strides, pieces, len(sizes)) for x in views_of([value.term])}
        if reshaped_strides(ours, pieces, len(sizes)) != theirs or None in moved.values():
            return None
        return Value(restride([value.term], lambda strides: moved[strides] or ())[0], sizes, value.dtype)

    def _readers(self, node: Node) -> list[Node]:
        """The nodes that use a node's elements, through views too."""
        users = [user for user in node.users if not isinstance(_example(user), torch.SymInt)]
        return [reader for user in users for reader in (self._readers(user) if _may_view(user) else [user])]

    def _define(self, node: Node, x: Term, origins: frozenset[Node]) -> None:
        example = _example(node)
        self._values[node], self._origins[node] = Value(x, _sizes(example), example.dtype), origins
        readers = self._readers(node)
        allowance = 1 if len(readers) > 1 else 4
        is_costly = len(views_of([x])) > SHARED_LOADS * allowance or len(in_order([x])) > SHARED_TERMS * allowance
        if is_costly or any(_name(reader) in PRODUCTS or not _has_rule(reader) for reader in readers):
            self._home(node)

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
        name, example = _name(node), _example(node)
        if not _has_rule(node):
            raise Unsupported("tandem has no rule for it")
        examples = [_example(source) for source in node.all_input_nodes]
        if objection := self._objection([example, *examples]):
            raise Unsupported(objection)
        first = example[0] if isinstance(example, list | tuple) else example
        if not isinstance(first, torch.Tensor) or node.kwargs.get("pin_memory") or "out" in node.kwargs:
            raise Unsupported("it gives no new plain tensor")
        if any(isinstance(x, torch.Tensor) and x.device != first.device for x in examples):
            raise Unsupported("its tensors are on several devices")

        args, kwargs = map_arg((node.args, node.kwargs), self._argument)
        lazy = (self._origins.get(self._bases.get(source, source), ()) for source in node.all_input_nodes)
        b, out = self._builder, Result(_sizes(first), _strides(first), first.dtype)
        b.device, b.origins = first.device, frozenset([node]).union(*lazy)
        assert isinstance(node.target, OpOverload)
        schema = node.target._schema.arguments
        given = {x.name: x.default_value for x in schema if x.has_default_value()}
        given |= dict(zip((x.name for x in schema), args, strict=False)) | dict(kwargs)
        if name in RULES:
            result = RULES[name](b, out, **{_ARGUMENT_NAMES.get(key, key): x for key, x in given.items()})
        else:
            operands = [given[x.name] for x in schema if not x.kwarg_only]
            result = _pointwise(node, out, operands, {x.name: given[x.name] for x in schema if x.kwarg_only})
        origins = frozenset() if isinstance(result, Term) and result.op == "load" and name in PRODUCTS else b.origins
        if isinstance(result, tuple):
            self._values[node], self._origins[node] = result, origins
        else:
            self._define(node, result, origins)

    def _argument(self, node: Node) -> Any:
        return self._value(node) if isinstance(_example(node), torch.Tensor) else canonical(_example(node))


def _scalar_on(device: torch.device, scalar: torch.Tensor) -> Any:
    return torch.full((), scalar.item(), dtype=scalar.dtype, device=device)


def _move_scalars(graph: Graph) -> None:
    """Gives ops on a GPU their 0-d CPU tensors on that GPU. Dynamic graphs hold Python's floats in such tensors."""
    moved: dict[tuple[Node, torch.device], Node] = {}
    for node in list(graph.nodes):
        device = getattr(_example(node), "device", None)
        if not _has_rule(node) or not device or device.type != "cuda":
            continue
        for source in node.all_input_nodes:
            scalar = _example(source)
            if isinstance(scalar, torch.Tensor) and scalar.device.type == "cpu" and scalar.dim() == 0:
                if (source, device) not in moved:
                    with graph.inserting_before(node), scalar.fake_mode:
                        moved[source, device] = graph.call_function(_scalar_on, (device, source))
                        moved[source, device].meta["val"] = torch.empty((), dtype=scalar.dtype, device=device)
                node.replace_input_with(source, moved[source, device])


def _may_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return True
    return isinstance(node.target, OpOverload) and (node.target.is_view or _name(node) in _OTHER_VIEWS)


def _has_rule(node: Node) -> bool:
    return any(_name(node) in table for table in (RULES, ARITHMETIC, PREDICATES))


def _pointwise(node: Node, out: Result, operands: list[Any], options: dict[str, Any]) -> Term:
    name, dtype = _name(node), out.dtype
    if name in PREDICATES:
        examples: Any = map_arg(node.args, _example)
        dtype = elementwise_dtypes(*examples, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH)[1]

    def operand(x: Any) -> Term:
        """A 0-d tensor keeps its precision beside narrow floats, as a number does."""
        return promoted(x, working_dtype(dtype) if isinstance(x, Value) and not x.sizes else dtype, out.sizes)

    terms = [None if x is None else operand(x) for x in operands]
    if name in PREDICATES:
        # A comparison is one place where the bits that narrow floats keep while they are fused would show.
        return PREDICATES[name](*(x and cast(x, dtype) for x in terms), dtype=dtype)
    return ARITHMETIC[name](*terms, dtype=dtype, **options)
