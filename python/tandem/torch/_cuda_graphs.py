"""mode="reduce-overhead": replays each compiled graph as a CUDA graph, in the memory pools that Inductor's share."""

from __future__ import annotations

from typing import Any

import torch
from torch._dynamo.backends.cudagraphs import get_stack_traces
from torch._guards import TracingContext
from torch._inductor import cudagraph_trees
from torch._inductor.cudagraph_utils import get_placeholder_info
from torch._inductor.utils import count_tangents, get_first_incompatible_cudagraph_node
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from ._boxed import Boxed, boxed
from ._graph import HOST_WORK, example_of, mutated_inputs
from ._report import log


def _is_fixed_number(node: Node) -> bool:
    """Such as the 0 in `x[i] = 0`: a constant on the CPU, which the host only reads."""
    is_constant = node.op == "get_attr" or node.target is torch.ops.aten.lift_fresh_copy.default
    return is_constant and all(user.target in HOST_WORK or _is_fixed_number(user) for user in node.users)


def _devices(module: GraphModule) -> set[torch.device]:
    examples = tree_leaves(
        [example_of(node) for node in module.graph.nodes if node.users and not _is_fixed_number(node)]
    )
    return {x.device for x in examples if isinstance(x, torch.Tensor)}


def _obstacle(module: GraphModule) -> str | None:
    if len(_devices(module)) > 1:
        return "has tensors on several devices"
    node = get_first_incompatible_cudagraph_node(module)
    return node and f"waits for the GPU in {node.target}"


class CudaGraphs:
    """For one function's graphs. The backward one is captured only if the forward one is."""

    def __init__(self) -> None:
        self._device: int | None = None

    def replaying(self, run: Boxed, module: GraphModule, kind: str, examples: list[Any]) -> Boxed:
        gpus = [device.index for device in _devices(module) if device.type == "cuda"]
        if not gpus or (kind == "backward" and self._device is None):
            return run
        if obstacle := _obstacle(module):
            log.warning("a %s graph is not captured in a CUDA graph, since it %s", kind, obstacle)
            return self._uncaptured_backward(run) if kind == "backward" else run
        self._device = gpus[0]
        # What stays at one address needs no copy: parameters and marked tensors, and all that the forward graph saved.
        static = range(count_tangents(module)) if kind == "backward" else _static_inputs()
        replay: Any = cudagraph_trees.cudagraphify_impl(
            run,
            examples,
            static,
            device_index=self._device,
            is_backward=kind == "backward",
            is_inference=kind == "inference",
            stack_traces=get_stack_traces(module),
            placeholders=tuple(get_placeholder_info(module.graph)),
            mutated_input_idxs=tuple(mutated_inputs(module.graph)),
        )
        return boxed(replay)

    def _uncaptured_backward(self, run: Boxed) -> Boxed:
        """The pool has to hear that the step is over, or it would keep the forward graph's results for ever."""

        def backward(args: list[Any]) -> Any:
            assert self._device is not None
            if manager := cudagraph_trees.get_manager(self._device, create_if_none_exists=False):
                manager.set_to_running_backward()
            return run(args)

        return boxed(backward)


def _static_inputs() -> list[int]:
    context = TracingContext.try_get()
    return context.fw_metadata.static_input_indices if context and context.fw_metadata else []
