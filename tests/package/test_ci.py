"""Which checks CI chooses for a change, in a small repository."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / ".ci/change.py"
EVERY_CHECK = ["cpu-ops", "cuda-targets", "gpu-models", "gpu-ops", "races", "windows"]
FILES = {
    "docs/page.md": "",
    "kernels/cpu/products.cpp": "",
    "kernels/gpu/tile.inl": "",
    "src/base/files.cpp": "",
    "src/hub/client.cpp": "",
    "src/hub/client.h": "std::mutex mutex_;",
    "src/text/tokenizer.cpp": "",
}


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


def commit(folder, hour):
    environment = os.environ | {"GIT_COMMITTER_DATE": f"2026-01-01T{hour:02}:00:00Z"}
    for words in ("add -A", "-c user.name=test -c user.email=test@example.com commit -q --allow-empty -m change"):
        subprocess.run(["git", *words.split()], cwd=folder, env=environment, check=True)


def checks(folder, base=""):
    environment = os.environ | {"CI_BASE": base}
    return subprocess.check_output([sys.executable, "-B", SCRIPT], cwd=folder, env=environment, text=True).split()


@pytest.fixture
def repository(tmp_path):
    subprocess.run(["git", "init", "-q", "-b", "main", tmp_path], check=True)
    for name, text in FILES.items():
        write(tmp_path, name, text)
    commit(tmp_path, 1)
    commit(tmp_path, 12)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("docs/page.md", []),
        ("src/text/tokenizer.cpp", []),
        ("src/hub/client.cpp", ["races"]),
        ("kernels/cpu/new.cpp", ["cpu-ops"]),
        ("kernels/gpu/tile.inl", ["cuda-targets", "gpu-models", "gpu-ops"]),
        ("src/arch/family.cpp", ["gpu-models"]),
        ("src/base/windows/files.cpp", ["windows"]),
        ("src/backend/cpu/routing.cpp", ["races"]),
        ("CMakeLists.txt", ["windows"]),
    ],
)
def test_a_file_calls_for_its_checks_whether_committed_or_not(repository, name, expected):
    write(repository, name, "changed")
    assert checks(repository) == expected
    commit(repository, 13)
    assert checks(repository) == expected


def test_a_file_with_a_form_for_windows_calls_for_that_check(repository):
    write(repository, "src/CMakeLists.txt", "if(WIN32)")
    assert checks(repository) == ["windows"]


def test_the_base_is_six_hours_back_unless_it_is_named(repository):
    write(repository, "kernels/cpu/products.cpp", "changed")
    commit(repository, 13)
    commit(repository, 18)
    assert checks(repository) == ["cpu-ops"]
    commit(repository, 20)
    assert checks(repository) == []
    assert checks(repository, "HEAD~3") == ["cpu-ops"]
    assert checks(repository, "none") == EVERY_CHECK


def test_all_of_a_branch_is_the_change(repository):
    subprocess.run(["git", "switch", "-q", "-c", "work"], cwd=repository, check=True)
    write(repository, "kernels/cpu/products.cpp", "changed")
    commit(repository, 13)
    commit(repository, 23)
    assert checks(repository) == ["cpu-ops"]


def test_a_history_too_short_for_a_base_gets_every_check(repository):
    subprocess.run(["git", "reset", "-q", "--hard", "HEAD~"], cwd=repository, check=True)
    assert checks(repository) == EVERY_CHECK
