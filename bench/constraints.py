"""Decode speed under schemas that force almost nothing, against none, in alternating runs.

Usage: constraints.py MODEL [FLAGS]. Run nothing else meanwhile.
"""

import json
import subprocess
import sys
from statistics import median

from program import INFER

ROUNDS = 7
TOKENS = 64
SCHEMAS = {
    "A string with bounds on its length": {"type": "string", "minLength": 2000, "maxLength": 3000},
    "A pattern": {"type": "string", "pattern": "^[a-z]{1000}$"},
    "An array of numbers": {"type": "array", "items": {"type": "number", "minimum": 0, "maximum": 99}, "minItems": 99},
}


def decode_rate(*flags: str) -> float:
    fixed = ["--raw", "-p", "x", "-n", str(TOKENS), "-s", "1", "--ignore-eos", "--speculate", "off", "--json", "-q"]
    answer = json.loads(subprocess.check_output([INFER, *fixed, *flags, "-m", *sys.argv[1:]]))
    assert len(answer["tokens"]) == TOKENS
    return float(answer["timings"]["decode_tokens_per_s"])


def main() -> None:
    ratios: dict[str, list[float]] = {name: [] for name in SCHEMAS}
    free = []
    for _ in range(ROUNDS):
        for name, schema in SCHEMAS.items():
            free.append(decode_rate())
            ratios[name].append(decode_rate("--json-schema", json.dumps(schema)) / free[-1])
    print(f"No schema: {median(free):.1f} tokens/s")
    for name, each in ratios.items():
        print(f"{name}: {median(each):.3f}× ({min(each):.2f} to {max(each):.2f})")


if __name__ == "__main__":
    main()
