"""The memory behind a launch's pointers. A pointer may reach all of its tensor's storage."""

from __future__ import annotations

import gc
import itertools
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import tandem as td

_C: Any = torch._C
_LOWEST_ADDRESS = 1 << 20  # a smaller number is not looked for
_ALIGNMENT = 256


@dataclass(frozen=True)
class Span:
    start: int
    size: int
    device: torch.device

    @classmethod
    def of(cls, storage: torch.UntypedStorage) -> Span:
        return cls(storage.data_ptr(), storage.nbytes(), storage.device)

    @property
    def end(self) -> int:
        return self.start + self.size

    def meets(self, other: Span) -> bool:
        return self.start < other.end and other.start < self.end

    def joined(self, other: Span) -> Span:
        start = min(self.start, other.start)
        return Span(start, max(self.end, other.end) - start, self.device)

    def flat(self, dtype: td.DType) -> torch.Tensor:
        """A tensor that does not own the memory, and of which autograd knows nothing."""
        storage = _C._construct_storage_from_data_pointer(self.start, self.device, self.size)
        tensor = torch.empty(0, dtype=getattr(torch, dtype.name), device=self.device)
        return tensor.set_(storage, 0, (self.size // dtype.itemsize,))


@dataclass(frozen=True)
class Pointer:
    """An argument."""

    address: int
    tensor: torch.Tensor

    @classmethod
    def of(cls, argument: Any) -> Pointer | None:
        """Triton takes a tensor, an address, or anything with a data_ptr, such as `triton.reinterpret` gives."""
        tensor = argument
        while not isinstance(tensor, torch.Tensor | None):
            tensor = getattr(tensor, "base", None)
        address = argument if isinstance(argument, int) else 0 if argument is None else argument.data_ptr()
        if tensor is not None:
            return cls(address or tensor.untyped_storage().data_ptr(), tensor)
        if not address:
            return cls(0, torch.empty(0))
        owners = tensors_at([address])
        return cls(address, Span.of(owners[0].untyped_storage()).flat(td.uint8)) if owners else None

    @property
    def span(self) -> Span:
        return Span.of(self.tensor.untyped_storage())

    @property
    def extents(self) -> list[tuple[int, int]]:
        """The tensor's bytes as sizes and strides, the longest stride first; none if it fills its storage."""
        tensor, size = self.tensor, self.tensor.element_size()
        axes = [(size if tensor.numel() else 0, 1)]
        for stride, side in sorted(
            (stride * size, side) for stride, side in zip(tensor.stride(), tensor.shape, strict=True)
        ):
            inner_side, inner_stride = axes[-1]
            if side > 1 and stride >= inner_side * inner_stride > 0:
                is_run = stride == inner_side * inner_stride
                axes[-1:] = [(inner_side * side, inner_stride)] if is_run else [axes[-1], (side, stride)]
            elif side > 1 and stride and inner_side:  # its elements overlap, so all between them counts
                axes = [(inner_side * inner_stride + (side - 1) * stride, 1)]
        return [] if axes == [(self.span.size, 1)] else axes[::-1]


_known: list[weakref.ref[torch.Tensor]] = []


def _owners(addresses: np.ndarray[Any, Any]) -> tuple[list[torch.Tensor], bool]:
    """One known tensor for each storage that holds some of the sorted addresses, and whether that is all of them."""
    owners, is_found = {}, np.zeros(len(addresses), bool)
    for tensor in (known() for known in _known):
        if tensor is not None and _C._has_storage(tensor) and (span := Span.of(tensor.untyped_storage())).size:
            first, last = np.searchsorted(addresses, [span.start, span.end + 1])
            if first < last:
                owners[span.start], is_found[first:last] = tensor, True
    return [owners[start] for start in sorted(owners)], bool(is_found.all())


def tensors_at(numbers: Iterable[int] | np.ndarray[Any, Any]) -> list[torch.Tensor]:
    """Tensors whose storages hold such of the numbers as are addresses, in the order of those addresses."""
    addresses = np.unique(np.asarray(numbers, np.int64))
    addresses = addresses[addresses >= _LOWEST_ADDRESS]
    owners, is_complete = _owners(addresses)
    if not is_complete:
        _known[:] = [weakref.ref(x) for x in gc.get_objects() if type(x) in (torch.Tensor, torch.nn.Parameter)]
        owners = _owners(addresses)[0]
    return owners


class Addressed:
    """The storages that a kernel may reach through a table of pointers. A launch copies them into one array."""

    def __init__(self, numbers: Sequence[int], tables: Sequence[torch.Tensor], device: torch.device) -> None:
        """A table may hold the address of another."""
        owners: list[torch.Tensor] = []
        while True:
            held = [
                x.reshape(-1).view(torch.int64) for x in (*tables, *owners) if x.dtype in (torch.int64, torch.uint64)
            ]
            found = tensors_at(np.concatenate([np.asarray(numbers, np.int64), *(x.cpu().numpy() for x in held)]))
            if len(found) <= len(owners):
                break
            owners = found
        self._owners = owners
        self._spans = [Span.of(x.untyped_storage()) for x in owners]
        rooms = (td.cdiv(span.size, _ALIGNMENT) * _ALIGNMENT for span in self._spans)
        *self._starts, size = itertools.accumulate(rooms, initial=0)
        self._copies = torch.empty(size, dtype=torch.uint8, device=device)
        self.span = Span.of(self._copies.untyped_storage())
        self.count = 1 << len(owners).bit_length()
        rows = [
            (0, 0, 0),
            *((span.start, span.size, start) for span, start in zip(self._spans, self._starts, strict=True)),
        ]
        rows += [(2**63 - 1, 0, 0)] * (self.count - len(rows))
        self.regions = torch.tensor(rows, device=device).T.flatten()

    def copy_of(self, span: Span) -> Span:
        """Where a storage is during the launch."""
        if span not in self._spans:
            return span
        return Span(self.span.start + self._starts[self._spans.index(span)], span.size, self.span.device)

    def copy_in(self) -> None:
        for span in self._spans:
            self.copy_of(span).flat(td.uint8).copy_(span.flat(td.uint8))

    def copy_out(self) -> None:
        for span in self._spans:
            span.flat(td.uint8).copy_(self.copy_of(span).flat(td.uint8))
