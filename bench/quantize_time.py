"""Times plain Q4_K_M against llama.cpp's quantizer as llama-cpp-python compiles it for this machine.

Usage: quantize_time.py FLOAT_MODEL.gguf [ROUNDS]. Run nothing else meanwhile.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import llama_cpp
from program import INFER

THREADS = 2


def main() -> None:
    source = Path(sys.argv[1])
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M
    parameters.nthread = THREADS
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "small.gguf"
        with source.open("rb") as file:  # so that both find it in the page cache
            while file.read(1 << 24):
                pass
        for _ in range(int(sys.argv[2]) if len(sys.argv) > 2 else 3):
            start = time.monotonic()
            subprocess.run([INFER, "quantize", source, output, "-t", str(THREADS)], check=True, capture_output=True)
            between = time.monotonic()
            if llama_cpp.llama_model_quantize(bytes(source), bytes(output), parameters) != 0:
                sys.exit("error: llama.cpp could not quantize the model")
            rounds.append((between - start, time.monotonic() - between))
    ours, theirs = (median(seconds) for seconds in zip(*rounds, strict=True))
    print(f"infer {ours:.1f} s, llama.cpp {theirs:.1f} s: {median(peer / own for own, peer in rounds):.1f}×")


if __name__ == "__main__":
    main()
