"""Checks that default settings stray no further from float32 than llama.cpp does, at short and at long context.

Usage: rounding_against_llama_cpp.py INFER TEXT_FILE [MODEL]
The model becomes a GGUF file in F16 and one in BF16. The measure is the mean KL divergence from transformers' logits.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
import torch
from transformers import AutoModelForCausalLM

CHARACTERS = 33000
WINDOW = 512


def run_json(*command: str | Path) -> Any:
    return json.loads(subprocess.check_output([*command, "--json", "-q"]))


def ends(logits: np.ndarray) -> torch.Tensor:
    """The log-probabilities of the first and of the last positions."""
    return torch.tensor(np.stack([logits[:WINDOW], logits[-WINDOW:]])).double().log_softmax(-1)


def their_logits(path: Path, tokens: list[int]) -> np.ndarray:
    model = llama_cpp.Llama(str(path), n_ctx=len(tokens), n_threads=2, logits_all=True, flash_attn=True, verbose=False)
    model.eval(tokens)
    return model.scores[: len(tokens)]


def main() -> None:
    infer, text_file, name, *_ = [*sys.argv[1:], "smollm2-135m"]
    folder = run_json(infer, "pull", name)["path"]
    text = Path(text_file).read_text()[:CHARACTERS]
    exact = None
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for kind in ["f16", "bf16"]:
            path, saved = Path(scratch) / f"{kind}.gguf", Path(scratch) / "logits.npy"
            subprocess.run([infer, "convert", folder, path, "--type", kind, "-q"], check=True)
            tokens = run_json(infer, "-m", path, "-p", text, "--raw", "-n", "1", "--save-logits", saved)[
                "prompt_tokens"
            ]
            if exact is None:
                reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
                with torch.no_grad():
                    exact = ends(reference(torch.tensor([tokens])).logits[0].numpy())
            ours, theirs = (
                (exact.exp() * (exact - ends(logits))).sum(-1).mean(-1).tolist()
                for logits in (np.load(saved, mmap_mode="r"), their_logits(path, tokens))
            )
            for depth, own, other in zip([0, len(tokens) - WINDOW], ours, theirs, strict=True):
                print(f"{kind} at depth {depth}: infer {own:.2e}, llama.cpp {other:.2e}", flush=True)
                passed &= own <= other
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
