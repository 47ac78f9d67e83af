"""The host time of a warm launch from Python, against Triton's for the same kernel in the same run."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import tandem as td

try:
    import torch
    import triton
    import triton.language as tl
except ImportError:
    print("python_launch: skipped, since it needs PyTorch and Triton")
    sys.exit(0)

ELEMENTS, BLOCK = 4096, 1024
LAUNCHES, ROUNDS = 200, 41  # a round is too short to fill the driver's queue


def add_kernel(x_ref: td.Ref, y_ref: td.Ref, out_ref: td.Ref) -> None:
    out_ref[...] = x_ref[...] + y_ref[...]


@td.jit
def add(x: td.Operand, y: td.Operand) -> Any:
    spec = td.BlockSpec((BLOCK,), lambda i: i)
    return td.pallas_call(add_kernel, x, grid=td.cdiv(x.shape[0], BLOCK), in_specs=[spec, spec], out_specs=spec)(x, y)


@triton.jit
def triton_add(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < count) + tl.load(y + at, mask=at < count), mask=at < count)


def main() -> None:
    if not torch.cuda.is_available():
        print("python_launch: skipped, since it needs a CUDA GPU")
        return

    x, y, out = torch.randn(3, ELEMENTS, device="cuda").unbind()
    grid = (td.cdiv(ELEMENTS, BLOCK),)
    pointwise = td.pointwise(lambda x, y: x + y)

    def triton_into(result: torch.Tensor) -> torch.Tensor:
        triton_add[grid](x, y, result, ELEMENTS, BLOCK=BLOCK)
        return result

    # Each row, and the row that it is compared with.
    rows: dict[str, tuple[Callable[[], Any], str]] = {
        "Triton": (lambda: triton_into(out), "Triton"),
        "pallas_call": (lambda: add(x, y, out=out), "Triton"),
        "pointwise": (lambda: pointwise(x, y, out=out), "Triton"),
        "Triton, new output": (lambda: triton_into(torch.empty_like(x)), "Triton, new output"),
        "pallas_call, new output": (lambda: add(x, y), "Triton, new output"),
        "torch.add, new output": (lambda: torch.add(x, y), "Triton, new output"),
    }
    for name, (launch, _) in rows.items():
        out.zero_()
        if not torch.equal(launch(), x + y):
            raise SystemExit(f"python_launch: {name} is wrong")
    seconds: dict[str, list[float]] = {name: [] for name in rows}
    for _ in range(ROUNDS):
        for name, (launch, _peer) in rows.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                launch()
            seconds[name].append((time.perf_counter() - start) / LAUNCHES)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print(f"host time of a warm launch on {torch.cuda.get_device_name()}")
    for name, (_launch, peer) in rows.items():
        print(f"{name:<26}{medians[name] * 1e6:6.2f} us  {medians[name] / medians[peer]:5.2f} of Triton's")


if __name__ == "__main__":
    main()
