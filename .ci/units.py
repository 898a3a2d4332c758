"""The translation units of a finished Ninja build that a change touches. As a program, it prints their source files.

Usage: units.py BUILD_FOLDER
"""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from change import BUILD_FILES, changed_files


@dataclass
class Unit:
    entry: dict[str, str]  # of compile_commands.json
    inputs: list[Path]  # its source file, and all that it includes


def inputs_by_object(build: Path) -> dict[str, list[Path]]:
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    records = (record.splitlines() for record in listing.split("\n\n") if record.strip())
    return {lines[0].split(":")[0]: [(build / line.strip()).resolve() for line in lines[1:]] for lines in records}


def touched_units(build: Path) -> list[Unit]:
    names = changed_files()
    touches_all = any(name.startswith((*BUILD_FILES, ".clang-tidy")) for name in names)
    changed = {Path(name).resolve() for name in names}
    inputs = inputs_by_object(build)
    entries = [each for each in json.loads((build / "compile_commands.json").read_text()) if " -o " in each["command"]]
    units = [Unit(entry, inputs[re.findall(r" -o (\S+)", entry["command"])[0]]) for entry in entries]
    return [unit for unit in units if touches_all or changed.intersection(unit.inputs)]
