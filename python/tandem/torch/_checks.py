"""Reports an index that is out of range. A kernel skips that element and clears a flag, which the graph tests last.

A GPU tests its own flag, as it does eager's indices, so the host waits for nothing and CUDA graphs can capture it."""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph

from ._graph import name_of

_INDEXING = ("embedding", "index", "gather", "scatter")


class OutOfRangeError(IndexError, RuntimeError):
    """Eager mode raises one of the two, depending on the op."""


@functools.cache
def new_flag(device: torch.device) -> Callable[[], torch.Tensor]:
    """A failure ends CUDA for the process, so there one flag serves every call."""
    if device.type == "cpu":
        return lambda: torch.ones((), dtype=torch.int32, device=device)
    with unset_fake_temporarily(), torch.inference_mode(False):
        flag = torch.ones((), dtype=torch.int32, device=device)
    torch.cuda.current_stream(device).synchronize()  # later calls may be on any stream
    return lambda: flag


def failure_of(graph: Graph) -> str:
    names = (name_of(node) for node in graph.nodes)
    ops = sorted({name for name in names if name.removeprefix("_unsafe_").startswith(_INDEXING)})
    return f"an index is out of range in {' or '.join(ops)}; eager mode tells which"


def fail_unless(flag: torch.Tensor, message: str) -> None:
    if flag.is_cuda:
        torch._assert_async(flag, message)
    elif not flag:
        raise OutOfRangeError(message)
