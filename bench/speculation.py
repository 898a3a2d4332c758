"""Measures what speculation gains on a text that is repeated with small edits, and what it costs on free prose.

Usage: speculation.py MODEL [DRAFT_MODEL]
"""

import json
import subprocess
import sys
from statistics import median
from typing import Any

from program import INFER

ROUNDS = 3
LETTER = (
    "Dear Anna, thank you for your letter of last week. The repairs to the harbour wall began on Monday, and the "
    "engineers expect to finish before the autumn storms. Until then the ferry will leave from the north pier, twice "
    "a day instead of four times. Please tell your brother that his boat has been moved to the inner basin, which is "
    "safe. We hope, Anna, that you can visit us in September, when the apples are ripe and the town is quiet again."
)
EDIT = f"Repeat this letter word for word, but change the name Anna to Maria.\n\n{LETTER}"
PROSE = "Write a short story about a lighthouse keeper."
TASKS = {
    "Repeat with edits, greedy": ["-p", EDIT, "--temp", "0"],
    "Repeat with edits, sampled": ["-p", EDIT],
    "Free prose, sampled": ["-p", PROSE],
}


def run(*flags: str) -> Any:
    return json.loads(subprocess.check_output([str(INFER), "-m", sys.argv[1], *"-n 128 --json -q".split(), *flags]))


def main() -> None:
    draft = ["-md", sys.argv[2]] if len(sys.argv) > 2 else []
    for name, task in TASKS.items():
        ratios = []
        for seed in range(ROUNDS):
            plain = run(*task, "-s", str(seed), "--speculate", "off")
            drafted = run(*task, "-s", str(seed), *draft)
            if drafted["tokens"] != plain["tokens"]:
                sys.exit(f"error: speculation changed the answer to '{name}' with seed {seed}")
            ratios.append(drafted["timings"]["decode_tokens_per_s"] / plain["timings"]["decode_tokens_per_s"])
        print(f"{name}: {median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


if __name__ == "__main__":
    main()
