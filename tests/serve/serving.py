"""Starts `infer serve` on a free port of the loopback interface."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parents[2]
INFER = os.environ.get("INFER", str(ROOT / "build/release/infer"))
FIXTURES = ROOT / "tests/fixtures"
LLAMA = FIXTURES / "models/llama"
TEMPLATES = Path(os.environ.get("INFER_TEST_DATA", ROOT.parent / "shared/data")) / "chat-templates"
QWEN_TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
HELLO: list[Any] = [{"role": "user", "content": "Hello"}]
# It runs for far longer than any test waits.
ENDLESS = {"prompt": "x", "ignore_eos": True, "max_tokens": -1}
LONG_CONTEXT = ["-c", "1000000", "--cache-size", "1GB"]


class Server:
    def __init__(self, process: subprocess.Popen[str], log: Path) -> None:
        assert process.stdout
        self.process, self.log = process, log
        self.url = process.stdout.readline().strip()
        assert self.url, log.read_text()
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        self.api = self.client("none")

    def client(self, key: str) -> openai.OpenAI:
        transport = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=self.url + "/v1", api_key=key, max_retries=0, http_client=transport)

    def chat(self, **options: Any) -> Any:
        return self.api.chat.completions.create(**{"model": "any", "messages": HELLO, "seed": 0} | options)

    def metric(self, name: str) -> float:
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(each.value for family in families for each in family.samples if each.name == "infer_" + name)

    def connect(self, sent: bytes = b"") -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", int(self.url.rpartition(":")[2])), timeout=60)
        connection.sendall(sent)
        return connection

    def begin(self, body: dict[str, Any]) -> socket.socket:
        text = json.dumps(body)
        head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n\r\n"
        return self.connect((head + text).encode())


@contextlib.contextmanager
def serving(
    model: Path | None, *flags: object, disk_cache: Path | None = None, variables: dict[str, str] | None = None
) -> Iterator[Server]:
    with tempfile.NamedTemporaryFile() as log, tempfile.TemporaryDirectory() as prompts:
        command = [INFER, "serve", *(["-m", model] if model else []), "--port", 0, "-t", 1, "--device", "cpu", *flags]
        # Some templates put the date in the prompt.
        environment = os.environ | {"SOURCE_DATE_EPOCH": "0", "INFER_DISK_CACHE": str(disk_cache or prompts)}
        environment |= variables or {}
        words = list(map(str, command))
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log, text=True, env=environment) as process:
            try:
                yield Server(process, Path(log.name))
                assert process.poll() in (None, 0), Path(log.name).read_text()
            finally:
                process.kill()


def with_tags(folder: Path, tags: list[str], are_control: bool, base: Path = LLAMA) -> dict[str, str]:
    """Writes the tiny model with these in place of its merged and control tokens, and gives their ids."""
    shutil.copytree(base, folder, dirs_exist_ok=True)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["model"] |= {"merges": [], "vocab": {k: v for k, v in tokenizer["model"]["vocab"].items() if v < 256}}
    names = [*tags, *(f"<|spare{i}|>" for i in range(7 - len(tags))), "<|im_end|>"]
    tokenizer["added_tokens"] = [
        tokenizer["added_tokens"][0] | {"id": 256 + i, "content": name, "special": are_control or name not in tags}
        for i, name in enumerate(names)
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|im_end|>", "bos_token": "<|im_end|>"}')
    return {name: str(256 + i) for i, name in enumerate(names)}


def script(text: str) -> str:
    """A grammar that makes a random model with Qwen's tags write just this."""
    parts = filter(None, re.split(f"({'|'.join(QWEN_TAGS)})", text))
    return "root ::= " + " ".join(part if part in QWEN_TAGS else json.dumps(part, ensure_ascii=False) for part in parts)


def steering(text: str, thinks: bool = False) -> dict[str, Any]:
    """The keys that make it write this answer. No grammar binds thinking, so falling biases spell that: "Hm"."""
    biases = {"256": 90, "H": 70, "m": 50, "257": 30} if thinks else {"256": -100}
    return {"grammar": script(text), "logit_bias": biases, "presence_penalty": 100, "repeat_last_n": 4}


def call_text(name: str, **arguments: Any) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def events_of(response: httpx.Response) -> list[Any]:
    return [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: {")]


def run(*flags: object) -> Any:
    return json.loads(subprocess.check_output([INFER, "-q", "--json", "--device", "cpu", *map(str, flags)]))


def read_all(connection: socket.socket) -> bytes:
    with connection, connection.makefile("rb") as stream:
        return stream.read()
