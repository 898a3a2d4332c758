"""The program under measurement."""

import subprocess
import tempfile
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
