"""jax.random with its default generator, Threefry. A key's two words are held as one uint64, the first word low."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import tandem as td

from ._dtypes import held_as
from ._jaxpr import Equation, rule

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA


@rule("random_wrap")
def _packed(e: Equation, words: td.Value) -> td.Value:
    return words[..., 0].astype(held_as(e.result.dtype)) | words[..., 1].astype(td.uint64) << 32


@rule("random_unwrap")
def _words(e: Equation, key: td.Value) -> td.Value:
    return td.stack([key.astype(td.uint32), (key >> 32).astype(td.uint32)], -1)


@rule("random_seed")
def _seed(e: Equation, seeds: td.Value, *, impl: Any) -> td.Value:
    return _packed(e, e.expand(impl.seed, seeds, mapped_axes=seeds.ndim))


@rule("random_split")
def _split(e: Equation, key: td.Value, *, shape: Sequence[int]) -> td.Value:
    return _packed(e, e.expand(lambda x: e.result.dtype._impl.split(x, shape), _words(e, key), mapped_axes=key.ndim))


@rule("random_fold_in")
def _fold_in(e: Equation, key: td.Value, data: td.Value) -> td.Value:
    key, data = (td.broadcast_to(x, e.result.shape) for x in (key, data))
    return _packed(e, e.expand(e.result.dtype._impl.fold_in, _words(e, key), data, mapped_axes=key.ndim))


@rule("random_bits")
def _bits(e: Equation, key: td.Value, *, bit_width: int, shape: Sequence[int]) -> Any:
    generator = e.eqn.invars[0].aval.dtype._impl
    return e.expand(lambda x: generator.random_bits(x, bit_width, shape), _words(e, key), mapped_axes=key.ndim)


@rule("iota_2x32_shape")
def _counters(e: Equation, *, shape: Sequence[int]) -> list[td.Value]:
    return [td.zeros(shape, td.uint32), td.arange(math.prod(shape), dtype=td.uint32).reshape(shape)]


@rule("threefry2x32")
def _threefry(e: Equation, key0: td.Value, key1: td.Value, x: td.Value, y: td.Value) -> list[td.Value]:
    """td.random_bits is this function too, but gives only the XOR of its two words."""
    keys = key0, key1, key0 ^ key1 ^ _PARITY
    x, y = x + key0, y + key1
    for n in range(1, 6):
        for count in _ROTATIONS[(n - 1) % 2]:
            x = x + y
            y = x ^ (y << count | y >> 32 - count)
        x, y = x + keys[n % 3], y + keys[(n + 1) % 3] + n
    return [td.broadcast_to(word, e.result.shape) for word in (x, y)]
