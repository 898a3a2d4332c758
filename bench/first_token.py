"""Seconds from sending a picture to the answer's first token, beside llama-server.

Usage: first_token.py MODEL.gguf MMPROJ.gguf PICTURE LLAMA_SERVER, where that is a native build. Run nothing else
meanwhile. Each round has a system prompt of its own, so that neither server has the picture in its cache.
"""

import base64
import mimetypes
import os
import sys
from pathlib import Path
from statistics import median
from typing import Any

from program import llama_serving, post, serving

ROUNDS = 3


def ask(address: str, messages: list[dict[str, Any]]) -> tuple[float, int]:
    """The seconds, and the prompt's tokens."""
    answer, seconds = post(address, "/v1/chat/completions", {"messages": messages, "max_tokens": 1})
    return seconds, answer["usage"]["prompt_tokens"]


def main() -> None:
    model, mmproj, picture, program = sys.argv[1:]
    url = f"data:{mimetypes.guess_type(picture)[0]};base64,{base64.b64encode(Path(picture).read_bytes()).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What is in this picture?"}]
    flags = ["--mmproj", mmproj, "-t", str(len(os.sched_getaffinity(0)))]
    with serving(model, *flags, "--disk-cache", "off") as ours, llama_serving(program, model, *flags) as theirs:
        for address in (ours, theirs):
            ask(address, [{"role": "user", "content": "Hello"}])
        rounds = []
        for number in range(ROUNDS):
            messages: list[dict[str, Any]] = [
                {"role": "system", "content": f"Round {number}."},
                {"role": "user", "content": content},
            ]
            rounds.append((ask(ours, messages), ask(theirs, messages)))
        again, _ = ask(ours, [*messages, {"role": "assistant", "content": "Ink."}, {"role": "user", "content": "Why?"}])
    for name, results in zip(("infer", "llama.cpp"), zip(*rounds, strict=True), strict=True):
        print(f"{name}: {median(seconds for seconds, _ in results):.2f} s for {results[0][1]} tokens")
    ratios = sorted(other[0] / own[0] for own, other in rounds)
    print(f"{median(ratios):.2f}× ({ratios[0]:.2f} to {ratios[-1]:.2f}); a second question takes infer {again:.2f} s")


if __name__ == "__main__":
    main()
