"""Whole models in bf16 under torch.compile(backend="tandem"), beside Inductor. Both replay CUDA graphs.

python -m bench.suite.models [NAME...]              # on a GPU
python -m bench.suite.models --invariant [NAME...]  # with the option `invariant`, beside tandem without it
python -m bench.suite.models --cpu [NAME...]        # tiny f32 models: their errors, and what stays with PyTorch

It needs transformers, and downloads nothing.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from . import harness
from .harness import Call, Race, note

CASES = (
    "llama_forward", "llama_train", "llama_decode_1", "llama_decode_32", "bert_forward", "bert_train", "gpt2_train",
    "vit_forward", "resnet_forward",
)  # fmt: skip
INDUCTOR_THREADS = 4
# Each call of a decoding step takes a place in the cache, and timing it makes some 500.
CACHE_LENGTH, PROMPT_LENGTH = 1024, 256
TINY_LAYERS = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA_LAYERS = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 4, "num_attention_heads": 16}
TINY_VOCABULARY = 211


def image_model(family: str, tiny: bool) -> Any:
    import transformers as hf

    if family == "vit":
        sizes = {"image_size": 32, **TINY_LAYERS} if tiny else {}
        return hf.ViTForImageClassification(hf.ViTConfig(num_labels=1000, **sizes))
    # ResNet-18, narrowed, or ResNet-50.
    eighteen = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [8, 16, 32, 64], "embedding_size": 8}
    return hf.ResNetForImageClassification(hf.ResNetConfig(num_labels=1000, **(eighteen if tiny else {})))


def text_model(family: str, tiny: bool) -> Any:
    import transformers as hf

    sizes = {"vocab_size": TINY_VOCABULARY, **TINY_LAYERS} if tiny else {}
    if family == "llama":
        config = hf.LlamaConfig(use_cache=False, num_key_value_heads=2 if tiny else 4, **(sizes or LLAMA_LAYERS))
        return hf.LlamaForCausalLM(config)
    if family == "bert":
        return hf.BertForMaskedLM(hf.BertConfig(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, **sizes))
    plain = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0, "bos_token_id": 0, "eos_token_id": 0}
    return hf.GPT2LMHeadModel(hf.GPT2Config(use_cache=False, **plain, **sizes))


def build(family: str, device: str) -> tuple[Any, dict[str, Any], Any]:
    """A model with random weights and no dropout, its inputs, and labels."""
    import torch

    tiny = device == "cpu"
    dtype = torch.float32 if tiny else torch.bfloat16
    if family not in ("vit", "resnet"):
        model = text_model(family, tiny)
        ids = torch.randint(model.config.vocab_size, (2, 17) if tiny else (32, 128) if family == "bert" else (4, 1024))
        return model.to(dtype), {"input_ids": ids}, ids
    batch, side = (4, 32) if tiny else (64, 224)
    layout = torch.channels_last if family == "resnet" and not tiny else torch.contiguous_format
    pixels = torch.randn(batch, 3, side, side).to(dtype, memory_format=layout)
    model = image_model(family, tiny).to(dtype, memory_format=layout)
    return model, {"pixel_values": pixels}, torch.randint(1000, (batch,))


def decoding_step(model: Any, module: Any, prompt: Any) -> Call:
    """One more token for each sequence, from a static cache of its own that eager mode has filled."""
    import torch
    import transformers as hf

    cache, token = hf.StaticCache(config=model.config, max_cache_len=CACHE_LENGTH), prompt[:, -1:].clone()
    with torch.no_grad():
        model(input_ids=prompt, past_key_values=cache, use_cache=True, logits_to_keep=1)
    step: Call = torch.no_grad()(lambda: module(input_ids=token, past_key_values=cache, use_cache=True).logits)
    return step


def steps(case: str, backend: str, device: str) -> list[Call]:
    """The case's step in eager mode, and compiled. A training step is the loss and its backward, with no optimiser."""
    import torch

    torch.manual_seed(0)
    family, mode, *batch = case.split("_")
    with torch.device(device):
        model, inputs, labels = build(family, device)
    model.train(mode == "train")
    if family == "bert" and mode == "forward":
        model = model.bert  # BERT-base itself, without the vocabulary's head
    settings = {"backend": "tandem", "options": {"invariant": True}} if backend == "invariant" else {"backend": backend}
    modules = model, torch.compile(model, **settings)
    if mode == "decode":
        prompt = torch.randint(model.config.vocab_size, (int(batch[0]), PROMPT_LENGTH), device=device)
        return [decoding_step(model, module, prompt) for module in modules]

    def step(module: Any) -> Any:
        if mode == "forward":
            with torch.no_grad():
                return module(**inputs)[0]
        loss = module(**inputs, labels=labels).loss
        return loss.detach(), torch.autograd.grad(loss, list(model.parameters()))

    return [partial(step, module) for module in modules]


def flat(result: Any) -> Any:
    """Gradients count as one vector, since some of them are zero but for rounding."""
    import torch

    return (result[0], torch.cat([g.flatten() for g in result[1]])) if isinstance(result, tuple) else result


def make_race(name: str, device: str = "cuda") -> Race:
    """For CASE/BACKEND. Each backend has a process of its own, so that its first compile pays for all that it needs."""
    import torch._inductor.config

    import tandem.torch

    case, backend = name.split("/")
    torch._inductor.config.compile_threads = INDUCTOR_THREADS
    eager, compiled = steps(case, backend, device)
    want = flat(eager())

    def reporting() -> Any:
        with tandem.torch.report() as report:
            result = compiled()
        if report.graphs:
            left = Counter(step.op.removeprefix("aten.") for step in report.fallbacks)
            counts = f"{len(report.graphs)} graphs, {len(report.fused)} tandem steps, {left.total()} PyTorch steps"
            note(f"{case}: " + ", ".join([counts, *(f"{n} {op}" for op, n in left.most_common())]))
        return result

    return Race(
        [(backend, backend != "inductor", reporting)], lambda who, ours, got: harness.rel_error(flat(got), want)
    )


def check_on_cpu(cases: Sequence[str]) -> bool:
    import torch

    errors = []
    for case in cases:
        torch.compiler.reset()
        race = make_race(f"{case}/tandem", "cpu")
        ((who, ours, call),) = race.contenders
        got, seconds = harness.first_call(call)
        errors.append(race.error(who, ours, got))
        print(f"{case}\terror {errors[-1]:.1e}\tcompile {seconds:.1f} s", flush=True)
    return max(errors) < 1e-3


def main() -> int:
    args = harness.read_command(__doc__, CASES, make_race, "--cpu", "--invariant")
    if args.cpu:
        return 0 if check_on_cpu(args.names) else 1
    subject, peer = ("invariant", "tandem") if args.invariant else ("tandem", "inductor")
    names = [f"{case}/{backend}" for case in args.names for backend in (subject, peer)]
    results = {result.case: result for result in harness.run_children(__spec__.name, names)}
    print(harness.HEADER)
    for case in args.names:
        if ours := results.get(f"{case}/{subject}"):
            harness.print_row(case, ours, results.get(f"{case}/{peer}"))
    theirs = (f"{name} {result.error:.1e}" for name, result in results.items() if result.who == peer)
    note("The peer's errors from eager: " + ", ".join(theirs))
    return 0 if len(results) == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
