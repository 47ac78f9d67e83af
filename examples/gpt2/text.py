"""Continues a text with the C program: python3 examples/gpt2/text.py FOLDER "Some text" [OPTION...]"""

import subprocess
import sys
from pathlib import Path

from tokenizers import Tokenizer

if len(sys.argv) < 3:
    sys.exit(__doc__)
folder, text, *options = sys.argv[1:]
tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
program = str(Path(__file__).resolve().parents[2] / "build/examples/gpt2")
command = [program, *options, folder, *map(str, tokenizer.encode(text).ids)]
result = subprocess.run(command, stdout=subprocess.PIPE)
if result.returncode:
    sys.exit(result.returncode)
print(text + tokenizer.decode([int(word) for word in result.stdout.split()]))
