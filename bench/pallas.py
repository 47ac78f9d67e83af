"""JAX's own Pallas ops on tandem, against interpret=True on the CPU or against JAX's Triton back end on a GPU.

    python bench/pallas.py [NAME...]

It takes the best of several rounds of warm calls under jax.jit, and compares the results too. Confined to one core,
as by taskset, it counts processor time, which other programs disturb less than they do the clock."""

from __future__ import annotations

import functools
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl

import tandem.jax

warnings.simplefilter("ignore", DeprecationWarning)
from jax.experimental.pallas.ops.gpu import attention, layer_norm, paged_attention, rms_norm, softmax  # noqa: E402

Case = tuple[Callable[..., Any], list[Any]]
_HAS_ONE_CORE = jax.default_backend() == "cpu" and len(os.sched_getaffinity(0)) == 1
_random = np.random.default_rng(0)


def normal(dtype: Any, *shapes: tuple[int, ...]) -> list[jax.Array]:
    """Large arrays repeat a prime number of values, which is quicker than drawing them all."""
    drawn = (_random.standard_normal(1_000_003, np.float32).astype(dtype) for _ in shapes)
    return [jnp.asarray(np.resize(values, shape)) for values, shape in zip(drawn, shapes, strict=True)]


def with_gradient(case: Case) -> Case:
    function, arrays = case
    return (lambda cotangent, *xs: jax.vjp(function, *xs)[1](cotangent)), [arrays[0], *arrays]


def mha(shape: tuple[int, ...], **options: Any) -> Case:
    function = functools.partial(attention.mha, segment_ids=None, sm_scale=shape[-1] ** -0.5, **options)
    return function, normal(np.float16, shape, shape, shape)


def norm(op: Callable[..., Any], shape: tuple[int, ...], dtype: Any, **options: Any) -> Case:
    return functools.partial(op, **options), normal(dtype, shape, shape[-1:], shape[-1:])


def gemm(a: jax.Array, b: jax.Array) -> jax.Array:
    def kernel(a_ref: Any, b_ref: Any, out_ref: Any) -> None:
        @pl.when(pl.program_id(2) == 0)
        def _() -> None:
            out_ref[...] = jnp.zeros_like(out_ref)

        out_ref[...] += a_ref[...] @ b_ref[...]

    block = functools.partial(pl.BlockSpec, (128, 128))
    return pl.pallas_call(
        kernel,
        out_shape=a,
        grid=(len(a) // 128,) * 3,
        in_specs=[block(lambda i, j, k: (i, k)), block(lambda i, j, k: (k, j))],
        out_specs=block(lambda i, j, k: (i, j)),
        interpret=True,
    )(a, b)


def paged() -> Case:
    arrays = normal(np.float32, (4, 8, 64), (2, 256, 16, 64), (2, 256, 16, 64))
    tables, lengths = _random.permutation(256).reshape(4, 64).astype(np.int32), [1024, 700, 300, 900]
    function = functools.partial(paged_attention.paged_attention, k_splits=4, interpret=True)
    return function, [*arrays, jnp.asarray(tables), jnp.asarray(lengths)]


ON_CPU: dict[str, Callable[[], Case]] = {
    "softmax": lambda: (functools.partial(softmax.softmax, interpret=True), normal(np.float32, (1024, 1000))),
    "gemm": lambda: (gemm, normal(np.float32, (1024, 1024), (1024, 1024))),
    "layer_norm": lambda: norm(layer_norm.layer_norm, (1, 512, 768), np.float32, interpret=True),
    "paged_attention": paged,
    "attention": lambda: mha((1, 1024, 4, 64), causal=True, interpret=True),
    "attention_grad": lambda: with_gradient(ON_CPU["attention"]()),
}
ON_GPU: dict[str, Callable[[], Case]] = {
    "attention_64": lambda: mha((4, 4096, 16, 64)),
    "attention_128_causal": lambda: mha((4, 4096, 8, 128), causal=True),
    "attention_64_grad": lambda: with_gradient(ON_GPU["attention_64"]()),
    "attention_128_causal_grad": lambda: with_gradient(ON_GPU["attention_128_causal"]()),
    "softmax": lambda: (softmax.softmax, normal(np.float16, (32768, 4000))),
    "layer_norm": lambda: norm(layer_norm.layer_norm, (8, 4096, 4096), np.float16),
    "rms_norm": lambda: norm(rms_norm.rms_norm, (8, 4096, 4096), np.float16),
    "layer_norm_grad": lambda: with_gradient(ON_GPU["layer_norm"]()),
    "rms_norm_grad": lambda: with_gradient(ON_GPU["rms_norm"]()),
}


def measure(case: Case, calls: int) -> tuple[float, list[jax.Array]]:
    """The milliseconds of a call, and its results."""
    function, arrays = jax.jit(case[0]), case[1]
    results = jax.block_until_ready(function(*arrays))
    rounds, clock = [], time.process_time if _HAS_ONE_CORE else time.perf_counter
    for _ in range(5):
        start = clock()
        for _ in range(calls):
            results = function(*arrays)
        jax.block_until_ready(results)
        rounds.append((clock() - start) / calls * 1e3)
    return min(rounds), jax.tree.leaves(results)


def difference(ours: jax.Array, theirs: jax.Array) -> float:
    """The largest, as a share of the largest element, among the first million."""
    x, y = (np.asarray(each).reshape(-1)[:1_000_000].astype(np.float32) for each in (ours, theirs))
    return float(abs(x - y).max() / abs(y).max())


def main() -> None:
    is_gpu = jax.default_backend() == "gpu"
    cases, peer, calls = (ON_GPU, "Triton", 10) if is_gpu else (ON_CPU, "interpret=True", 1)
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}; ms on {peer}, ms on tandem, speed-up, difference")
    ratios = []
    for name in sys.argv[1:] or cases:
        case = cases[name]()
        tandem.jax.disable()
        theirs, expected = measure(case, calls)
        tandem.jax.enable("cuda" if is_gpu else "interp")
        ours, results = measure(case, calls)
        ratios.append(theirs / ours)
        worst = max(map(difference, results, expected))
        print(f"{name:26}{theirs:9.3f}{ours:9.3f}{ratios[-1]:7.2f}{worst:9.1e}", flush=True)
    print(f"mean {statistics.mean(ratios):.2f}, geometric mean {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
