"""What the pytest suites share for running programs."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def run(*command: object, **options: Any) -> subprocess.CompletedProcess[str]:
    """It must succeed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def install_with_pipx(package: object, folder: Path) -> None:
    """Into the folder's HOME, BIN_DIR and MAN_DIR."""
    environment = os.environ | {f"PIPX_{name}": str(folder / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    run(sys.executable, "-m", "pipx", "install", package, env=environment, cwd=folder)


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300  # under ThreadSanitizer, filling a socket takes a minute
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)
