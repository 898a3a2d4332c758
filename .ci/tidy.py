"""Runs clang-tidy on each unit that the change touches, unless it passed before with the same inputs.

Usage: tidy.py BUILD_FOLDER CACHE_FOLDER
Of the build for Windows, it takes only the units that other systems lack.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from units import Unit, touched_units

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-22"  # older versions also walk the system's headers, and take nearly twice as long


@functools.cache
def digest(path: Path) -> str:
    # A unit's own file names its parts by their full paths, which differ between checkouts.
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).hexdigest()


def with_zigs_flags(entry: dict[str, str]) -> dict[str, str]:
    """The command that zig gives its Clang, which names the target's headers. The built-in ones must be tidy's own."""
    preprocess = "ZIG_VERBOSE_CC=1 " + re.sub(r" -o \S+ -c ", " -E ", entry["command"])
    spelled = subprocess.run(preprocess, shell=True, cwd=entry["directory"], capture_output=True, text=True).stderr
    own = Path(shutil.which(TIDY) or TIDY).resolve().parent.parent.glob("lib/clang/*/include")
    flags = re.sub(r"\S+/ziglang/lib/include ", f"{next(own)} ", spelled.partition("zig clang ")[2])
    return entry | {"command": shlex.join(["clang++", *(flag for flag in flags.split() if flag != "-E")])}


def passes(unit: Unit, stamp: Path) -> bool:
    if stamp.exists():
        return True
    # A database of its own, because each source file of the kernels has an entry for each instruction set.
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "compile_commands.json").write_text(json.dumps([unit.entry]))
        result = subprocess.run([TIDY, "--quiet", "-p", folder, unit.entry["file"]], capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    build, cache = (Path(argument).resolve() for argument in sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    tool = subprocess.check_output([TIDY, "--version"], text=True).splitlines()[0] + digest(ROOT / ".clang-tidy")

    def stamp_of(unit: Unit) -> Path:
        parts = [tool, unit.entry["command"].replace(str(ROOT), ""), *map(digest, unit.inputs)]
        return cache / hashlib.sha256("\n".join(parts).encode()).hexdigest()

    units = touched_units(build)
    if build.name == "windows":
        units = [Unit(with_zigs_flags(u.entry), u.inputs) for u in units if "unity_windows" in u.entry["file"]]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(passes, units, map(stamp_of, units)))
    print(f"clang-tidy: {sum(verdicts)} of the {len(verdicts)} units that the change touches are clean")
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
