"""Measures what speculation gains where an answer repeats its prompt, and what it costs on free prose.

Usage: speculation.py MODEL [FLAGS, such as --isa avx2 or -md DRAFT]. The model must know tools.
"""

import json
import sys
from statistics import median
from typing import Any

from program import ROOT, post, serving

ROUNDS = 5
SOURCE = (ROOT / "bench/threads.py").read_text()
EDIT = "Rename the variable ROUNDS to REPEATS in this file. Answer with the whole new file alone."
REWRITE = f"{EDIT}\n\n```python\n{SOURCE}```"
LETTER = (
    "Dear Anna, thank you for your letter of last week. The repairs to the harbour wall began on Monday, and the "
    "engineers expect to finish before the autumn storms. Until then the ferry will leave from the north pier, twice "
    "a day instead of four times. Please tell your brother that his boat has been moved to the inner basin."
)
TEXT = {"type": "string"}
SEND = {
    "name": "send_mail",
    "description": "Sends an email.",
    "parameters": {"type": "object", "properties": {"to": TEXT, "body": TEXT}, "required": ["to", "body"]},
}
TASKS: dict[str, tuple[str, dict[str, Any]]] = {
    "Rewrite a source file with a small edit": (REWRITE, {"max_tokens": 1000}),
    "A tool call that quotes its input": (
        f"Send this to anna@example.com:\n\n{LETTER}",
        {"max_tokens": 200, "tools": [{"type": "function", "function": SEND}]},
    ),
    "Free prose": ("Write a short story about a lighthouse keeper.", {"max_tokens": 200}),
}


def answer(address: str, prompt: str, settings: dict[str, Any], seed: int) -> tuple[Any, int, float]:
    """Its own salt keeps earlier answers out of the drafts. A first request reads the prompt, which is not timed."""
    body = {
        "messages": [{"role": "user", "content": prompt}],
        "chat_template_kwargs": {"enable_thinking": False},
        "seed": seed,
        "cache_salt": str(seed),
    } | settings
    post(address, "/v1/chat/completions", body | {"max_tokens": 1})
    result, seconds = post(address, "/v1/chat/completions", body)
    return result["choices"], result["usage"]["completion_tokens"], seconds


def main() -> None:
    model, *flags = sys.argv[1:]
    without_draft = flags[: flags.index("-md")] if "-md" in flags else flags
    with (
        serving(model, "--disk-cache", "off", "--speculate", "off", *without_draft) as plain,
        serving(model, "--disk-cache", "off", *flags) as drafting,
    ):
        for name, (prompt, settings) in TASKS.items():
            ratios = []
            for seed in range(ROUNDS):
                expected, tokens, plain_seconds = answer(plain, prompt, settings, seed)
                choices, _, seconds = answer(drafting, prompt, settings, seed)
                if choices != expected:
                    sys.exit(f"error: speculation changed the answer to '{name}' with seed {seed}")
                print(f"{tokens} tokens: {json.dumps(choices[0]['message'])[:150]}", file=sys.stderr)
                ratios.append(plain_seconds / seconds)
            print(f"{name}: {median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


if __name__ == "__main__":
    main()
