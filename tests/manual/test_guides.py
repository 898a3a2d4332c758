"""Runs each guide's commands in order, in an empty folder. Smaller models stand in for the ones that it names."""

import contextlib
import csv
import json
import os
import re
import signal
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INFER = Path(os.environ.get("INFER", ROOT / "build/release/infer"))
TINY = ROOT / "tests/fixtures/models/mistral"
SMALL = {r"smollm2-(360m|1\.7b)": "smollm2-135m", "SmolLM2-360M": "SmolLM2-135M"}
# The reader would use a second terminal.
IN_BACKGROUND = r"\g<0> >address 2>server.log &\nuntil [[ -s address ]]; do kill -0 $!; sleep 0.1; done"


@pytest.fixture
def follow(tmp_path):
    """Gives what the guide printed. A block of commands is left out if a comment stands before it."""

    def run(guide, stand_ins=SMALL):
        page = (ROOT / "docs/guides" / f"{guide}.md").read_text()
        script = "".join(re.findall(r"(?<!-->\n)^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        ports = {r"^infer serve(?!.*--port).*": r"\g<0> --port 8080", "8080|11434": port}
        for pattern, replacement in (ports | {"^infer serve.*": IN_BACKGROUND} | stand_ins).items():
            script = re.sub(pattern, replacement, script, flags=re.MULTILINE)

        (tmp_path / "home").mkdir()
        claude = Path(find_spec("claude_agent_sdk").origin).parent / "_bundled"
        kept = re.compile(r"HF_|INFER_OLLAMA_REGISTRY|SSL_|CURL_CA|(https?|no)_proxy", re.IGNORECASE)
        environment = {
            "HF_HOME": str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "huggingface"),
            "HOME": str(tmp_path / "home"),
            "PATH": os.pathsep.join(map(str, [INFER.parent, Path(sys.executable).parent, claude, os.defpath])),
        } | {name: value for name, value in os.environ.items() if kept.match(name)}
        environment["no_proxy"] = "127.0.0.1," + environment.get("no_proxy", "")
        with (tmp_path / "printed").open("w") as printed:
            command = ["bash", "-euxo", "pipefail", "-c", script]
            options = {"stdin": subprocess.DEVNULL, "stdout": printed, "start_new_session": True}
            shell = subprocess.Popen(command, cwd=tmp_path, env=environment, **options)
            try:
                assert shell.wait(600) == 0
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
        return (tmp_path / "printed").read_text(errors="replace")

    return run


def test_each_guide_has_a_test():
    for page in (ROOT / "docs/guides").glob("*.md"):
        assert f"test_{page.stem.replace('-', '_')}" in globals()


def test_first_steps(follow):
    printed = follow("first-steps")
    assert "Thursday" in printed and '"object":"chat.completion"' in printed and "qwen3-4b" in printed


def test_switching(follow):
    printed = follow("switching")
    assert "SmolLM2-135M-Instruct" in printed and '"done":true' in printed


def test_coding_agent(follow):
    steered = f"""-m '{TINY}' --chat-template qwen2.5 -c 100000 --grammar 'root ::= "Done."'"""
    assert follow("coding-agent", {"-m qwen3-8b": steered, "qwen3-8b": f"'{TINY}'"}).splitlines().count("Done.") == 2


def test_labelling(follow, tmp_path):
    follow("labelling")
    labels, fields = (
        list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines(keepends=True)))
        for name in ("labels.csv", "fields.csv")
    )
    assert [row["id"] for row in labels] == [row["id"] for row in fields] == ["1", "2", "3"]
    assert {row["answer"] for row in labels} <= {"Delivery", "Payment"}
    assert {row["topic"] for row in fields} <= {"delivery", "payment"}
    assert {row["wants_refund"] for row in fields} <= {"true", "false"}


def test_search(follow, tmp_path):
    assert json.loads(follow("search").splitlines()[0])["id"] == 2
    assert (tmp_path / "found.txt").read_text().startswith("Rivers")


def test_fitting(follow, tmp_path):
    assert "kl_mean" in follow("fitting", {"smollm2-360m": f"'{TINY}'", "220MB": "32kB"})
    assert (tmp_path / "smaller.gguf").stat().st_size <= 32_000 < (tmp_path / "small.gguf").stat().st_size


def test_troubleshooting(follow):
    assert "<|im_start|>user\nName a colour." in follow("troubleshooting")
