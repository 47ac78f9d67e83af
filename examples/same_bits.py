"""Equal bits in training and serving: a Hugging Face Llama under torch.compile with the option `invariant`.

python examples/same_bits.py [--tiny] [--default]

The model has SmolLM2-135M's layers and drawn weights, in bf16. With no GPU the simulator stands in for an H100, and
only --tiny is quick. It needs transformers, and downloads nothing.
"""

import argparse
import copy
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

import tandem as td
import tandem.torch

BATCH, PLACE, STEPS = 32, 13, 20
HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
TARGET = next((device.target for device in td.devices() if device.mode == "cuda:0"), "sm_90a")


def compiled(model: Any, device: str, **options: Any) -> Any:
    """A copy of the model on that device."""
    return torch.compile(copy.deepcopy(model).to(device), backend="tandem", dynamic=False, options=options)


def token_by_token(model: Any, ids: Tensor) -> Tensor:
    cache = StaticCache(config=model.config, max_cache_len=2 * ids.shape[1])
    head = model.config.num_key_value_heads, model.config.head_dim
    cache.early_initialization(len(ids), *head, model.dtype, ids.device)
    steps = ids.T.contiguous()[:, :, None]
    return torch.cat([model(token, past_key_values=cache, use_cache=True).logits for token in steps], 1)


def train(model: Any, start: dict[str, Tensor], batches: Tensor) -> Tensor:
    """Gives all the weights, as one vector."""
    for name, weight in model._orig_mod.state_dict().items():
        weight.copy_(start[name])
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for ids in batches:
        model(ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


def pairs(drawn: Any, length: int, invariant: bool) -> Iterator[tuple[str, Tensor, Tensor]]:
    """What should be equal."""
    model = compiled(drawn, DEVICE, invariant=invariant, **({} if HAS_GPU else {"on": f"sim:{TARGET}"}))
    batch = torch.randint(drawn.config.vocab_size, (BATCH, length)).to(DEVICE)
    sequence = batch[PLACE, None]
    with torch.no_grad():
        alone = model(sequence).logits
        yield f"logits alone and in a batch of {BATCH}", alone, model(batch).logits[PLACE, None]
        yield "logits as one prompt and token by token", alone, token_by_token(model, sequence)
        on_cpu = compiled(drawn, "cpu", invariant=invariant, on="interp", like=TARGET)
        yield f'logits on the GPU and on the CPU with like="{TARGET}"', alone, on_cpu(sequence.cpu()).logits
    yield "logits in serving and in training", alone, model.train()(sequence).logits.detach()

    # Few distinct tokens, so that many gradients meet in each row of the embedding.
    batches = torch.randint(50, (STEPS, 4 if HAS_GPU else 1, length)).to(DEVICE)
    first, second = (train(model, drawn.state_dict(), batches) for _ in range(2))
    yield f"weights after two runs of {STEPS} steps", first, second


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--layers", type=int, default=2, help="SmolLM2-135M has 30")
    parser.add_argument("--tiny", action="store_true", help="narrow layers, a small vocabulary and short sequences")
    parser.add_argument("--default", action="store_true", help="leave `invariant` off, and see what differs")
    args = parser.parse_args()
    heads, inner, vocabulary, length = (3, 128, 100, 5) if args.tiny else (9, 1536, 49152, 200)
    config = LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=64 * heads,
        intermediate_size=inner,
        num_hidden_layers=args.layers,
        num_attention_heads=heads,
        num_key_value_heads=heads // 3,
        tie_word_embeddings=True,
        use_cache=False,
    )
    torch.manual_seed(0)
    drawn = LlamaForCausalLM(config).to(torch.bfloat16).eval()

    differing = 0
    with tandem.torch.report() as report:
        for what, a, b in pairs(drawn, length, not args.default):
            count = int((a.cpu().view(torch.int16) != b.cpu().view(torch.int16)).sum())
            print(f"{what}: {count} of {a.numel()} differ", flush=True)
            differing += count
    print("left to PyTorch:", ", ".join(sorted({step.op for step in report.fallbacks})) or "nothing")
    return 1 if differing and not args.default else 0


if __name__ == "__main__":
    sys.exit(main())
