"""The program under measurement."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build/release"
INFER = Path(os.environ.get("INFER", BUILD / "infer"))


class Usage(NamedTuple):
    done: subprocess.CompletedProcess[bytes]
    seconds: float
    megabytes: float  # at the peak


def output_of(*command: object) -> bytes:
    return subprocess.run([str(word) for word in command], check=True, capture_output=True).stdout


def decode_rate(model: object, tokens: int, threads: int) -> float:
    flags = ["-p", 0, "-n", tokens, "-r", 1, "-t", threads, "--json"]
    return float(json.loads(output_of(INFER, "bench", "-m", model, *flags))[0]["avg_ts"])


def measured(*arguments: object, **options: Any) -> Usage:
    """Through GNU time, since a child of this process would start with its peak."""
    with tempfile.NamedTemporaryFile("r") as report:
        command = ["time", "-q", "-f", "%e %M", "-o", report.name, INFER, *arguments]
        done = subprocess.run([str(word) for word in command], capture_output=True, **options)
        seconds, kilobytes = report.read().split()
    return Usage(done, float(seconds), int(kilobytes) / 1000)


@contextlib.contextmanager
def server_process(model: str, *flags: str) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Gives the server's address too."""
    command = [str(INFER), "serve", "--port", "0", "-q", "-m", model, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip().removeprefix("http://"), server
        finally:
            server.terminate()


@contextlib.contextmanager
def serving(model: str, *flags: str) -> Iterator[str]:
    with server_process(model, *flags) as (address, _):
        yield address


@contextlib.contextmanager
def llama_serving(program: str, model: str, *flags: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([program, "-m", model, "--port", str(port), *flags], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.1)
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


def post(address: str, route: str, body: dict[str, Any]) -> tuple[Any, float]:
    """The answer, and its seconds."""
    start = time.monotonic()
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(response.read().decode())
        return json.load(response), time.monotonic() - start
