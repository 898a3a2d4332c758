"""The program under measurement."""

import contextlib
import http.client
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build/release"
INFER = BUILD / "infer"


class Usage(NamedTuple):
    done: subprocess.CompletedProcess[bytes]
    seconds: float
    megabytes: float  # at the peak


def measured(*arguments: object, **options: Any) -> Usage:
    """Through GNU time, since a child of this process would start with its peak."""
    with tempfile.NamedTemporaryFile("r") as report:
        command = ["time", "-q", "-f", "%e %M", "-o", report.name, INFER, *arguments]
        done = subprocess.run([str(word) for word in command], capture_output=True, **options)
        seconds, kilobytes = report.read().split()
    return Usage(done, float(seconds), int(kilobytes) / 1000)


@contextlib.contextmanager
def serving(model: str, *flags: str) -> Iterator[str]:
    """Gives the server's address."""
    command = [str(INFER), "serve", "--port", "0", "-q", "-m", model, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip().removeprefix("http://")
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
