"""Questions about a graph of ATen ops, and the changes that it gets before it is lowered."""

from __future__ import annotations

import math
import operator
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from . import _indexing, _scatters, _windows  # noqa: F401 (they add their rules)
from ._pointwise import ARITHMETIC, PREDICATES
from ._rules import RULES
from ._terms import NARROW_FLOATS

_PRIMS = frozenset({"convert_element_type", "iota", "var", "fma", "clone", "signbit"})
_OTHER_VIEWS = frozenset({"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"})
_DIVISIONS = frozenset({"div", "floor_divide", "remainder", "fmod"})
# Ops in which an operand's last bit can decide much more than the result's: they jump, end their domain, or cancel.
_STEEP = {"floor", "ceil", "trunc", "round", "sign", "sgn", "floor_divide", "remainder", "fmod"}
_STEEP |= {"asin", "acos", "atanh", "var", "threshold"}
# The numbers that ATen converts without a check, so that they wrap around or become infinite.
_UNCHECKED_NUMBERS = frozenset({"self", "other"})


def example_of(node: Node) -> Any:
    return node.meta.get("val")


def dynamo_example_of(node: Node) -> Any:
    """In the graph that Dynamo gives, which is not yet one of ATen ops."""
    return node.meta.get("example_value")


def is_plain(x: Any) -> bool:
    is_fake = isinstance(x, torch._subclasses.FakeTensor) and not torch._C._functorch.is_functorch_wrapped_tensor(x)
    return is_fake and x.layout == torch.strided and not x.is_nested and x.device.type in ("cpu", "cuda")


def name_of(node: Node) -> str:
    """The name by which the rules know an op, or "" for one of another library."""
    if not isinstance(node.target, OpOverload):
        return ""
    name: str = node.target.overloadpacket.__name__
    return name if node.target.namespace == "aten" or (node.target.namespace == "prims" and name in _PRIMS) else ""


def has_rule(node: Node) -> bool:
    return any(name_of(node) in table for table in (RULES, ARITHMETIC, PREDICATES))


def may_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return True
    return isinstance(node.target, OpOverload) and (node.target.is_view or name_of(node) in _OTHER_VIEWS)


def is_mutation(node: Node) -> bool:
    """AOTAutograd leaves only those of the graph's inputs."""
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def mutated_inputs(graph: Graph) -> dict[int, Node]:
    """By their places among the graph's inputs."""
    targets = {node.args[0] for node in graph.nodes if is_mutation(node)}
    return {n: node for n, node in enumerate(graph.find_nodes(op="placeholder")) if node in targets}


def is_update(node: Node) -> bool:
    """Whether it gives an input its new value."""
    return node.target is torch.ops.aten.copy_.default and node.all_input_nodes[0].op == "placeholder"


def may_keep_inputs(node: Node) -> bool:
    """Whether a call may give back its arguments' memory, or read it later, as a collective does."""
    is_known = isinstance(node.target, OpOverload) and node.target.namespace in ("aten", "prims", "tandem")
    return node.target not in HOST_WORK and (not is_known or may_view(node) or is_mutation(node))


def counts_from_storage(node: Node) -> bool:
    """An as_strided with an offset. Calls may differ in where a tensor lies in its storage."""
    return "as_strided" in str(node.target) and bool(len(node.args) > 3 or node.kwargs)


def needs_strides(node: Node) -> bool:
    return may_view(node) or "as_strided" in name_of(node)


def readers_of(node: Node) -> list[Node]:
    """The nodes that use a node's elements, through views too."""
    users = [user for user in node.users if not isinstance(example_of(user), torch.SymInt)]
    return [reader for user in users for reader in (readers_of(user) if may_view(user) else [user])]


def by_name(op: OpOverload, args: Any, kwargs: Any) -> dict[str, Any]:
    """All of a call's arguments."""
    schema = op._schema.arguments
    defaults = {x.name: x.default_value for x in schema if x.has_default_value()}
    return defaults | dict(zip((x.name for x in schema), args, strict=False)) | dict(kwargs)


def may_overflow(op: OpOverload, given: dict[str, Any], dtype: torch.dtype) -> bool:
    """Whether a bound, a factor or a fill may lie beyond the dtype. Each op and device has its own answer to that."""
    numbers = [x.name for x in op._schema.arguments if "number" in str(x.type) and x.name not in _UNCHECKED_NUMBERS]
    if op is torch.ops.aten.masked_fill.Tensor:
        return not _holds(dtype, _limits(given["value"].dtype).max)
    return not all(_holds(dtype, given[name]) for name in numbers)


