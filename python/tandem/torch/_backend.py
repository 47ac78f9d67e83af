"""The backend that torch.compile calls with each graph."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as aot_config
from torch.fx import GraphModule

import tandem as td

from ._attention import lower_attention
from ._boxed import Boxed
from ._decompositions import decompositions
from ._graph import add_host_work, drop_empty_pieces, mutate_last
from ._overlaps import changed_inputs, or_uncompiled, unless_overlapping
from ._partition import partition
from ._program import compile_graph
from ._shrinks import respell_shrinks


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
) -> Any:
    """`options` are those of a kernel's calls. `on` names the mode for CPU tensors, such as "checked".

    The option `cuda_graphs` is the mode "reduce-overhead", for torch.compile takes a mode or options but not both."""
    if mode not in ("default", "reduce-overhead"):
        raise ValueError(f"the tandem backend has no mode {mode!r}; it has 'default' and 'reduce-overhead'")
    known = td.Options.__annotations__ | {"cuda_graphs": bool}
    if unknown := sorted((options or {}).keys() - known.keys()):
        raise ValueError(f"the tandem backend has no option {unknown[0]!r}; it has {', '.join(known)}")
    given = dict(options or {})
    if {"invariant", "invariant=1"} & set(os.environ.get("TANDEM_CONFIG", "").split()):
        given["invariant"] = True
    cuda_graphs = None
    if given.pop("cuda_graphs", mode == "reduce-overhead"):
        from ._cuda_graphs import CudaGraphs  # it loads much of Inductor

        cuda_graphs = CudaGraphs()

    changed: set[int] = set()

    def compiler(kind: str, graph: GraphModule, examples: Sequence[Any]) -> Boxed:
        for change in drop_empty_pieces, mutate_last, add_host_work:
            change(graph.graph)
        run = compile_graph(graph, kind, cast(td.Options, given), {})
        if cuda_graphs:
            run = cuda_graphs.replaying(run, graph, kind, list(examples))
        if kind != "backward":
            changed.update(changed_inputs(graph.graph))
        return unless_overlapping(run, graph.graph, changed) if changed and kind != "backward" else run

    for each in module.modules():
        if isinstance(each, GraphModule):
            lower_attention(each.graph, cast(td.Options, given))
            respell_shrinks(each.graph)
            each.recompile()
    compile_module = aot_autograd(
        inference_compiler=functools.partial(compiler, "inference"),
        fw_compiler=functools.partial(compiler, "forward"),
        bw_compiler=functools.partial(compiler, "backward"),
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
        partition_fn=partition,
    )
    # Else a result's gradient is copied into that result's strides, and is wrong where those overlap, as unfold's do.
    with aot_config.patch(guess_tangent_strides_as_outputs=False):
        compiled = compile_module(module, example_inputs)
    return or_uncompiled(compiled, module) if changed else compiled
