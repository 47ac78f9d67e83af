"""Triton versions of the examples' rotary embedding, cross-entropy and int4 GEMM, each at the best of some configs."""

import functools
from collections.abc import Callable, Mapping, Sequence

import torch
import triton
import triton.language as tl

Tensors = Mapping[str, torch.Tensor]
Config = tuple[int, ...]

chosen: dict[object, Config] = {}


def at_best(launch: Callable[[Tensors, Config], None], configs: Sequence[Config], t: Tensors) -> Callable[[], None]:
    key = launch, *(tensor.shape for tensor in t.values())
    if key not in chosen:
        chosen[key] = min(configs, key=lambda config: triton.testing.do_bench(lambda: launch(t, config), 1, 3))
    return functools.partial(launch, t, chosen[key])


@triton.jit
def rotary_kernel(
    x: tl.tensor, cos: tl.tensor, sin: tl.tensor, out: tl.tensor, heads: int, half: tl.constexpr, bh: tl.constexpr
) -> None:
    token, head, d = tl.program_id(0), tl.program_id(1) * bh + tl.arange(0, bh)[:, None], tl.arange(0, half)[None, :]
    at, is_head = (token * heads + head) * 2 * half + d, head < heads
    c, s = tl.load(cos + token * half + d), tl.load(sin + token * half + d)
    re, im = tl.load(x + at, is_head).to(tl.float32), tl.load(x + at + half, is_head).to(tl.float32)
    tl.store(out + at, re * c - im * s, is_head)
    tl.store(out + at + half, im * c + re * s, is_head)


def launch_rotary(t: Tensors, config: Config) -> None:
    (tokens, heads, head), (bh, warps) = t["x"].shape, config
    grid = tokens, triton.cdiv(heads, bh)
    rotary_kernel[grid](t["x"], t["cos"], t["sin"], t["out"], heads, head // 2, bh, num_warps=warps)


@triton.jit
def cross_entropy_kernel(
    logits: tl.tensor, targets: tl.tensor, loss: tl.tensor, out: tl.tensor, classes: int, piece: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    target = tl.load(targets + row)
    top, total = tl.full((), -3.4e38, tl.float32), tl.zeros((), tl.float32)
    for start in range(0, classes, piece):
        column = start + tl.arange(0, piece)
        x = tl.load(logits + row * classes + column, column < classes, float("-inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(x))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
        top = new_top
    picked = tl.load(logits + row * classes + target, target >= 0).to(tl.float32)
    tl.store(loss + row, tl.where(target >= 0, tl.log(total) - (picked - top), 0.0))
    scale = tl.where(target >= 0, 1 / total, 0.0)
    for step in range(tl.cdiv(classes, piece)):
        column = (tl.cdiv(classes, piece) - 1 - step) * piece + tl.arange(0, piece)
        chance = tl.exp(tl.load(logits + row * classes + column, column < classes).to(tl.float32) - top) * scale
        tl.store(out + row * classes + column, tl.where(column == target, chance - 1, chance), column < classes)


def launch_cross_entropy(t: Tensors, config: Config) -> None:
    (rows, classes), (piece, warps) = t["logits"].shape, config
    cross_entropy_kernel[(rows,)](t["logits"], t["targets"], t["loss"], t["out"], classes, piece, num_warps=warps)


@triton.jit
def gemm_int4_kernel(
    a: tl.tensor,
    packed: tl.tensor,
    scales: tl.tensor,
    out: tl.tensor,
    m: int,
    n: int,
    groups: int,
    bm: tl.constexpr,
    bn: tl.constexpr,
) -> None:
    rows = tl.program_id(1) * bm + tl.arange(0, bm)[None, :]
    columns = tl.program_id(0) * bn + tl.arange(0, bn)[:, None]
    along = tl.arange(0, 64)
    acc = tl.zeros((bn, bm), tl.float32)
    for group in range(groups):
        bits = tl.load(packed + (columns * groups + group) * 64 + along[None, :], columns < n).to(tl.uint16)
        scale = tl.load(scales + columns * groups + group, columns < n)
        for half in tl.static_range(2):
            levels = ((bits >> 4 * half) & 15 | 0x6400).to(tl.uint16).to(tl.float16, bitcast=True) - 1032
            inputs = tl.load(a + (rows * groups + group) * 128 + half * 64 + along[:, None], rows < m)
            acc = tl.dot(levels * scale, inputs, acc)
    tl.store(out + rows * n + columns, acc.to(tl.float16), (rows < m) & (columns < n))


def launch_gemm_int4(t: Tensors, config: Config) -> None:
    (m, n), (bm, bn, stages, warps) = t["out"].shape, config
    operands = t["a"], t["packed"], t["scales"], t["out"], m, n, t["scales"].shape[1]
    gemm_int4_kernel[triton.cdiv(n, bn), triton.cdiv(m, bm)](*operands, bm, bn, num_stages=stages, num_warps=warps)


def rotary(t: Tensors) -> Callable[[], None]:
    return at_best(launch_rotary, ((8, 2), (16, 4), (32, 4), (32, 8)), t)


def cross_entropy(t: Tensors) -> Callable[[], None]:
    return at_best(launch_cross_entropy, ((4096, 8), (8192, 16), (16384, 32), (32768, 32)), t)


def gemm_int4(t: Tensors) -> Callable[[], None]:
    few_rows = (16, 32, 4, 2), (16, 64, 4, 4), (16, 64, 6, 4), (16, 128, 4, 4)
    many_rows = (128, 128, 3, 4), (128, 128, 3, 8), (256, 128, 3, 8), (128, 256, 3, 8)
    return at_best(launch_gemm_int4, few_rows if len(t["a"]) <= 16 else many_rows, t)
