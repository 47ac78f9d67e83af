"""Hugging Face's Llama: SmolLM2 with its real weights, which are downloaded, and the example of equal bits."""

import importlib.util
import subprocess
import sys

import pytest
import torch
from kernels import ROOT

import tandem.torch

needs_transformers = pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="there is no transformers")
pytestmark = [pytest.mark.large, needs_transformers]

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEW_TOKENS = 16


@pytest.fixture
def smol(monkeypatch):
    """The model in f32, and a prompt."""
    # The reference is PyTorch's own ops. And transformers would take this folder's kernels.py for its package.
    monkeypatch.setenv("USE_HUB_KERNELS", "0")
    monkeypatch.setitem(sys.modules, "kernels", None)
    import transformers

    torch.compiler.reset()
    chat = [{"role": "user", "content": "What is the capital of France, and what is it known for?"}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    return transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32), prompt


def compile_in_place(model, **options):
    model.forward = torch.compile(model.forward, backend="tandem", fullgraph=True, options=options)


@pytest.mark.parametrize(
    ("cache", "options"),
    [("dynamic", {"on": "interp"}), ("static", {"on": "checked", "invariant": True})],
    ids=["plain", "checked"],
)
def test_it_generates_eagers_tokens(smol, cache, options):
    model, prompt = smol
    settings = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "do_sample": False}
    settings |= {"cache_implementation": cache, "output_logits": True, "return_dict_in_generate": True}
    wanted = model.generate(**prompt, **settings)
    compile_in_place(model, **options)
    with tandem.torch.report() as report:
        got = model.generate(**prompt, **settings)
    assert got.sequences.tolist() == wanted.sequences.tolist()
    torch.testing.assert_close(got.logits, wanted.logits, rtol=0, atol=1e-3)
    assert sum(step.kernel.startswith("gemm") for step in report.fused) >= 4 * model.config.num_hidden_layers
    assert not (options.get("invariant") and report.fallbacks), report.fallbacks


def test_its_gradients_are_eagers_and_have_no_finding(smol):
    model, prompt = smol

    def gradient():
        loss = model(prompt["input_ids"], labels=prompt["input_ids"], use_cache=False).loss
        return torch.nn.utils.parameters_to_vector(torch.autograd.grad(loss, list(model.parameters())))

    wanted = gradient()
    compile_in_place(model, on="checked", invariant=True)
    with tandem.torch.report() as report:
        assert (gradient() - wanted).norm() < 1e-4 * wanted.norm()
    assert not report.fallbacks, report.fallbacks


def test_the_example_of_equal_bits():
    sizes = [] if torch.cuda.is_available() else ["--tiny", "--layers=1"]
    printed = subprocess.check_output([sys.executable, ROOT / "examples/same_bits.py", *sizes], text=True)
    assert printed.count(": 0 of ") == 5
    assert printed.endswith("left to PyTorch: nothing\n")
