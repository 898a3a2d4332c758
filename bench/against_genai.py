"""Runs infer and a format's own runtime in turn on one export, and prints the rows of docs/performance.md.

The runtime is OpenVINO GenAI for an OpenVINO export, and onnxruntime-genai for an ONNX one.

Each figure is the median over the rounds, and each ratio the median of the rounds' own. Run nothing else meanwhile.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path
from statistics import median
from typing import Any

from program import INFER

PROMPT, GENERATED = 512, 128


def ours(folder: Path, threads: int) -> list[float]:
    flags = ["-m", folder, "-p", PROMPT, "-n", GENERATED, "-r", 1, "-t", threads, "--device", "cpu", "--json"]
    report = json.loads(subprocess.check_output([str(word) for word in [INFER, "bench", *flags]]))
    return [row["avg_ts"] for row in report]


def onnxruntime(folder: Path, threads: int) -> list[float]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = genai.Model(config)

    def rate(prompt: int, generated: int) -> float:
        settings = genai.GeneratorParams(model)
        settings.set_search_options(do_sample=False, min_length=PROMPT + 2, max_length=PROMPT + 2)
        generator = genai.Generator(model, settings)
        start = time.perf_counter()
        generator.append_tokens(list(range(100, 100 + prompt)))
        generator.generate_next_token()
        prefilled = time.perf_counter()
        for _ in range(generated):
            generator.generate_next_token()
        return generated / (time.perf_counter() - prefilled) if generated else prompt / (prefilled - start)

    rate(PROMPT, 1)  # to warm up
    return [rate(PROMPT, 0), rate(1, GENERATED)]


def openvino(folder: Path, threads: int) -> list[float]:
    import numpy as np
    import openvino_genai as genai
    from openvino import Tensor

    pipeline = genai.LLMPipeline(folder, "CPU", INFERENCE_NUM_THREADS=threads)
    random = np.random.default_rng()  # so that its prefix cache finds nothing

    def metrics(prompt: int, generated: int) -> Any:
        tokens = Tensor(random.integers(100, 10_000, (1, prompt)))
        return pipeline.generate(tokens, max_new_tokens=1 + generated, ignore_eos=True, do_sample=False).perf_metrics

    metrics(PROMPT, 1)  # to warm up
    return [1000 * PROMPT / metrics(PROMPT, 0).get_ttft().mean, 1000 / metrics(1, GENERATED).get_tpot().mean]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    is_openvino = (options.folder / "openvino_model.xml").exists()
    name, theirs = ("OpenVINO GenAI", openvino) if is_openvino else ("onnxruntime-genai", onnxruntime)
    rounds = [[run(options.folder, options.threads) for run in (ours, theirs)] for _ in range(options.rounds)]
    print(f"| Test | infer | {name} | Ratio |\n|---|--:|--:|--:|")
    for i, label in enumerate([f"Prefill {PROMPT}", f"Decode {GENERATED}"]):
        a, b = (median(each[side][i] for each in rounds) for side in (0, 1))
        print(f"| {label} | {a:.4g} | {b:.4g} | {median(each[0][i] / each[1][i] for each in rounds):.2f} |")


if __name__ == "__main__":
    main()
