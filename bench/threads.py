"""Measures how threads share cores: with each other, and with another process that keeps one core busy.

Usage: threads.py MODEL [LLAMA_BENCH], on Linux. Each figure is a rate over that of one thread in the same round.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from program import INFER, output_of

ROUNDS = 5
CORES = os.sched_getaffinity(0)


def rates(program: list[object], threads: int) -> list[float]:
    """Of prefill and of decode."""
    output = output_of(*program, "-m", sys.argv[1], "-t", threads, "-p", 512, "-n", 48, "-r", 1)
    return [test["avg_ts"] for test in json.loads(output)]


@contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            os.sched_setaffinity(process.pid, {max(CORES)})
            yield
        finally:
            process.kill()


def main() -> None:
    programs: dict[str, list[object]] = {"infer": [INFER, "bench", "--device", "cpu", "--json"]}
    if len(sys.argv) > 2:
        programs["the peer"] = [sys.argv[2], "-o", "json"]
    ratios: dict[str, list[list[float]]] = defaultdict(list)
    for _ in range(ROUNDS):
        for name, program in programs.items():
            alone = rates(program, 1)
            measured = {f"{len(CORES)} threads": rates(program, len(CORES))}
            if name == "infer":  # a peer that spins may take minutes
                measured[f"{2 * len(CORES)} threads"] = rates(program, 2 * len(CORES))
            with busy_core():
                measured[f"{len(CORES)} threads beside a busy process"] = rates(program, len(CORES))
            for label, pair in measured.items():
                ratios[f"{name}, {label}"].append([rate / one for rate, one in zip(pair, alone, strict=True)])
    for label, rounds in ratios.items():
        prefill, decode = map(median, zip(*rounds, strict=True))
        print(f"| {label} | {prefill:.2f}× | {decode:.2f}× |")


if __name__ == "__main__":
    main()
