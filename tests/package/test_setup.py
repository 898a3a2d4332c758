"""The set-up script on a Mac, with stand-ins for `uname` and `brew`."""

import os
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "tools/install-packages.sh"


def set_up(folder, level, missing, install='echo "$@" > installed'):
    brew = f'if [ "$1" = list ]; then case "$3" in {missing}) exit 1;; esac; else {install}; fi'
    for name, text in {"uname": "echo Darwin", "brew": brew, "apt-get": "exit 9"}.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    return subprocess.run([SCRIPT, level], cwd=folder, env=environment, capture_output=True, text=True)


def test_only_the_missing_formulas_are_named_and_installed(tmp_path):
    for level, formulas in [("program", "ninja eigen"), ("tests", "ninja eigen googletest")]:
        done = set_up(tmp_path, level, "ninja|eigen|googletest")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", f"Installing with Homebrew: {formulas}\n")
        assert (tmp_path / "installed").read_text() == f"install {formulas}\n"


def test_nothing_is_installed_if_nothing_is_missing(tmp_path):
    done = set_up(tmp_path, "program", "googletest")
    assert (done.returncode, done.stderr) == (0, "")
    assert not (tmp_path / "installed").exists()


def test_a_failed_installation_fails_the_script(tmp_path):
    assert set_up(tmp_path, "program", "ninja", install="exit 3").returncode == 3
