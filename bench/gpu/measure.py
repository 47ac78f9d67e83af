"""Times one row. Each contender is a CUDA graph of calls over rotating inputs, which therefore come from memory and not
from the L2 cache. The graphs are replayed in turns, and the median is kept."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from bench.gpu.calls import DTYPES, Call, TandemError, Tensors
from bench.gpu.rows import Operand, Row, Work

ROTATED_BYTES = 200e6
ROUNDS = 9
Reading = Callable[[], float]  # the seconds that a replay took, once the device is idle
Replay = Callable[[], Reading]


class Result(NamedTuple):
    settings: str
    seconds: float = math.nan
    peer_seconds: float = math.nan
    fault: str = ""


def operand_bytes(row: Row) -> int:
    return sum(math.prod(operand.shape) * DTYPES[operand.dtype].itemsize for operand in row.operands.values())


def make_tensors(row: Row, device: str) -> Tensors:
    def make(operand: Operand) -> torch.Tensor:
        shape = operand.shape[::-1] if operand.transposed else operand.shape
        if device == "meta":
            values = torch.empty(shape, device=device, dtype=DTYPES[operand.dtype])
        elif operand.below:
            values = torch.randint(operand.below, shape, device=device, dtype=DTYPES[operand.dtype])
        else:
            values = torch.randn(shape, device=device).to(DTYPES[operand.dtype])
        return values.T if operand.transposed else values

    tensors = {name: make(operand) for name, operand in row.operands.items()}
    if row.prepare and device != "meta":
        row.prepare(tensors)
    return tensors


def as_graph(calls: Sequence[Work]) -> Replay:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for call in calls:
            call()
    finally:
        graph.capture_end()

    def replay() -> Reading:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        return lambda: float(start.elapsed_time(end)) / 1e3 / len(calls)

    return replay


def by_the_clock(calls: Sequence[Work], idle: Work, wait: Work) -> Replay:
    """For OpenCL, which has no graphs: the time includes one launch and one wait."""

    def replay() -> Reading:
        idle()
        start = time.perf_counter()
        for call in calls:
            call()
        wait()
        seconds = (time.perf_counter() - start) / len(calls)
        return lambda: seconds

    return replay


def median_seconds(replays: dict[str | int, Replay], idle: Work) -> dict[str | int, float]:
    rounds = [{key: replay() for key, replay in replays.items()} for _ in range(1 + ROUNDS)][1:]
    idle()
    return {key: statistics.median(readings[key]() for readings in rounds) for key in replays}


def fault_in(row: Row, tensors: Tensors) -> str:
    got, wanted = tensors[row.checked].float(), row.reference(tensors).float()
    allowed = torch.zeros((), device=got.device)
    if row.kernel != "prelu" and tensors[row.checked].is_floating_point():
        precision = torch.finfo(tensors[row.checked].dtype)
        allowed = precision.eps * (wanted.abs() + precision.tiny) + row.slack * wanted.square().mean().sqrt()
    wrong = ~((got - wanted).abs() <= allowed)
    if not (count := int(wrong.sum())):
        return ""
    first = int(wrong.flatten().to(torch.uint8).argmax())
    place = [int(i) for i in torch.unravel_index(torch.tensor(first), got.shape)]
    return f"WRONG in {count} elements; {place} is {got.flatten()[first]:g}, not {wanted.flatten()[first]:g}"


def measure(row: Row, variants: Sequence[str], device: str) -> list[Result]:
    on_gpu = device == "cuda"
    idle: Work = torch.cuda.synchronize if on_gpu else lambda: None
    mode = ("opencl-gpu" if on_gpu else "opencl") if row.on_opencl else "cuda" if on_gpu else "interp"
    sets = [
        make_tensors(row, device)
        for _ in range(min(16, math.ceil(ROTATED_BYTES / operand_bytes(row))) if on_gpu else 2)
    ]
    laps = math.ceil((64 if operand_bytes(row) < 30e6 or row.on_opencl else 16) / len(sets)) if on_gpu else 1

    def replay_of(calls: list[Work], wait: Work | None = None) -> Replay:
        for call in calls:
            call()
        return as_graph(calls * laps) if on_gpu and not wait else by_the_clock(calls * laps, idle, wait or idle)

    def poison() -> None:
        for tensors in sets:
            tensors[row.checked].fill_(math.nan if tensors[row.checked].is_floating_point() else -1)
        idle()

    def checked_replay(settings: str) -> tuple[Replay, str]:
        poison()
        calls = [Call(row.kernel, mode, tensors, f"{row.settings} {settings}") for tensors in sets]
        replay = replay_of([*calls], (lambda: calls[-1].do("wait")) if row.on_opencl else None)
        poison()
        replay()
        idle()
        calls[-1].do("finish")
        return replay, fault_in(row, sets[-1])

    replays: dict[str | int, Replay] = {}
    faults = {}
    for settings in variants:
        try:
            replays[settings], faults[settings] = checked_replay(settings)
        except TandemError as error:
            faults[settings] = f"FAILED: {error}"
    if not replays:
        return [Result(settings, fault=faults[settings]) for settings in variants]

    # A graph does not keep alive the tensors that its calls closed over.
    peers = [[bind(tensors) for tensors in sets] for bind in (row.peer.bind, row.peer.rival) if bind]
    replays.update((i, replay_of(calls, idle if row.on_opencl else None)) for i, calls in enumerate(peers))
    seconds = median_seconds(replays, idle)
    peer_seconds = min(seconds[i] for i in range(len(peers)))
    return [Result(s, seconds.get(s, math.nan), peer_seconds, faults[s]) for s in variants]
