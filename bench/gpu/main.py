"""tandem against cuBLAS, cuDNN and a copy on the first CUDA GPU, with every result checked.

make bench-gpu ARGS="'^gemm' --try 'bm=128 bn=128 stages=6' --try 'cluster=2 overlap'"
"""

import argparse
import contextlib
import math
import multiprocessing
import os
import re
import statistics
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

try:
    import torch
except ImportError:
    print("The GPU benchmarks are skipped: their peers need PyTorch.")
    sys.exit(0)

from bench.gpu.calls import Call, TandemError, Tensors, library
from bench.gpu.llm_rows import llm_rows
from bench.gpu.measure import Result, make_tensors, measure, operand_bytes
from bench.gpu.rows import Row, all_rows, rehearsal_rows

# The parent never touches CUDA, so a child starts at once and with a clean device.
FORK = multiprocessing.get_context("fork")
STARTUP_SECONDS = 120


def compile_ahead(rows: list[Row], variants: list[str]) -> None:
    """Fills the disk cache, many kernels at once. What fails here is reported when its row is measured."""

    def compile_one(job: tuple[Row, Tensors, str]) -> None:
        row, tensors, settings = job
        with contextlib.suppress(TandemError):
            Call(row.kernel, "cuda", tensors, f"{row.settings} {settings}").do("compile")

    library()
    jobs = [(row, make_tensors(row, "meta"), s) for row in rows if not row.on_opencl for s in variants]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_one, jobs))


def work(rows: list[Row], variants: list[str], device: str, pipe: Connection) -> None:
    """Sends the device's name, then each row's results, with whether the device can still be used."""
    if device == "cuda" and not torch.cuda.is_available():
        pipe.send(None)
        return
    if device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())
        torch.mm(*torch.zeros(2, 64, 64, device=device, dtype=torch.float16))
    torch.manual_seed(0)
    pipe.send(torch.cuda.get_device_name() if device == "cuda" else "the CPU, as a rehearsal")
    for row in rows:
        try:
            pipe.send((measure(row, variants, device), True))
        except Exception as error:
            line = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"FAILED at {os.path.basename(line.filename)}:{line.lineno}: {str(error)[:300]}"
            pipe.send(([Result("", fault=fault)], False))
            return


def supervise(rows: list[Row], variants: list[str], device: str, timeout: float) -> Iterator[tuple[Row, list[Result]]]:
    """A row that hangs, crashes or spoils the device costs its own results and a new process."""
    left = list(rows)
    while left:
        ours, theirs = FORK.Pipe()
        worker = FORK.Process(target=work, args=(list(left), variants, device, theirs))
        worker.start()
        theirs.close()
        try:
            if not ours.poll(STARTUP_SECONDS):
                sys.exit("The GPU did not answer.")
            if (name := ours.recv()) is None:
                print("The GPU benchmarks are skipped: PyTorch finds no CUDA GPU.")
                return
            if len(left) == len(rows):
                print(f"On {name}, torch {torch.__version__}. Speed is the peer's time over ours.")
                print(f"{'':44}{'us':>9} {'':14}{'peer':>10}{'us':>9}{'speed':>7}")
            usable = True
            while left and usable:
                results, usable = [Result("", fault=f"FAILED: no result in {timeout:g} s")], False
                try:
                    if ours.poll(timeout * len(variants)):
                        results, usable = ours.recv()
                except EOFError:
                    results = [Result("", fault="FAILED: the process crashed")]
                yield left.pop(0), results
        finally:
            worker.kill()
            worker.join()


def describe(row: Row, result: Result) -> str:
    text = f"{row.name:44}"
    if not math.isnan(result.seconds):
        rate = f"{(row.flops or operand_bytes(row)) / result.seconds / 1e12:.{0 if row.flops else 2}f}"
        speed = result.peer_seconds / result.seconds
        text += f"{result.seconds * 1e6:9.1f} {rate:>5} {'TFLOP/s' if row.flops else 'TB/s':8}{row.peer.name:>10}"
        text += f"{result.peer_seconds * 1e6:9.1f}{speed:7.2f}"
    return f"{text} {result.settings} {result.fault}".rstrip()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", help="run the rows whose names match one of these; default: all")
    parser.add_argument("--list", action="store_true", help="print the rows' names")
    parser.add_argument(
        "--try",
        dest="variants",
        action="append",
        metavar="SETTINGS",
        help="a contender with these parameters or options (warps, stages, cluster, split, portable, overlap, "
        "watchdog, off=PASSES); '' is the default one",
    )
    parser.add_argument("--timeout", type=float, default=20, help="seconds for each contender in a row")
    parser.add_argument("--rehearse", action="store_true", help="try this program with small rows on the CPU")
    options = parser.parse_args()

    rows = [
        row
        for row in (rehearsal_rows() if options.rehearse else [*llm_rows(), *all_rows()])
        if not options.patterns or any(re.search(pattern, row.name) for pattern in options.patterns)
    ]
    if not rows:
        parser.error("no row matches; --list shows them all")
    if options.list:
        print("\n".join(row.name for row in rows))
        return 0

    variants = list(dict.fromkeys(options.variants or [""]))
    FORK.Process(target=compile_ahead, args=(rows, variants), daemon=True).start()
    speeds: dict[tuple[str, str], list[float]] = {}
    faults = 0
    for row, results in supervise(rows, variants, "cpu" if options.rehearse else "cuda", options.timeout):
        for result in results:
            print(describe(row, result), flush=True)
            faults += bool(result.fault)
            if row.family and not result.fault:
                speeds.setdefault((row.family, result.settings), []).append(result.peer_seconds / result.seconds)
    for (family, settings), values in speeds.items():
        mean = statistics.geometric_mean(values)
        print(f"{family}: geometric mean {mean:.2f}, least {min(values):.2f}, of {len(values)} rows {settings}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
