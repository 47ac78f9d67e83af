"""The GPT-2 example against the same model in eager PyTorch, captured in a CUDA graph: f16, batch 1, drawn weights.

python3 -m bench.gpu.gpt2 build/examples/gpt2 [--rehearse]
"""

import functools
import json
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from bench.gpu.measure import as_graph, by_the_clock

REHEARSAL = "--rehearse" in sys.argv
DEVICE, MODE = ("cpu", "interp") if REHEARSAL else ("cuda", "cuda")
VOCABULARY, CONTEXT, WIDTH, LAYERS = (301, 160, 128, 2) if REHEARSAL else (50257, 1024, 768, 12)
HEADS, RUNS = WIDTH // 64, 9


def draw_weights() -> dict[str, torch.Tensor]:
    shapes: dict[str, tuple[int, ...]] = {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
    parts: dict[str, tuple[int, ...]] = {"ln_f": (WIDTH,)}
    for i in range(LAYERS):
        parts |= {
            f"h.{i}.ln_1": (WIDTH,),
            f"h.{i}.attn.c_attn": (WIDTH, 3 * WIDTH),
            f"h.{i}.attn.c_proj": (WIDTH, WIDTH),
        }
        parts |= {
            f"h.{i}.ln_2": (WIDTH,),
            f"h.{i}.mlp.c_fc": (WIDTH, 4 * WIDTH),
            f"h.{i}.mlp.c_proj": (4 * WIDTH, WIDTH),
        }
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return {
        name: (torch.randn(shape, device=DEVICE) * 0.03 + bool(re.search(r"ln_.\.weight", name))).half()
        for name, shape in shapes.items()
    }


def save(weights: dict[str, torch.Tensor], path: Path) -> None:
    header, end = {}, 0
    for name, tensor in weights.items():
        header[name] = {"dtype": "F16", "shape": list(tensor.shape), "data_offsets": [end, end := end + tensor.nbytes]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(tensor.cpu().numpy().tobytes() for tensor in weights.values())


class Model:
    """It has every saving that the C program has: no copy into the cache, and logits for the last token alone."""

    def __init__(self, weights: dict[str, torch.Tensor]) -> None:
        self.w = {name: w.T.contiguous() if ".c_" in name and w.dim() == 2 else w for name, w in weights.items()}
        self.caches = torch.zeros(LAYERS, CONTEXT, 3 * WIDTH, device=DEVICE, dtype=torch.float16)
        self.tokens = torch.randint(VOCABULARY, (CONTEXT + 1,), device=DEVICE)

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, (WIDTH,), self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def linear(self, name: str, x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
        return torch.addmm(self.w[f"{name}.bias"], x, self.w[f"{name}.weight"].T, out=out)

    def step(self, first: int, end: int) -> torch.Tensor:
        x = functional.embedding(self.tokens[first:end], self.w["wte.weight"]) + self.w["wpe.weight"][first:end]
        for i, cache in enumerate(self.caches):
            self.linear(f"h.{i}.attn.c_attn", self.norm(f"h.{i}.ln_1", x), cache[first:end])
            q, k, v = cache[:end].view(1, end, 3, HEADS, 64).permute(2, 0, 3, 1, 4)
            heads = functional.scaled_dot_product_attention(q[:, :, first:], k, v, is_causal=first == 0)
            x = x + self.linear(f"h.{i}.attn.c_proj", heads.transpose(1, 2).reshape(-1, WIDTH))
            hidden = functional.gelu(self.linear(f"h.{i}.mlp.c_fc", self.norm(f"h.{i}.ln_2", x)), approximate="tanh")
            x = x + self.linear(f"h.{i}.mlp.c_proj", hidden)
        logits = functional.linear(self.norm("ln_f", x[-1:]), self.w["wte.weight"])
        torch.argmax(logits, dim=1, out=self.tokens[end : end + 1])
        return logits


def compare(model: Model, folder: str, prompt: int, steps: int) -> bool:
    """Times the prompt if there is one step, else the steps after the first."""
    command = [sys.argv[1], "--on", MODE, "--dtype", "f16", "--tokens", str(steps), "--time", str(RUNS)]
    command += ["--logits", f"{folder}/logits.npy", folder, *map(str, model.tokens[:prompt].tolist())]
    ours = subprocess.run(command, capture_output=True, text=True, timeout=120)
    if ours.returncode:
        print(f"FAILED: {ours.stderr}")
        return False
    seconds = float(re.findall(r"([\d.]+) us", ours.stderr)[-1]) / 1e6

    spans = [(0, prompt), *((end - 1, end) for end in range(prompt + 1, prompt + steps))]
    difference = 0.0
    for (first, end), token, logits in zip(spans, ours.stdout.split(), np.load(f"{folder}/logits.npy"), strict=True):
        wanted = model.step(first, end).float().cpu().numpy()
        difference = float(np.maximum(difference, np.abs(wanted - logits).max() / wanted.std()))
        model.tokens[end] = int(token)

    calls = [functools.partial(model.step, *span) for span in spans[1:] or spans]
    replay = by_the_clock(calls, lambda: None, lambda: None) if REHEARSAL else as_graph(calls)
    readings = [replay() for _ in range(RUNS)]
    if not REHEARSAL:
        torch.cuda.synchronize()
    peer = min(reading() for reading in readings)

    # Both sides round each layer's results to f16, in different places.
    is_right = math.isfinite(difference) and difference < 0.05
    what = f"a prompt of {prompt}" if steps == 1 else f"each of {steps - 1} tokens after {prompt}"
    print(
        f"gpt2, {what}: {seconds * 1e6:.0f} us, PyTorch {peer * 1e6:.0f} us, speed {peer / seconds:.2f}; "
        f"logits within {difference:.2g} of their deviation{'' if is_right else ': WRONG'}"
    )
    return is_right


def main() -> int:
    if not REHEARSAL and not torch.cuda.is_available():
        print("The GPT-2 benchmark is skipped: PyTorch finds no CUDA GPU.")
        return 0
    if not REHEARSAL:
        torch.cuda.set_stream(torch.cuda.Stream())
    torch.manual_seed(0)
    weights = draw_weights()
    model = Model(weights)
    with tempfile.TemporaryDirectory() as folder:
        save(weights, Path(folder, "model.safetensors"))
        cases = (CONTEXT, 1), (16, 33), (CONTEXT - 32, 33)
        passed = [compare(model, folder, *case) for case in cases]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
