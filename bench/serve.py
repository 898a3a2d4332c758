"""A load test of `infer serve`: the gain from eight clients, and what a long prompt does to the others' streams.

Usage: serve.py MODEL [FLAGS OF THE SERVER]. Run nothing else meanwhile.
"""

import http.client
import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from statistics import median

from program import serving

ROUNDS = 3
CLIENTS = 8
PROMPT_TOKENS = 16
LONG_PROMPT_TOKENS = 2048


def token_times(address: str, prompt_tokens: int, tokens: int, until: list[bool] | None = None) -> list[float]:
    """When each token came. Each has an event of its own, since it has a log-probability."""
    prompt = [random.randrange(256, 5000) for _ in range(prompt_tokens)]
    body = {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True, "stream": True, "logprobs": 0}
    connection = http.client.HTTPConnection(address)
    connection.request("POST", "/v1/completions", json.dumps(body))
    times: list[float] = []
    for line in connection.getresponse():
        if line.startswith(b"data: {"):
            times += [time.monotonic()] * len(json.loads(line[6:])["choices"][0]["logprobs"]["tokens"])
        if until:
            break
    connection.close()
    return times


def total_rate(address: str, clients: int) -> float:
    """From sending the prompts to the last token."""
    start = time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        streams = list(pool.map(lambda _: token_times(address, PROMPT_TOKENS, 128), range(clients)))
    return sum(map(len, streams)) / (time.monotonic() - start)


def long_prompt(address: str) -> None:
    start = time.monotonic()
    alone = token_times(address, LONG_PROMPT_TOKENS, 1)[0] - start
    is_over: list[bool] = []
    with ThreadPoolExecutor(CLIENTS - 1) as pool:
        others = [pool.submit(token_times, address, PROMPT_TOKENS, -1, is_over) for _ in range(CLIENTS - 1)]
        time.sleep(5)
        start = time.monotonic()
        end = token_times(address, LONG_PROMPT_TOKENS, 1)[0]
        is_over.append(True)
    gaps = [(later, later - earlier) for other in others for earlier, later in pairwise(other.result())]
    before = median(gap for at, gap in gaps if at < start)
    during = [gap for at, gap in gaps if at > start]
    print(f"A prompt of {LONG_PROMPT_TOKENS} tokens: {alone:.1f} s alone, {end - start:.1f} s beside the others")
    print(f"Their gaps: {before:.3f} s before it; {median(during):.3f} s during it, and at most {max(during):.3f} s")


def main() -> None:
    with serving(*sys.argv[1:], "--speculate", "off", "--disk-cache", "off") as address:
        token_times(address, PROMPT_TOKENS, 4)
        rounds = [(total_rate(address, 1), total_rate(address, CLIENTS)) for _ in range(ROUNDS)]
        one, many = (median(rates) for rates in zip(*rounds, strict=True))
        ratio = median(all_of_them / single for single, all_of_them in rounds)
        print(f"{one:.1f} tokens/s for one client, {many:.1f} for {CLIENTS}: {ratio:.2f}×", flush=True)
        long_prompt(address)


if __name__ == "__main__":
    main()
