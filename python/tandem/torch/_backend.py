"""The backend that torch.compile calls with each graph."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

import tandem as td

from ._attention import lower_attention
from ._decompositions import decompositions
from ._graph import add_host_work, drop_empty_pieces, mutate_last
from ._partition import partition
from ._program import compile_graph


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
) -> Any:
    """`options` are those of a kernel's calls. `on` names the mode for CPU tensors, such as "checked"."""
    if mode != "default":
        raise ValueError(f"the tandem backend has no mode {mode!r}; leave mode out, or pass options")
    known = td.Options.__annotations__
    if unknown := sorted((options or {}).keys() - known.keys()):
        raise ValueError(f"the tandem backend has no option {unknown[0]!r}; it has {', '.join(known)}")
    if {"invariant", "invariant=1"} & set(os.environ.get("TANDEM_CONFIG", "").split()):
        options = {**(options or {}), "invariant": True}

    def compiler(kind: str, graph: GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
        for change in drop_empty_pieces, mutate_last, add_host_work:
            change(graph.graph)
        return compile_graph(graph, kind, cast(td.Options, options or {}), {})

    lower_attention(module, cast(td.Options, options or {}))
    return aot_autograd(
        inference_compiler=functools.partial(compiler, "inference"),
        fw_compiler=functools.partial(compiler, "forward"),
        bw_compiler=functools.partial(compiler, "backward"),
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
        partition_fn=partition,
    )(module, example_inputs)
