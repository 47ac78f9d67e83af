"""Memory from `torch.empty` that nothing has written.

In the checked mode such memory starts as a pattern of bits, so that whatever writes it, a kernel or PyTorch, also marks
it as written. The core reports a kernel that uses the pattern. This reports PyTorch's reading of it."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import tandem as td
from tandem import _native

from . import _findings, _settings
from ._call import Call
from ._storage import Span

_C: Any = torch._C
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_ALLOCATIONS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_COPIES = {"clone", "_to_copy", "copy_"}
# They take only some elements of an operand, so their result says which.
_SELECTIONS = {"where", "masked_fill", "tril", "triu", "index", "index_select", "gather", "masked_select", "take"}


@dataclass(eq=False)
class _Gap:
    """Elements that a launch has left unwritten."""

    kernel: str
    line: tuple[str, int] | None
    argument: str
    count: int
    first: tuple[int, ...]
    shape: tuple[int, ...]

    def finding(self, fate: str) -> td.Finding:
        message = (
            f'"{self.argument}" comes from torch.empty with the shape {self.shape}, and the kernel leaves {self.count} '
            f"of its elements unwritten, the first at {list(self.first)}; {fate}"
        )
        return _findings.finding("unwritten", self.kernel, self.line, self.argument, message)


# The storages that may hold the pattern, each with the gap that a kernel last left in it.
_poisoned: weakref.WeakKeyDictionary[torch.UntypedStorage, _Gap | None] = weakref.WeakKeyDictionary()
_unseen: dict[Any, None] = {}  # the gaps whose tensors nothing has looked at since, in order


def _pattern(size: int) -> int:
    return int.from_bytes(_native.POISON.to_bytes(8, "little", signed=True)[:size], "little", signed=True)


def _is_poison(x: torch.Tensor) -> torch.Tensor:
    """A narrow integer may be the pattern by chance, so it counts only if the eight bytes around it are."""
    size = x.element_size()
    if size > 2 or (size == 2 and x.is_floating_point()):
        return x.view(_BITS[min(size, 8)]) == _pattern(size)
    span = Span.of(x.untyped_storage())
    marks = torch.zeros(span.size // size, dtype=torch.bool, device=x.device)
    words = (span.flat(td.int64) == _pattern(8)).repeat_interleave(8 // size)
    marks[: len(words)] = words
    return marks.as_strided(x.shape, x.stride(), x.storage_offset())


def _tensors(tree: Any) -> Iterator[torch.Tensor]:
    for x in tree if isinstance(tree, list | tuple) else [tree]:
        if type(x) in (torch.Tensor, torch.nn.Parameter) and _C._has_storage(x) and not x.is_meta:
            yield x


def poisoned_operands(call: Call) -> int:
    """A bit for each operand that may hold the pattern."""
    for root, pointer in call.pointers.items():
        may_read = any(op.name != "tt.store" for op in call.function.accesses.get(root, ()))
        storage = pointer.tensor.untyped_storage()
        if may_read and storage in _poisoned and not (pointer.span.flat(td.int16) == _pattern(2)).any():
            _unseen.pop(_poisoned.pop(storage), None)
    roots = {root for root, pointer in call.pointers.items() if pointer.tensor.untyped_storage() in _poisoned}
    layout = call.layout
    return sum(1 << n for n, each in enumerate(layout.operands) if roots.intersection(layout.members(each.leader)))


def note_launch(call: Call) -> None:
    tensors = {root: x.tensor for root, x in call.pointers.items() if x.tensor.untyped_storage() in _poisoned}
    for tensor in tensors.values():
        _unseen.pop(_poisoned[tensor.untyped_storage()], None)
    for root in call.function.written.intersection(tensors):
        tensor, storage = tensors[root], tensors[root].untyped_storage()
        if (marks := _is_poison(tensor)).any():
            store = next(op for op in call.function.accesses[root] if op.name != "tt.load")
            first = torch.unravel_index(marks.flatten().to(torch.uint8).argmax(), tensor.shape) if tensor.ndim else ()
            name, where = call.function.parameters[root].name, tuple(map(int, first))
            gap = _Gap(call.function.name, store.line, name, int(marks.sum()), where, tuple(tensor.shape))
            _poisoned[storage], _unseen[gap] = gap, None
        elif not call.pointers[root].extents:
            _poisoned.pop(storage, None)


def take_unseen() -> list[td.Finding]:
    """The gaps in results that nothing has used or sliced since."""
    gaps = [gap for gap in _unseen if not _settings.current.waives("unwritten", gap.kernel)]
    _unseen.clear()
    return [gap.finding("it is returned so") for gap in gaps]


def _operands(op: Any, args: Any, kwargs: Any) -> Iterator[tuple[torch.Tensor, Any]]:
    """Each tensor that an op takes, with its parameter."""
    for n, parameter in enumerate(op._schema.arguments):
        for x in _tensors(args[n] if n < len(args) else kwargs.get(parameter.name)):
            yield x, parameter


def _judge(name: str, x: torch.Tensor, alias: Any, result: Any) -> None:
    """An op has taken a tensor that may hold the pattern. `alias` is set if the op views or writes it."""
    gap = _poisoned[x.untyped_storage()]
    if name in _COPIES and not alias and result.dtype == x.dtype:
        _poisoned.update((copy.untyped_storage(), gap) for copy in _tensors(result))
        return
    takes_form = name.startswith("new_") or name.endswith("_like") or name == "_unsafe_view"
    is_whole_view = alias and not alias.is_write and isinstance(result, torch.Tensor) and result.numel() >= x.numel()
    if gap is None or takes_form or is_whole_view:
        return
    _unseen.pop(gap, None)
    if not alias and _is_poison(result if name in _SELECTIONS else x).any():
        _findings.report([gap.finding(f"PyTorch's {name} then reads it")], gap.kernel)


class Watcher(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """That would import all of Dynamo. The end of this file does the same without."""
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        name = op.__name__.partition(".")[0]
        if name in _ALLOCATIONS:
            for x in _tensors(result):
                _poisoned[x.untyped_storage()] = None
                Span.of(x.untyped_storage()).flat(td.int16).fill_(_pattern(2))
        elif _poisoned and hasattr(op, "_schema"):
            for x, parameter in _operands(op, args, kwargs or {}):
                if x.untyped_storage() in _poisoned:
                    _judge(name, x, parameter.alias_info, result)
        return result


_frames = _C._dynamo.eval_frame
_frames.set_code_exec_strategy(
    Watcher.__torch_dispatch__.__code__,
    _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP),
)
