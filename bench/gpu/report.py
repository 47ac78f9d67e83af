"""Rewrites the figures in docs/performance.md, and its plot, from saved output of `make bench-gpu bench-gpt2`.

    python3 -m bench.gpu.report LOG...

Of two lines for one row, the later counts. Lines of a --try are left out.
"""

import math
import re
import statistics
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

DOCUMENT, PLOT = Path("docs/performance.md"), Path("docs/gemm.svg")
NUMBER = r"(\d+(?:\.\d+)?)"
CARD = re.compile(r"On (NVIDIA .+), torch (\S+)\. ")
ROW = re.compile(rf"(\S.*?) +{NUMBER} +{NUMBER} (TFLOP/s|TB/s) +(\S.*?) +{NUMBER} +{NUMBER}$")
FAULT = re.compile(r"(\S.*?)  .*(?:WRONG|FAILED)")
GPT2 = re.compile(rf"gpt2, (.+): {NUMBER} us, PyTorch {NUMBER} us, speed {NUMBER};.*deviation$")

# Each table holds the rows whose names match.
TABLES = {
    "gemms": "gemm |untuned|portable|epilogue|example (bias|b\\[)",
    "layers": "layer ",
    "memory": "prelu|opencl|add|softmax|layer_norm",
    "attention": "attention|example attention|decoding",
    "examples": "rotary|cross_entropy|gemm_int4|selective_scan|top_k_sample",
    "models": "backward|long decoding|scaled_gemm|grouped_gemm|invariant (attention|decoding)",
    "gpt2": "a prompt|each of",
}


class Line(NamedTuple):
    time: float
    rate: str
    peer: str
    peer_time: float
    speed: float


def read(log: str) -> tuple[dict[str, Line], list[str]]:
    """The results by name, and the rows whose last outcome was a fault."""
    outcomes: dict[str, Line | None] = {}
    for text in map(str.rstrip, log.splitlines()):
        if found := ROW.match(text):
            name, time, rate, unit, peer, *rest = found.groups()
            outcomes[name] = Line(float(time), f"{rate} {unit}", peer, *map(float, rest))
        elif found := GPT2.match(text):
            name, time, *rest = found.groups()
            outcomes[name] = Line(float(time), "", "PyTorch", *map(float, rest))
        elif found := FAULT.match(text):
            outcomes[found[1]] = None
    return {name: line for name, line in outcomes.items() if line}, [n for n, line in outcomes.items() if not line]


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, ["---"] + ["---:"] * (len(head) - 1), *rows))


def table_of(lines: Mapping[str, Line], pattern: str) -> str:
    def cells(name: str, line: Line) -> list[str]:
        return [name, f"{line.time:g}", line.rate, line.peer, f"{line.peer_time:g}", f"{line.speed:.2f}"]

    chosen = (cells(name, line) for name, line in lines.items() if re.match(pattern, name))
    return table(["Work", "µs", "Rate", "Peer", "Peer's µs", "Speed"], chosen)


def by_rows(lines: Mapping[str, Line], family: str) -> dict[int, Line]:
    return dict(sorted((int(n.split("=")[1]), line) for n, line in lines.items() if n.startswith(f"{family} M=")))


def curves(lines: Mapping[str, Line]) -> dict[str, dict[int, float]]:
    """Speed over cuBLAS's, by M. Triton's is timed beside ours, and ours beside cuBLAS's."""
    ours = {m: line.speed for m, line in by_rows(lines, "served").items()}
    found = {
        "tandem": ours,
        "Without dependent launch": {m: line.speed for m, line in by_rows(lines, "no_overlap").items()},
        "Baseline Triton": {m: ours[m] / line.speed for m, line in by_rows(lines, "triton").items() if m in ours},
    }
    return {name: curve for name, curve in found.items() if curve}


def served_table(lines: Mapping[str, Line]) -> str:
    speeds = curves(lines)
    rows = [
        [str(m), f"{line.time:g}", f"{line.peer_time:g}", *(f"{c[m]:.2f}" if m in c else "" for c in speeds.values())]
        for m, line in by_rows(lines, "served").items()
    ]
    rows.append(
        ["**Geometric mean**", "", "", *(f"**{statistics.geometric_mean(c.values()):.2f}**" for c in speeds.values())]
    )
    rows.append(["**Least**", "", "", *(f"**{min(c.values()):.2f}**" for c in speeds.values())])
    return table(["M", "µs", "cuBLAS's µs", *speeds], rows)


def plot(speeds: Mapping[str, Mapping[int, float]]) -> str:
    top = math.ceil(max(max(curve.values()) for curve in speeds.values()) * 4) / 4
    left, right, bottom, height = 60, 700, 330, 270

    def x(m: int) -> float:
        return round(left + (right - left) * math.log2(m) / 14, 1)

    def y(speed: float) -> float:
        return round(bottom - height * speed / top, 1)

    def label(across: float, down: float, text: str, anchor: str = "middle", colour: str = "#333") -> str:
        return f'<text x="{across}" y="{down}" text-anchor="{anchor}" fill="{colour}">{text}</text>'

    parts = ['<rect width="740" height="380" fill="white"/>']
    parts.append(label(left, 22, "f16 GEMM, N = 2048, K = 4096: speed over that of cuBLAS", "start"))
    for speed in (quarter / 4 for quarter in range(int(top * 4) + 1)):
        parts.append(f'<path d="M{left} {y(speed)}H{right}" stroke="{"#333" if speed == 1 else "#ddd"}"/>')
        parts.append(label(left - 8, y(speed) + 4, f"{speed:.2f}", "end"))
    parts += [label(x(4**power), bottom + 18, str(4**power)) for power in range(8)]
    parts.append(label((left + right) / 2, bottom + 40, "M"))
    for i, ((name, curve), colour) in enumerate(zip(speeds.items(), ("#0b62c4", "#d9730d", "#777"), strict=False)):
        points = " ".join(f"{x(m)},{y(speed)}" for m, speed in curve.items())
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x(m)}" cy="{y(speed)}" r="2.5" fill="{colour}"/>' for m, speed in curve.items()]
        parts.append(label(left + (0, 100, 320)[i], 44, f"● {name}", "start", colour))
    opening = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 380" font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> None:
    log = "\n".join(Path(path).read_text() for path in sys.argv[1:])
    lines, faults = read(log)
    cards = sorted(set(CARD.findall(log)))
    if len(cards) != 1 or not curves(lines):
        sys.exit(f"The logs must come from one card, and hold the served rows.\n\n{__doc__}")
    card = f"Measured on one {cards[0][0]}, with PyTorch {cards[0][1]}."
    if faults:
        card += f" These rows failed or gave wrong results: {', '.join(faults)}."
    parts = {"card": card, "served": served_table(lines), **{n: table_of(lines, p) for n, p in TABLES.items()}}
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    DOCUMENT.write_text(marked.sub(lambda found: f"{found[1]}{parts[found[2]]}\n{found[3]}", DOCUMENT.read_text()))
    PLOT.write_text(plot(curves(lines)))


if __name__ == "__main__":
    main()
