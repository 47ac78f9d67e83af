"""Cuts autograd's graph into a forward and a backward one, and so decides what is saved and what is computed again."""

from __future__ import annotations

from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from ._graph import example_of, may_view, mutated_inputs, name_of

aten = torch.ops.aten


def partition(joint: GraphModule, *args: Any, num_fwd_outputs: int, **kwargs: Any) -> tuple[GraphModule, GraphModule]:
    for node in joint.graph.nodes:
        # Another kernel may add in another order, so the backward graph repeats a sum only if a checkpoint says so.
        if name_of(node) in ("sum", "mean", "var"):
            node.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)
        # Autograd detaches the results that it saves, and the partitioner would never compute those again.
        if node.target is aten.detach.default:
            node.target = aten.alias.default
    forward, backward = min_cut_rematerialization_partition(joint, *args, num_fwd_outputs=num_fwd_outputs, **kwargs)
    _save_old_values(forward.graph, num_fwd_outputs)
    _mark_recomputed(forward.graph, backward.graph)
    return forward, backward


def _shown(node: Node) -> Node:
    return _shown(node.all_input_nodes[0]) if may_view(node) else node


def _save_old_values(forward: Graph, results: int) -> None:
    """The partitioner takes an input to be there for the backward graph, even if the forward one changes it."""
    changed = mutated_inputs(forward).values()
    output = forward.output_node()
    values: Any = output.args[0]
    values = list(values)
    for n, saved in enumerate(values[results:], results):
        if isinstance(example_of(saved), torch.Tensor) and _shown(saved) in changed:
            with forward.inserting_before(output), example_of(saved).fake_mode:
                values[n] = forward.call_function(aten.clone.default, (saved,))
                values[n].meta["val"] = example_of(saved).clone()
    output.update_arg(0, tuple(values))


def _mark_recomputed(forward: Graph, backward: Graph) -> None:
    """What both graphs compute has readers in each that the other does not show."""
    shared = {node.name for node in forward.nodes} & {node.name for node in backward.nodes}
    for node in (*forward.nodes, *backward.nodes):
        node.meta["tandem_recomputed"] = node.name in shared
