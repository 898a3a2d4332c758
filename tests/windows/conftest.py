"""Runs infer.exe under Wine, in a folder with spaces and letters of several scripts."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LINUX = Path(os.environ.get("INFER", ROOT / "build/release/infer"))
WINDOWS = Path(os.environ.get("INFER_EXE", ROOT / "build/windows/infer.exe"))
FIXTURES = ROOT / "tests/fixtures"
REAL = ROOT / "build/published/SmolLM2-135M-Instruct.Q4_1.gguf"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture(scope="session")
def wine_environment():
    names = ("PATH", "HOME", "VK_ICD_FILENAMES")
    environment = {name: os.environ[name] for name in names if name in os.environ} | {
        "LANG": "C.UTF-8",
        "TERM": "xterm",
        "WINEPREFIX": str(ROOT / "build/wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",  # or it offers to download them
    }
    quietly = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    (ROOT / "build/wine").mkdir(exist_ok=True)
    subprocess.run(["wineserver", "--persistent"], **quietly)
    subprocess.run(["wine", "winecfg", "-v", "win10"], **quietly, check=True)
    yield environment
    subprocess.run(["wineserver", "--kill"], **quietly)


class Machine:
    def __init__(self, folder, environment):
        self.folder = folder
        self.program = shutil.copy(WINDOWS, folder)
        self.environment = environment | {
            "HF_HOME": windows_path(folder / "hub"),
            "XDG_CACHE_HOME": windows_path(folder / "cache"),
            "HF_HUB_OFFLINE": "1",
        }
        shutil.copy(FIXTURES / "models/qwen2.gguf", folder / "tiny ü.gguf")

    def start(self, *arguments, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = ["wine", self.program, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **streams | options)

    def run(self, *arguments, status=0, input=b""):
        """Gives stdout, or stderr if the run is to fail."""
        process = self.start(*arguments, stdin=subprocess.PIPE)
        out, errors = process.communicate(input, timeout=120)
        assert process.returncode == status, errors.decode()
        return out if status == 0 else errors.decode()

    def on_linux(self, *arguments, input=b""):
        environment = {"XDG_CACHE_HOME": str(self.folder / "linux-cache")}
        command = [LINUX, *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.folder, env=environment, input=input)


@pytest.fixture
def machine(tmp_path, wine_environment):
    folder = tmp_path / "my modèles 模型 🦙"
    folder.mkdir()
    return Machine(folder, wine_environment)
