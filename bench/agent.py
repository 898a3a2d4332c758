"""Replays a coding agent's run against `infer serve` and llama-server, each at its defaults, and times it.

Usage: agent.py MODEL.gguf [LLAMA_SERVER], where that is a native build. The model must know tools.
The run has a long system prompt, twenty tool turns, a side request after every fourth, and a restart after the twelfth.
Each server answers every turn, but the conversation goes on with a fixed call, so that both get the same requests.
"""

import contextlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from program import ROOT, llama_serving, post, serving

TURNS = 20
RESTART_AFTER = 12
SYSTEM = (
    "You are a coding agent. Read files with the tool, one at a time. The project's notes follow.\n\n"
    + "\n".join((ROOT / "docs" / name).read_text() for name in ["architecture.md", "development.md"])[:32_000]
)
FILES = sorted((ROOT / "src/base").glob("*.h"))[:TURNS]
READ = {
    "name": "read_file",
    "description": "Gives the start of a file.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}


def requests() -> Iterator[dict[str, Any] | None]:
    """None stands for the restart."""
    names = [str(path.relative_to(ROOT)) for path in FILES]
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": f"Read each of these files, and then say which need tests: {', '.join(names)}"},
    ]
    for turn, (path, name) in enumerate(zip(FILES, names, strict=True), 1):
        yield {"messages": messages, "tools": [{"type": "function", "function": READ}], "max_tokens": 64}
        call = {"name": "read_file", "arguments": json.dumps({"path": name})}
        text = path.read_text()[:1000]
        messages = [
            *messages,
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"id": f"c{turn}", "type": "function", "function": call}],
            },
            {"role": "tool", "tool_call_id": f"c{turn}", "content": text},
        ]
        if turn % 4 == 0:
            yield {"messages": [{"role": "user", "content": f"Give this a title:\n\n{text}"}], "max_tokens": 16}
        if turn == RESTART_AFTER:
            yield None


def replay(name: str, start_server: Callable[[], contextlib.AbstractContextManager[str]]) -> float:
    prompts = cached = answers = 0
    start = time.monotonic()
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(start_server())
        for request in requests():
            if request is None:
                stack.close()
                address = stack.enter_context(start_server())
                continue
            settings = {"temperature": 0, "chat_template_kwargs": {"enable_thinking": False}}
            usage = post(address, "/v1/chat/completions", request | settings)[0]["usage"]
            prompts += usage["prompt_tokens"]
            cached += usage["prompt_tokens_details"]["cached_tokens"]
            answers += usage["completion_tokens"]
    seconds = time.monotonic() - start
    print(
        f"{name}: {seconds:.0f} s; of {prompts} prompt tokens {prompts - cached} computed; {answers} generated",
        flush=True,
    )
    return seconds


def main() -> None:
    model = sys.argv[1]
    with tempfile.TemporaryDirectory(dir=".") as folder:
        os.environ["INFER_DISK_CACHE"] = folder
        ours = replay("infer", lambda: serving(model))
    if len(sys.argv) > 2:
        print(f"{replay('llama-server', lambda: llama_serving(sys.argv[2], model)) / ours:.2f}× sooner")


if __name__ == "__main__":
    main()
