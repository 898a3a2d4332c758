"""Texts a second from an embedding model in Q8_0, beside llama.cpp, ONNX Runtime and sentence-transformers.

Usage: embed.py FOLDER ONNX_FOLDER LLAMA_SERVER TEXT_FILE...

The texts are the files' paragraphs and sentences, shuffled. The model has mean pooling, and ONNX_FOLDER has its
exports. Each peer runs in the best of its settings, and is loaded before its clock starts; infer's time is that of the
whole command. Run nothing else meanwhile.
"""

import contextlib
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
from program import INFER, llama_serving, post
from sentence_transformers import SentenceTransformer

ROUNDS = 5
TEXTS = 2000
THREADS = len(os.sched_getaffinity(0))
Embed = Callable[[list[str]], Any]


def with_infer(model: Path, texts: list[str]) -> Any:
    output = model.with_suffix(".npy")
    command = [str(INFER), "embed", "-q", "-m", str(model), "-t", str(THREADS), "-o", str(output), "--overwrite"]
    subprocess.run([*command, "--input-format", "text"], input="\n".join(texts), text=True, check=True)
    return np.load(output)


def with_llama(address: str, texts: list[str]) -> Any:
    answers = [post(address, "/v1/embeddings", {"input": texts[at : at + 256]})[0] for at in range(0, len(texts), 256)]
    return np.array([each["embedding"] for answer in answers for each in answer["data"]])


def with_onnx(session: Any, tokenizer: Any, batch: int, texts: list[str]) -> Any:
    """Sorted by tokens, so that it has next to no padding."""
    ids = tokenizer(texts)["input_ids"]
    order = np.argsort([len(each) for each in ids])
    vectors = []
    for at in range(0, len(order), batch):
        inputs = dict(tokenizer.pad({"input_ids": [ids[i] for i in order[at : at + batch]]}, return_tensors="np"))
        rows = session.run(None, inputs | {"token_type_ids": 0 * inputs["input_ids"]})[0]
        vectors.append(np.einsum("btw,bt->bw", rows, inputs["attention_mask"].astype(np.float32)))
    return np.concatenate(vectors)[np.argsort(order)]


def timed(embed: Embed, texts: list[str]) -> tuple[float, Any]:
    time.sleep(0.3)  # the last one's threads may still spin
    start = time.monotonic()
    vectors = embed(texts)
    return len(texts) / (time.monotonic() - start), vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def texts_in(files: list[str], reference: Any) -> list[str]:
    paragraphs = [" ".join(each.split()) for file in files for each in Path(file).read_text().split("\n\n")]
    texts = sorted({text for each in paragraphs for text in [each, *re.split(r"(?<=[.!?]) ", each)] if text})
    random.Random(1).shuffle(texts)
    return [text for text in texts if len(reference.tokenizer.encode(text)) <= reference.max_seq_length][:TEXTS]


def peer_settings(folder: str, exports: Path, llamas: list[str], reference: Any) -> dict[str, list[Embed]]:
    settings: dict[str, list[Embed]] = {"llama.cpp, Q8_0": [partial(with_llama, address) for address in llamas]}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    for export in sorted(exports.glob("*.onnx")):
        session = onnxruntime.InferenceSession(export, options)
        settings[f"ONNX Runtime, {export.name}"] = [
            partial(with_onnx, session, reference.tokenizer, batch) for batch in (1, 4, 8, 32)
        ]
    for dtype in ("float32", "bfloat16"):
        model = SentenceTransformer(folder, device="cpu", model_kwargs={"dtype": dtype})
        settings[f"sentence-transformers, {dtype}"] = [partial(model.encode, batch_size=size) for size in (8, 32)]
    return settings


def main() -> None:
    folder, exports, program, *files = sys.argv[1:]
    reference = SentenceTransformer(folder, device="cpu")
    texts = texts_in(files, reference)
    print(f"{len(texts)} texts, of {np.mean([len(reference.tokenizer.encode(each)) for each in texts]):.0f} tokens")
    expected = timed(reference.encode, texts)[1]
    with contextlib.ExitStack() as stack:
        model = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model.gguf"
        subprocess.run([str(INFER), "quantize", "-q", folder, str(model), "Q8_0"], check=True)
        flags = [
            f"--embedding -t {THREADS} -ub 512 -b 512 -np {slots} -fa {flash}"
            for slots in (1, 8)
            for flash in ("on", "off")
        ]
        llamas = [stack.enter_context(llama_serving(program, str(model), *each.split())) for each in flags]
        engines: dict[str, Embed] = {"infer, Q8_0": partial(with_infer, model)}
        for name, settings in peer_settings(folder, Path(exports), llamas, reference).items():
            engines[name] = max(settings, key=lambda embed: timed(embed, texts[:400])[0])
        rounds = [[timed(embed, texts) for embed in engines.values()] for _ in range(ROUNDS)]
    for name, results in zip(engines, zip(*rounds, strict=True), strict=True):
        cosines = (results[0][1] * expected).sum(axis=1)
        rate = median(rate for rate, _ in results)
        print(f"{name}: {rate:.0f} texts/s, cosine {cosines.mean():.4f} (least {cosines.min():.4f})")
    ratios = sorted(ours[0] / max(rate for rate, _ in peers) for ours, *peers in rounds)
    print(f"Against the best peer: {median(ratios):.2f}× ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
