"""Triton versions of the examples' selective scan and top-k sampler, by the same algorithms."""

from collections.abc import Callable

import triton
import triton.language as tl

from bench.gpu.triton_examples import Config, Tensors, at_best


@triton.jit
def compose(gain1: tl.tensor, push1: tl.tensor, gain2: tl.tensor, push2: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return gain1 * gain2, gain2 * push1 + push2


@triton.jit
def selective_scan_kernel(
    x: tl.tensor, delta: tl.tensor, a_log: tl.tensor, b: tl.tensor, c: tl.tensor, out: tl.tensor,
    channels: int, time: int, states: tl.constexpr, bc: tl.constexpr, bt: tl.constexpr,
) -> None:  # fmt: skip
    batch, d = tl.program_id(1), tl.program_id(0) * bc + tl.arange(0, bc)[:, None]
    steps, n = tl.arange(0, bt), tl.arange(0, states)[None, :]
    rate = (tl.exp(tl.load(a_log + d * states + n)) * -1.4426950408889634)[:, None, :]
    carry = tl.zeros((bc, 1, states), tl.float32)
    for t in tl.range(0, time, bt, num_stages=2):
        at, at_state = (
            (batch * channels + d) * time + t + steps[None, :],
            (batch * time + t + steps[:, None]) * states + n,
        )
        step = tl.load(delta + at).to(tl.float32)
        step = tl.where(step > 20, step, tl.extra.cuda.libdevice.fast_logf(1 + tl.exp(step)))
        gain = tl.exp2(step[:, :, None] * rate)
        push = (step * tl.load(x + at).to(tl.float32))[:, :, None] * tl.load(b + at_state).to(tl.float32)[None]
        push = tl.where(steps[None, :, None] == 0, gain * carry + push, push)
        _, h = tl.associative_scan((gain, push), 1, compose)
        carry = tl.sum(tl.where(steps[None, :, None] == bt - 1, h, 0.0), 1, keep_dims=True)
        tl.store(out + at, tl.sum(h * tl.load(c + at_state).to(tl.float32)[None], 2))


def launch_selective_scan(t: Tensors, config: Config) -> None:
    (batch, channels, time), (bc, bt, warps) = t["x"].shape, config
    operands = t["x"], t["delta"], t["a_log"], t["b"], t["c"], t["out"], channels, time, t["b"].shape[2]
    selective_scan_kernel[channels // bc, batch](*operands, bc, bt, num_warps=warps)


@triton.jit
def top_k(values: tl.tensor, places: tl.tensor, k: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """tl.topk gives no indices, so they ride in the low half of an integer that has the float's order."""
    bits = values.to(tl.int32, bitcast=True)
    best = tl.topk((bits ^ (bits >> 31 & 0x7FFFFFFF)).to(tl.int64) << 32 | places.to(tl.int64), k)
    bits = (best >> 32).to(tl.int32)
    return (bits ^ (bits >> 31 & 0x7FFFFFFF)).to(tl.float32, bitcast=True), best.to(tl.int32)


@triton.jit
def top_k_sample_kernel(
    logits: tl.tensor, noise: tl.tensor, out: tl.tensor, tokens: int, k: int,
    padded_k: tl.constexpr, depth: tl.constexpr, columns: tl.constexpr, lines: tl.constexpr,
) -> None:  # fmt: skip
    row, rank, lowest = tl.program_id(0), tl.arange(0, padded_k), -float("inf")
    logits += row * tokens
    maxima = tl.full((columns,), lowest, tl.float32)
    for start in range(0, tokens, lines * columns):
        at = start + tl.arange(0, lines)[:, None] * columns + tl.arange(0, columns)[None, :]
        maxima = tl.maximum(maxima, tl.max(tl.load(logits + at, at < tokens, lowest).to(tl.float32), 0))
    _, best_columns = top_k(maxima, tl.arange(0, columns), padded_k)
    places = tl.reshape(tl.arange(0, depth)[:, None] * columns + best_columns[None, :], (depth * padded_k,))
    values, places = top_k(tl.load(logits + places, places < tokens, lowest).to(tl.float32), places, padded_k)
    winner = tl.argmax(values + tl.load(noise + row * k + rank, rank < k, lowest), 0)
    tl.store(out + row, tl.sum(tl.where(rank == winner, places, 0)))


def launch_top_k_sample(t: Tensors, config: Config) -> None:
    (rows, tokens), k, (columns, lines, warps) = t["logits"].shape, t["noise"].shape[1], config
    padded = (triton.next_power_of_2(n) for n in (k, triton.cdiv(tokens, columns)))
    top_k_sample_kernel[(rows,)](t["logits"], t["noise"], t["out"], tokens, k, *padded, columns, lines, num_warps=warps)


def selective_scan(t: Tensors) -> Callable[[], None]:
    return at_best(launch_selective_scan, ((8, 8, 1), (32, 16, 4), (4, 32, 1), (16, 16, 4)), t)


def top_k_sample(t: Tensors) -> Callable[[], None]:
    return at_best(launch_top_k_sample, ((2048, 8, 16), (4096, 8, 32)), t)