def _limits(dtype: torch.dtype) -> torch.finfo | torch.iinfo:
    if dtype.is_floating_point or dtype.is_complex:
        return torch.finfo(dtype)
    return torch.iinfo(torch.int8 if dtype == torch.bool else dtype)


def _holds(dtype: torch.dtype, number: Any) -> bool:
    if number is None or isinstance(number, complex) or dtype == torch.bool:
        return True
    limits = _limits(dtype)
    if not isinstance(number, int | float):
        return bool(limits.max >= torch.iinfo(torch.int64).max)
    return limits.min <= number <= limits.max or (dtype.is_floating_point and not math.isfinite(number))


# One value for all readers


def must_round(node: Node) -> bool:
    """A narrow float keeps the extra bits of f32 only on its way to a single reader that is as narrow, and smooth.

    Readers that saw different values would disagree: the gradient of a maximum would find no element equal to it."""
    dtype, readers = example_of(node).dtype, readers_of(node)
    if dtype not in NARROW_FLOATS:
        return False
    if len(readers) != 1 or node.meta.get("tandem_recomputed"):
        return True
    (reader,) = readers
    is_exponent = name_of(reader) == "pow" and isinstance(reader.args[1], Node)
    is_steep = name_of(reader) in _STEEP or is_exponent or reader.kwargs.get("rounding_mode") is not None
    return is_steep or getattr(example_of(reader), "dtype", None) != dtype


# Tidying


def drop_empty_pieces(graph: Graph) -> None:
    """A cache that starts as `torch.tensor([])` would send its first cat to PyTorch."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.cat.default):
        pieces: Any = node.args[0]
        dtype = example_of(node).dtype
        empty = [
            x for x in pieces if example_of(x).dtype == dtype and statically_known_true(example_of(x).numel() == 0)
        ]
        if 0 < len(empty) < len(pieces):
            node.update_arg(0, [x for x in pieces if x not in empty])
            for piece in dict.fromkeys(empty):
                _erase_if_unused(piece)


def _erase_if_unused(node: Node) -> None:
    if not node.users and not node.is_impure():
        sources = node.all_input_nodes
        node.graph.erase_node(node)
        for source in sources:
            _erase_if_unused(source)


def mutate_last(graph: Graph) -> None:
    """Every other op sees an input's first value, wherever it stands."""
    output = graph.output_node()
    for node in list(filter(is_mutation, graph.nodes)):
        if all(user is output for user in node.users):
            output.prepend(node)


# Work for the host


def _scalar_on(device: torch.device, scalar: torch.Tensor) -> Any:
    return torch.full((), scalar.item(), dtype=scalar.dtype, device=device)


def _check_divisor(divisor: torch.Tensor | int, dtype: torch.dtype) -> None:
    if not torch.as_tensor(divisor, device="cpu").to(dtype).all():
        raise RuntimeError("ZeroDivisionError")


HOST_WORK = (_scalar_on, _check_divisor)


def add_host_work(graph: Graph) -> None:
    moved: dict[tuple[Node, torch.device], Node] = {}
    for node in list(graph.nodes):
        if has_rule(node) and isinstance(result := example_of(node), torch.Tensor):
            with graph.inserting_before(node):
                if result.device.type == "cuda":
                    _move_scalars(node, result.device, moved)
                elif _may_divide_by_zero(node, result):
                    graph.call_function(_check_divisor, (node.args[1], result.dtype))


def _move_scalars(node: Node, device: torch.device, moved: dict[tuple[Node, torch.device], Node]) -> None:
    """Gives an op on a GPU its 0-d CPU tensors on that GPU. Dynamic graphs hold Python's floats in such tensors."""
    for source in node.all_input_nodes:
        scalar = example_of(source)
        if isinstance(scalar, torch.Tensor) and scalar.device.type == "cpu" and scalar.dim() == 0:
            if (source, device) not in moved:
                moved[source, device] = node.graph.call_function(_scalar_on, (device, source))
                with scalar.fake_mode:
                    moved[source, device].meta["val"] = torch.empty((), dtype=scalar.dtype, device=device)
            node.replace_input_with(source, moved[source, device])


def _may_divide_by_zero(node: Node, result: torch.Tensor) -> bool:
    """Eager mode raises for that on the CPU, if the operands are integers."""
    if name_of(node) not in _DIVISIONS or result.is_floating_point() or result.is_complex() or not result.is_cpu:
        return False
    divisor = node.args[1]
    is_safe = isinstance(divisor, int) and divisor % (1 << 8 * result.dtype.itemsize) != 0
    return not is_safe and not statically_known_true(result.numel() == 0)
