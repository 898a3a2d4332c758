"""Says what a change is, and which of the costly checks it calls for. As a program, it prints their names.

The change is all that differs from the commit $CI_BASE, uncommitted files included. Without that variable, the base is
the last commit that main shares and that is six hours older than the newest.
With CI_BASE=none, every file counts as changed.
"""

import os
import re
import subprocess
from pathlib import Path

RECENT_SECONDS = 6 * 3600
BUILD_FILES = ("cmake/", "CMakeLists.txt", "CMakePresets.json")
BELOW_BACKENDS = ("kernels/CMakeLists.txt", "kernels/blocks/", "tests/backend/")
EMULATION = (".ci/aarch64", "tests/support/avx512", "tests/support/amx")
GPU_CODE = ("kernels/gpu/", "src/backend/gpu/", "tests/gpu/stand_in/")
SYSTEM_CODE = ("src/base/", "src/hub/blob", "src/hub/cache", "src/hub/disk", "tools/chat/", "tools/terminal/")
PATHS_BY_CHECK = {
    "cpu-ops": (*BELOW_BACKENDS, *EMULATION, "kernels/cpu/", "src/backend/cpu/instruction_sets"),
    "cuda-targets": ("kernels/gpu/",),
    "gpu-ops": (*BELOW_BACKENDS, *GPU_CODE),
    "gpu-models": (*GPU_CODE, "src/graph/", "src/arch/", "src/cache/", "src/backend/placement", "tests/gpu/"),
    "races": ("src/backend/cpu/", "tools/serve/"),
    "windows": (*BUILD_FILES, *SYSTEM_CODE, "packaging/windows/", "tests/windows/"),
}
THREADED = re.compile(r"std::(j?thread|mutex|atomic|async|condition_variable)|ThreadPool")


def git(*arguments: str) -> list[str]:
    return subprocess.check_output(["git", "-c", "core.quotePath=off", *arguments], text=True).splitlines()


def base_commit() -> str | None:
    if chosen := os.environ.get("CI_BASE"):
        return None if chosen == "none" else chosen
    newest = int(git("log", "-1", "--format=%ct")[0])
    shared = git("merge-base", "HEAD", "refs/heads/main") if git("branch", "--list", "main") else ["HEAD"]
    return next(iter(git("rev-list", "-1", f"--until=@{newest - RECENT_SECONDS}", *shared)), None)


def changed_files() -> list[str]:
    """Paths from the repository's root, which must be the working directory."""
    base = base_commit()
    changed = git("ls-files", "--others", "--exclude-standard")
    return changed + (git("diff", "--name-only", "--no-renames", base, "--") if base else git("ls-files"))


def is_threaded(name: str) -> bool:
    """Whether a C++ file, or the header that declares its members, names a thread or what threads share."""
    files = [Path(name), Path(name).with_suffix(".h")] if name.endswith((".cpp", ".h")) else []
    return any(file.exists() and THREADED.search(file.read_text()) for file in files)


def has_windows_form(name: str) -> bool:
    return Path(name).is_file() and b"WIN32" in Path(name).read_bytes()


def checks_for(changed: list[str]) -> set[str]:
    checks = {check for check, paths in PATHS_BY_CHECK.items() if any(name.startswith(paths) for name in changed)}
    by_content = {"races": is_threaded, "windows": has_windows_form}
    return checks | {check for check, calls_for in by_content.items() if any(map(calls_for, changed))}


if __name__ == "__main__":
    print(*sorted(checks_for(changed_files())))
