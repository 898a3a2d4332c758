"""Measures what `infer batch` gains from parallel sequences and from a common prefix, and that its memory is flat.

Usage: batch.py MODEL. Run nothing else meanwhile.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from program import INFER, ROOT, measured

ROUNDS = 3
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
RULE = "Answer briefly, and say so when you do not know. "


def timed(*arguments: object, prompts: str = "") -> tuple[float, str]:
    start = time.monotonic()
    command = [str(word) for word in (INFER, *arguments, "-m", sys.argv[1], "-q", "--ignore-eos")]
    output = subprocess.run(command, input=prompts, check=True, capture_output=True, text=True).stdout
    return time.monotonic() - start, output


def decode_rate(parallel: int) -> float:
    """Of the tokens after each answer's first, so that neither loading nor the prompts count."""
    tokens = 64
    prompts = "".join(f"{number}\n" for number in range(parallel))
    flags = ["batch", "--raw", "--speculate", "off", "--parallel", parallel, "-n"]
    first, whole = (timed(*flags, count, prompts=prompts)[0] for count in (1, 1 + tokens))
    return parallel * tokens / (whole - first)


def system_prompt(tokens: int) -> str:
    text = ""
    while (
        len(json.loads(subprocess.check_output([INFER, "tokenize", "-m", sys.argv[1], "-p", text, "--json"]))["tokens"])
        < tokens
    ):
        text += RULE
    return text


def common_prefix(folder: Path) -> None:
    (folder / "chat.jinja").write_text(TEMPLATE)
    flags = ["--chat-template-file", folder / "chat.jinja", "--system", system_prompt(500), "-n", 8]
    prompts = [f"What is {number} plus {number % 7}?" for number in range(100)]
    together, output = timed("batch", *flags, "-s", 0, prompts="\n".join(prompts))
    lines = [json.loads(line) for line in output.split("\n") if line]
    loop = [timed("run", *flags, "-s", seed, "-p", prompt, "--json") for seed, prompt in enumerate(prompts)]
    if [json.loads(answer)["text"] for _, answer in loop] != [line["text"] for line in lines]:
        sys.exit("error: the batch and the loop gave different answers")
    apart = sum(seconds for seconds, _ in loop)
    length = median(line["usage"]["prompt_tokens"] for line in lines)
    times = f"{together:.1f} s as a batch, {apart:.0f} s in a loop"
    print(f"100 prompts of {length:.0f} tokens: {times}: {apart / together:.1f}×")


def peak_megabytes(folder: Path, records: int) -> float:
    """On a tiny model, so that a million records take seconds and any growth shows."""
    with (folder / "in.txt").open("w") as prompts:
        prompts.writelines(f"prompt {number}\n" for number in range(records))
    flags = ["-m", ROOT / "tests/fixtures/models/qwen3.gguf", "-n", "2", "-i", folder / "in.txt", "-o", folder / "out"]
    return measured("batch", "-q", "--overwrite", *flags, check=True).megabytes


def main() -> None:
    rounds = [(decode_rate(1), decode_rate(16)) for _ in range(ROUNDS)]
    one, sixteen = (median(rates) for rates in zip(*rounds, strict=True))
    ratio = median(many / single for single, many in rounds)
    print(f"Decode: {one:.1f} tokens/s for one sequence, {sixteen:.1f} for 16: {ratio:.1f}×", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for records in (1000, 1_000_000):
            print(f"{records} records: a peak of {peak_megabytes(Path(folder), records):.1f} MB", flush=True)
        common_prefix(Path(folder))


if __name__ == "__main__":
    main()
