"""The ready reductions beside Inductor, and the ops on rows beside a copy, on a GPU.

python -m bench.suite.memory.ready [reductions] [rows]
"""

import sys
from functools import partial

import torch
import torch.nn.functional as F

import tandem as td

from ..harness import Call, graph_us, rel_error
from . import rows

LENGTHS = (768, 4096, 4097, 16384, 32768, 50257, 65536, 128256, 151936, 262144)


def report(name: str, ours: Call, error: float, peer_us: float) -> None:
    us = graph_us(ours)
    print(f"{name}\t{us:.1f}\t{peer_us:.1f}\t{peer_us / us:.3f}\t{error:.1e}", flush=True)


def reductions() -> None:
    for shape, axis in ((1, 2**28), 1), ((65536, 1024), 0), ((1, 128256), 1):
        x = torch.rand(shape, device="cuda")
        for name, function in ("sum", torch.sum), ("max", torch.amax), ("argmax", torch.argmax):
            ours = partial(getattr(td.ops, name), x, axis=axis)
            peer = partial(torch.compile(partial(function, dim=axis), dynamic=False), x)
            torch.compiler.reset()
            report(f"{name} {shape[0]}x{shape[1]}", ours, rel_error(ours(), peer()), graph_us(peer))


def long_rows() -> None:
    for n in LENGTHS:
        x = torch.randn(2**27 // n, n, device="cuda", dtype=torch.bfloat16)
        weight, targets = x[0].clone(), torch.randint(n, (len(x),), device="cuda")
        # The driver's copy is slow at some sizes, so a kernel competes with it.
        spare, bits = torch.empty_like(x), x.flatten().view(torch.int16)
        by_kernel = partial(torch.bitwise_not, bits, out=spare.flatten().view(torch.int16))
        copy_us = min(graph_us(partial(spare.copy_, x)), graph_us(by_kernel))
        softmax, norm = partial(td.ops.softmax, x), partial(td.ops.layer_norm, x, weight, weight)
        loss = partial(rows.cross_entropy, x, targets)
        report(f"softmax {n}", softmax, rel_error(softmax(), x.softmax(1)), copy_us)
        report(f"layer_norm {n}", norm, rel_error(norm(), F.layer_norm(x, (n,), weight, weight)), copy_us)
        error = rel_error(loss()[0], F.cross_entropy(x.float(), targets, reduction="none"))
        report(f"cross_entropy {n}", loss, error, copy_us)


if __name__ == "__main__":
    print("name\ttandem_us\tpeer_us\tspeed\trel_error")
    for part in sys.argv[1:] or ("reductions", "rows"):
        {"reductions": reductions, "rows": long_rows}[part]()
