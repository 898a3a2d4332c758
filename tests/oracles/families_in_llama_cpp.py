"""Checks that llama.cpp gives transformers' logits for the GGUF file that `infer convert` writes of each tiny model.

Usage: families_in_llama_cpp.py INFER [CASE ...]. Needs llama-cpp-python.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np

MODELS = Path(__file__).resolve().parent.parent / "fixtures/models"
TOLERANCE = 0.02  # its GELU goes through halves
UNLIKE = {"deepseek2"}  # it ranks V2's groups of experts as V3's
# It has no dense Qwen4, and needs the real sizes of some of the others' parts. other_sizes.py tries those.
SKIPPED = {"deepseek4", "gemma3n", "glm5", "qwen4", "qwen4moe"}


def merged(config: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in (config | changes).items() if value is not None or key not in changes}


def their_logits(model: Path, tokens: list[int]) -> np.ndarray:
    single = llama_cpp.GGML_TYPE_F32
    engine = llama_cpp.Llama(
        str(model),
        n_ctx=len(tokens),
        logits_all=True,
        type_k=single,
        type_v=single,
        n_threads=1,
        n_threads_batch=1,
        verbose=False,
    )
    engine.eval(tokens)
    return np.array(engine.scores[: len(tokens)])


def apart(model: Path, tokens: list[int]) -> np.ndarray:
    """In a process of its own, since llama.cpp aborts on sizes that it does not expect. Then the logits are inf."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result = pool.submit(their_logits, model, tokens)
        return np.full((len(tokens), 1), np.inf) if result.exception() else result.result()


def main() -> None:
    cases = json.loads((MODELS / "cases.json").read_text())
    expected = {tensor.name: tensor.data for tensor in gguf.GGUFReader(MODELS / "cases.gguf").tensors}
    passed = True
    for name, case in cases["cases"].items():
        if name not in (sys.argv[2:] or [name]) or case["folder"] in SKIPPED:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            config = Path(shutil.copytree(MODELS / case["folder"], scratch, dirs_exist_ok=True)) / "config.json"
            config.write_text(json.dumps(merged(json.loads(config.read_text()), case.get("changes", {}))))
            model = Path(scratch) / "model.gguf"
            command = [sys.argv[1], "convert", scratch, str(model), "--type", "f32"]
            warned = "llama.cpp ignores" in subprocess.run(command, check=True, capture_output=True, text=True).stderr
            error = np.abs(apart(model, cases["tokens"])[cases["positions"]] - expected[name]).max()
        excuse = "as infer convert warns" if warned else "as known" if name in UNLIKE else ""
        print(f"{name:28}{error:9.1e}  {excuse}", flush=True)
        passed &= bool(excuse) or error < TOLERANCE
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
