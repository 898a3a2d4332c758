"""Writes the texts of docs/quantizing.md into a folder: cal.txt to calibrate on, and three to evaluate on.

They come from Debian's packages bible-kjv, python3-doc, perl-doc, fortunes, libstdc++-dev and cmake. The chat is a
model's answers, which llama.cpp (llama-cpp-python) writes.
"""

import argparse
import subprocess
from pathlib import Path

import llama_cpp

CALIBRATION_PART = 600_000  # characters from each source
CODE_PART = 16_000
FORTUNES = "education food law literature medicine people politics science wisdom work".split()
CODE = [
    "include/c++/*/bits/stl_heap.h",
    "share/cmake-*/Modules/FindZLIB.cmake",
    "lib/python3.*/argparse.py",
    "share/doc/python3/html/_static/searchtools.js",
]
QUESTIONS = [
    "How does a refrigerator keep food cold?",
    "Suggest a plan for training for my first half marathon.",
    "What are the main differences between a virus and a bacterium?",
    "Write a toast for my sister's wedding. She is a vet and he is a baker.",
    "Tell me about the history of the printing press.",
    "My sourdough bread comes out flat and dense. What can I do?",
    "Explain how a mortgage works to someone who has never borrowed money.",
    "Write a Python function that finds the longest run of equal items in a list, and explain it.",
    "A train covers 210 km in two and a half hours. How far does it go in four? Show the steps.",
    "What should I see in Kyoto in three days?",
    "Compare electric cars with petrol cars for a family in the countryside.",
    "Write a poem about a harbour in winter.",
    "How do I prepare for an interview as a nurse?",
    "Why do we have seasons, and why are they opposite in Australia?",
    "What is Hamlet about, and why is it still performed?",
    "My laptop has become slow. List what I should check.",
    "Describe how bees make honey.",
    "What is the difference between a process and a thread?",
    "Help me write a letter to my neighbour about their barking dog.",
    "Give me advice on learning the piano as an adult.",
]


def joined(*patterns: str) -> str:
    files = [file for pattern in patterns for file in sorted(Path("/usr").glob(pattern))]
    if not files:
        raise SystemExit(f"A package is missing: there is no /usr/{patterns[0]}")
    return "\n".join(file.read_text(errors="replace") for file in files)


def calibration() -> str:
    sources = [
        subprocess.check_output(["bible", "-l10000", "gen1:1-rev22:21"], text=True),
        joined("share/doc/python3/html/_sources/howto/*.txt"),
        joined("share/perl/5.*.*/pod/perlfaq*.pod", "share/perl/5.*.*/pod/perl*tut.pod"),
    ]
    return "\n".join(source[:CALIBRATION_PART] for source in sources)


def prose() -> str:
    return joined(*(f"share/games/fortunes/{name}" for name in FORTUNES)).replace("\n%\n", "\n\n")


def code() -> str:
    return "\n".join(joined(pattern)[-CODE_PART:] for pattern in CODE)


def chat(model: str) -> str:
    engine = llama_cpp.Llama(model, n_ctx=1024, seed=1, verbose=False)
    turns = []
    for question in QUESTIONS:
        reply = engine.create_chat_completion([{"role": "user", "content": question}], temperature=0.7, max_tokens=400)
        answer = reply["choices"][0]["message"]["content"]
        turns.append(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{answer}<|im_end|>\n")
    return "".join(turns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file of SmolLM2-1.7B-Instruct, in Q8_0")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, text in {"cal": calibration(), "prose": prose(), "code": code(), "chat": chat(options.model)}.items():
        (options.folder / f"{name}.txt").write_text(text)


if __name__ == "__main__":
    main()
