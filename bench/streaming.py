"""Decodes with memory limited to half of a model's file, in infer and in llama.cpp, in turn.

Each engine takes random tokens one at a time, since a random model's greedy answer repeats itself and its experts.
It starts with nothing of the file in memory, and the first of its runs only warms it. Run nothing else meanwhile.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from statistics import mean, median
from typing import Any

from compare import drop_from_page_cache
from program import INFER


def run_limited(command: list[object], model: Path, parent: Path) -> tuple[Any, float]:
    """The command's result, and the gigabytes that it read from the disk."""
    drop_from_page_cache(model)
    group = parent / f"streaming-{os.getpid()}"
    group.mkdir()
    try:
        limit = group / "memory.max" if (group / "memory.max").exists() else group / "memory.limit_in_bytes"
        limit.write_text(str(model.stat().st_size // 2))
        words = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', group, *command]
        with subprocess.Popen([str(word) for word in words], stdout=subprocess.PIPE) as process:
            assert process.stdout
            output = process.stdout.read()
            blocks = os.wait4(process.pid, 0)[2].ru_inblock
        return json.loads(output)[0], blocks * 512 / 1e9
    finally:
        group.rmdir()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--cgroup", type=Path, required=True, help="a memory control group that may get children")
    parser.add_argument("--llama-bench", type=Path, help="built natively")
    parser.add_argument("--tokens", type=int, default=96, help="in a run")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    common = ["-m", options.model, "-t", options.threads, "-r", 3]
    ours = [INFER, "bench", *common, "--device", "cpu", "-p", options.tokens, "-n", 0, "-b", 1, "--all-logits"]
    commands: dict[str, list[object]] = {"infer": [*ours, "--json"]}
    if options.llama_bench:
        # Repacking would copy the experts into memory, which cannot hold them.
        theirs = [options.llama_bench, *common, "-p", 0, "-n", options.tokens, "-fa", 1, "--repack", 0]
        commands["llama.cpp"] = [*theirs, "--load-mode", "mmap", "-o", "json"]
    rates: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(options.rounds):
        for name, command in commands.items():
            result, gigabytes = run_limited(command, options.model, options.cgroup)
            rates[name].append(mean(result["samples_ts"][1:]))
            print(f"{name}: {rates[name][-1]:.2f} tokens/s, {gigabytes:.1f} GB read", flush=True)
    if options.llama_bench:
        print(f"{median(a / b for a, b in zip(*rates.values(), strict=True)):.2f}× llama.cpp")


if __name__ == "__main__":
    main()
