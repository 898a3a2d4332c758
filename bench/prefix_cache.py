"""Measures the time to the first token of a long prompt: computed, from memory, and from disk after a restart.

Usage: prefix_cache.py MODEL [TOKENS]. The cold read needs Linux. The pages go to a folder in the working directory.
"""

import os
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from program import post, serving


def first_token(address: str, prompt: list[int]) -> tuple[Any, float]:
    result, seconds = post(address, "/v1/completions", {"prompt": prompt, "max_tokens": 1, "logprobs": 20, "seed": 0})
    return result["choices"], seconds


def forget(folder: str) -> None:
    """Takes the files out of the system's own cache."""
    os.sync()
    for path in Path(folder).iterdir():
        with path.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    model = sys.argv[1]
    prompt = [random.randrange(256, 5000) for _ in range(int(sys.argv[2]) if len(sys.argv) > 2 else 12_800)]
    with tempfile.TemporaryDirectory(dir=".") as folder:
        os.environ["INFER_DISK_CACHE"] = folder
        with serving(model) as address:
            expected, computing = first_token(address, prompt)
            first_token(address, prompt[::-1][:100])
            found = {"From memory, after another request": first_token(address, prompt)}
        with serving(model) as address:
            found["After a restart"] = first_token(address, prompt)
        forget(folder)
        with serving(model) as address:
            found["The same, with the pages read from the device"] = first_token(address, prompt)
        megabytes = sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6
    print(f"Computed: {computing:.1f} s, and {megabytes:.0f} MB on disk")
    for name, (choices, seconds) in found.items():
        if choices != expected:
            sys.exit(f"error: other log-probabilities in '{name}'")
        print(f"{name}: {seconds:.2f} s, {computing / seconds:.0f}× sooner")


if __name__ == "__main__":
    main()
