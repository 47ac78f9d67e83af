"""Seven Triton kernels on one thread: Triton's interpreter against tandem's, plain and checked.

usage: triton_cpu.py FOLDER, which holds Triton's tutorials, prelu.py and gemm.py"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton_sources import definitions

Case = tuple[Callable[[], object], torch.Tensor, torch.Tensor]  # a launch, its output, and what that should be


def cases(folder: Path) -> dict[str, Case]:
    def kernel(pattern: str, name: str) -> Any:
        found = getattr(definitions(folder, pattern), name)
        return found.fn if hasattr(found, "configs") else found

    def case(function: Any, grid: tuple[int, ...], out: Any, expected: Any, *args: Any, **constants: Any) -> Case:
        return lambda: function[grid](*args, **constants), out, expected

    torch.manual_seed(0)
    all_cases = {}
    x, y, w, out = torch.randn(1 << 20), torch.randn(1 << 20), torch.randn(64), torch.zeros(1 << 20)
    expected = torch.prelu(x.view(16, 64, 1024), w).flatten()
    args: tuple[Any, ...] = x, w, out, len(x), 1024, 64, False, 1024
    all_cases["PReLU, 1M"] = case(kernel("prelu.py", "prelu_kernel"), (1024,), out, expected, *args)
    all_cases["Add, 1M"] = case(kernel("01-*", "add_kernel"), (1024,), out, x + y, x, y, out, len(x), 1024)

    a, b, c = torch.randn(200, 2048).half(), torch.randn(512, 2048).half(), torch.zeros(200, 512).half()
    args = a, b, c, 200, 512, 2048, *a.stride(), *b.stride(), *c.stride(), 64, 128, 32
    all_cases["GEMM, 200x512x2048"] = case(kernel("gemm.py", "gemm_kernel"), (16,), c, a.float() @ b.float().T, *args)

    x, out = torch.randn(512, 781), torch.zeros(512, 781)
    args = out, x, 781, 781, 512, 781, 1024, 2
    all_cases["Softmax, 512x781"] = case(kernel("02-*", "softmax_kernel"), (512,), out, x.softmax(1), *args)

    a, b, c = torch.randn(512, 512).half(), torch.randn(512, 512).half(), torch.zeros(512, 512).half()
    args = a, b, c, 512, 512, 512, *a.stride(), *b.stride(), *c.stride(), 64, 64, 32, 8, ""
    all_cases["Matmul, 512^3"] = case(kernel("03-*", "matmul_kernel"), (64,), c, a.float() @ b.float(), *args)

    x, w, b, out = torch.randn(256, 1000), torch.randn(1000), torch.randn(1000), torch.zeros(256, 1000)
    args = x, out, w, b, torch.zeros(256), torch.zeros(256), 1000, 1000, 1e-5, 1024
    expected = torch.layer_norm(x, (1000,), w, b)
    all_cases["Layer norm, 256x1000"] = case(kernel("05-*", "_layer_norm_fwd_fused"), (256,), out, expected, *args)

    q, k, v, out = (torch.randn(1, 2, 512, 64).half() for _ in range(4))
    args = 0.125, torch.zeros(1, 2, 512), 1, 2, q, k, v, out, 512, 64, 64, 64, False, 1, False, False
    expected = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float())
    all_cases["Attention, 2x512x64"] = case(kernel("06-*", "_attn_fwd"), (8, 2), out, expected, *args)
    return all_cases


def milliseconds(all_cases: dict[str, Case], repeats: int) -> dict[str, float]:
    """The least processor time, which other programs disturb less than they do the clock."""
    best = {}
    for name, (launch, out, expected) in all_cases.items():
        out.zero_()
        times = []
        for _ in range(repeats):
            start = time.process_time()
            launch()
            times.append(time.process_time() - start)
        torch.testing.assert_close(out.float(), expected, atol=5e-2, rtol=2e-3)
        best[name] = 1000 * min(times)
    return best


def main() -> None:
    torch.set_num_threads(1)
    folder = Path(sys.argv[1])
    if "TRITON_INTERPRET" in os.environ:
        # The tutorials ask the driver for its target, and the interpreter has no driver.
        triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: SimpleNamespace(backend="cpu")))
        print(json.dumps(milliseconds(cases(folder), 2)))
        return
    import tandem.triton

    peer = json.loads(subprocess.check_output([sys.executable, *sys.argv], env=os.environ | {"TRITON_INTERPRET": "1"}))
    tandem.triton.enable("interp")
    all_cases, ours = cases(folder), {}
    for mode in "interp", "checked":
        tandem.triton.enable(mode, threads=1)
        ours[mode] = milliseconds(all_cases, 8)
    print(f"{'ms':<22}{'Triton':>8}{'interp':>16}{'checked':>16}")
    for name, slow in peer.items():
        print(f"{name:<22}{slow:8.0f}", *(f"{times[name]:8.2f} {slow / times[name]:5.0f}x" for times in ours.values()))
    for mean in statistics.geometric_mean, statistics.mean:
        ratios = (mean(peer[name] / times[name] for name in peer) for times in ours.values())
        print(f"{mean.__name__:<30}", *(f"{ratio:14.0f}x" for ratio in ratios))


if __name__ == "__main__":
    main()
