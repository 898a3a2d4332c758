"""Compiles Metal source from stdin for the host, as C++14, and prints the library's path.

Usage: compile.py CACHE_FOLDER
"""

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ARGUMENTS = {
    "buffer": "*static_cast<const {type}*>(parameters)",
    "thread_index_in_threadgroup": "place[0]",
    "threadgroup_position_in_grid": "uint3(place[1], place[2], place[3])",
    "threadgroups_per_grid": "uint3(place[4], place[5], place[6])",
}


def as_cpp(source: str) -> str:
    """Replaces what the language has beyond C++, and adds an entry point."""
    signature = source[source.index("kernel void main0(") :].split("{")[0]
    given = re.findall(r"(\w+)\s*&?\s*\w+ \[\[(\w+)", signature)
    call = ", ".join(ARGUMENTS[attribute].format(type=kind) for kind, attribute in given)
    # SPIRV-Cross's array has an overload for each address space.
    source = re.sub(r"template<typename T, size_t Num>\nstruct spvUnsafeArray\n.*?\n};", "", source, flags=re.DOTALL)
    source = source.replace("METAL fp contract", "clang fp contract")
    source = re.sub(r"#include <(simd/simd.h|metal_atomic)>", "", source)
    source = re.sub(r"\[\[function_constant\((\d+)\)\]\]", r"= stand_in_constant(\1)", source)
    source = re.sub(r"\[\[(" + "|".join(ARGUMENTS) + r")(\(0\))?\]\]", "", source)
    source = re.sub(r"\bthreadgroup (\w+ \w+(\[[^;(]+\])?;)", r"static \1", source)
    # A variant's constants are not known yet, so this would only make the code large.
    source = re.sub(r"__attribute__\(\(always_inline\)\)|#pragma clang loop.*", "", source)
    source += f'\nextern "C" void run_thread(const void* parameters, const uint* place) {{ main0({call}); }}\n'
    return re.sub(r"\b((?:float|u?int|ulong|ushort)[234])\(", r"Make<\1>::of(", source)


def main() -> None:
    source = as_cpp(sys.stdin.read())
    name = hashlib.sha256((source + (HERE / "metal_stdlib").read_text()).encode()).hexdigest()
    library = Path(sys.argv[1]) / f"{name}.so"
    if not library.exists():
        library.parent.mkdir(exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        flags = [
            "-std=c++14",
            "-O2",
            "-fno-strict-aliasing",
            "-fno-math-errno",
            "-flax-vector-conversions=none",
            "-Werror",
        ]
        command = [
            "clang++",
            *flags,
            "-Wno-array-bounds",
            "-shared",
            "-fPIC",
            f"-I{HERE}",
            "-xc++",
            "-",
            "-o",
            str(partial),
        ]
        subprocess.run(command, input=source, text=True, check=True)
        partial.rename(library)
    print(library)


main()
