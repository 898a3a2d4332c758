"""Tokens a second for eight clients, beside llama-server.

Usage: against_server.py MODEL.gguf LLAMA_SERVER, where that is a native build. Run nothing else meanwhile.
Each server has a place for every client. Speculation is off, since a random model repeats itself.
"""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from program import llama_serving, post, serving

ROUNDS = 5
CLIENTS = 8
ANSWER_TOKENS = 128


def rate(address: str, prompts: list[list[int]]) -> float:
    """Of the answers' tokens, from sending the prompts to the last one."""

    def ask(prompt: list[int]) -> int:
        body = {"prompt": prompt, "max_tokens": ANSWER_TOKENS, "ignore_eos": True}
        return post(address, "/v1/completions", body)[0]["usage"]["completion_tokens"]

    start = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(ask, prompts)) / (time.monotonic() - start)


def main() -> None:
    model, program = sys.argv[1:]
    with (
        serving(model, "--speculate", "off", "--disk-cache", "off") as ours,
        llama_serving(program, model, "-np", str(CLIENTS), "-c", str(CLIENTS * 1024)) as theirs,
    ):
        for address in (ours, theirs):
            rate(address, [[1000]])
        for length in (16, 256):
            rounds = []
            for _ in range(ROUNDS):
                prompts = [[random.randrange(256, 5000) for _ in range(length)] for _ in range(CLIENTS)]
                rounds.append((rate(ours, prompts), rate(theirs, prompts)))
            own, other = (median(rates) for rates in zip(*rounds, strict=True))
            ratios = sorted(a / b for a, b in rounds)
            spread = f"{median(ratios):.2f}× ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            print(f"Prompts of {length} tokens: {own:.0f} against {other:.0f} tokens/s, {spread}", flush=True)


if __name__ == "__main__":
    main()
