"""Holds the C program against Hugging Face transformers: python3 examples/gpt2/compare.py FOLDER [MODE...]"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

if len(sys.argv) < 2:
    sys.exit(__doc__)
folder, *modes = sys.argv[1:]
prompt = AutoTokenizer.from_pretrained(folder)("The quickest way to find a fault in a program is", return_tensors="pt")
wanted = AutoModelForCausalLM.from_pretrained(folder).generate(
    **prompt, max_new_tokens=32, do_sample=False, output_logits=True, return_dict_in_generate=True, pad_token_id=0
)

program = str(Path(__file__).resolve().parents[2] / "build/examples/gpt2")
passed = True
for mode in modes or ["interp"]:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        command = [program, "--on", mode, "--logits", file.name, folder]
        ids = subprocess.check_output(command + [str(id) for id in prompt.input_ids[0].tolist()]).split()
        difference = np.abs(np.load(file.name) - torch.cat(wanted.logits).numpy()).max()
    same = [int(id) for id in ids] == wanted.sequences[0, -32:].tolist()
    print(f"{mode}: 32 tokens {'are the same' if same else 'DIFFER'}; the logits differ by at most {difference:.2g}")
    passed &= same and bool(difference <= 1e-3)
sys.exit(not passed)
