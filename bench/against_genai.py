"""Runs infer and onnxruntime-genai in turn on one ONNX export, and prints the rows of docs/performance.md.

Each figure is the median over the rounds, and each ratio the median of the rounds' own. Run nothing else meanwhile.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path
from statistics import median

from program import INFER

PROMPT, GENERATED = 512, 128


def ours(folder: Path, threads: int) -> list[float]:
    flags = ["-m", folder, "-p", PROMPT, "-n", GENERATED, "-r", 1, "-t", threads, "--device", "cpu", "--json"]
    report = json.loads(subprocess.check_output([str(word) for word in [INFER, "bench", *flags]]))
    return [row["avg_ts"] for row in report]


def theirs(folder: Path, threads: int) -> list[float]:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rounds = [[run(options.folder, options.threads) for run in (ours, theirs)] for _ in range(options.rounds)]
    print("| Test | infer | onnxruntime-genai | Ratio |\n|---|--:|--:|--:|")
    for i, label in enumerate([f"Prefill {PROMPT}", f"Decode {GENERATED}"]):
        a, b = (median(each[side][i] for each in rounds) for side in (0, 1))
        print(f"| {label} | {a:.0f} | {b:.0f} | {median(each[0][i] / each[1][i] for each in rounds):.2f} |")


if __name__ == "__main__":
    main()
