"""Counts the multiply-adds a cycle of the Arm kernels' inner loops with llvm-mca, which needs no Arm CPU.

Usage: arm_cycles.py LLVM_MCA COMPILER..., such as llvm-mca-22 aarch64-linux-gnu-g++. Memory is taken to be free.
"""

import re
import subprocess
import sys

from program import ROOT

# The header and flags of each instruction set, and llvm-mca's cores that get it. A Neoverse N1 is a Cortex-A76, for
# which LLVM would use the model of a Cortex-A57.
SETS = {
    "neon-base": ("neon_base.h", "armv8-a", ["cortex-a72"]),
    "neon": ("neon.h", "armv8.2-a+dotprod", ["neoverse-n1", "neoverse-v2", "apple-m1"]),
    "neon-i8mm": ("neon.h", "armv8.2-a+dotprod+i8mm", ["neoverse-n2", "neoverse-v2"]),
}
SOURCE = """
#include "kernels/cpu/float_attention.h"
#include "kernels/cpu/float_product.h"
#include "kernels/cpu/product.h"
using namespace infer;
using namespace infer::cpu;
ProductKernel products[] = {
    kProductOf<blocks::Q4_K>, kProductOf<blocks::Q6_K>, kProductOf<blocks::Q4_0>, kProductOf<blocks::Q8_0>,
    kFloatProductOf<F16Block>};
AttentionKernel attention = kFloatAttention;
"""
# Each loop's functions. Of several, that with the most multiplications counts.
LOOPS = {
    "Q4_K prefill": r"Form\{256ul, 32ul.*::tile<",
    "Q6_K prefill": r"Form\{256ul, 16ul.*::tile<",
    "Q4_0 prefill": r"Form\{32ul, 32ul, 15.*::tile<",
    "Q8_0 prefill": r"Form\{32ul, 32ul, 127.*::tile<",
    "F16 prefill": r"::panel_tile<",
    "Attention": r"BandProduct::run_of<.*Half",
    "Q4_K decode": r"multiply_streaming<.*Q4_K, 1ul",
    "Q6_K decode": r"multiply_streaming<.*Q6_K, 1ul",
    "Q4_0 decode": r"multiply_streaming<.*Q4_0, 1ul",
    "Q8_0 decode": r"multiply_streaming<.*Q8_0, 1ul",
    "F16 decode": r"stream_tile<.*, 1ul",
}
BYTE_PRODUCTS = {r"sdot\b": 16, r"smmla\b": 32, r"sm(lal|ull)2?\s+v\d+\.8h": 8}
FLOAT_PRODUCTS = {r"fmla\b": 4}


def output_of(command: list[str], given: str) -> str:
    return subprocess.run(command, input=given, check=True, stdout=subprocess.PIPE, text=True).stdout


def functions_of(header: str, architecture: str) -> dict[str, list[str]]:
    flags = ["-std=c++20", "-O2", "-ffp-contract=off", "-fno-math-errno", "-w", f"-march={architecture}", f"-I{ROOT}"]
    flags += ["-fno-schedule-insns"]
    flags += [f'-DINFER_ISA_HEADER="kernels/cpu/isa/{header}"', "-S", "-o", "-", "-x", "c++", "-"]
    assembly = re.sub(r"\s*//.*", "", output_of(sys.argv[2:] + flags, SOURCE))
    pieces = re.split(r"^(_Z\S+):$", assembly, flags=re.MULTILINE)
    names = output_of(["c++filt"], "\n".join(pieces[1::2])).splitlines()
    return {name: body.splitlines() for name, body in zip(names, pieces[2::2], strict=True)}


def multiply_adds(loop: list[str]) -> int:
    text = "\n".join(loop)
    counts = (
        sum(each * len(re.findall(pattern, text)) for pattern, each in kind.items())
        for kind in (BYTE_PRODUCTS, FLOAT_PRODUCTS)
    )
    return next(filter(None, counts), 0)


def inner_loops(lines: list[str]) -> list[list[str]]:
    """The instructions of each loop that holds no other."""
    labels = {line[:-1]: number for number, line in enumerate(lines) if line.endswith(":")}
    loops = []
    last_end = -1
    for number, line in enumerate(lines):
        branch = re.match(r"\s+(?:b|b\.?\w\w|[ct]bn?z)\s.*?(\.L\w+)$", line)
        if branch and (start := labels[branch[1]]) < number:
            if start > last_end:
                loops.append([each for each in lines[start : number + 1] if re.match(r"\s+[a-z]", each)])
            last_end = number
    return loops


def cycles_of(loop: list[str], core: str) -> float:
    command = [sys.argv[1], "-mtriple=aarch64", f"-mcpu={core}", "-iterations=20", "-instruction-info=0"]
    report = output_of([*command, "-skip-unsupported-instructions=lack-sched"], "\n".join(loop))
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / 20


def main() -> None:
    columns: dict[str, list[float]] = {}
    for name, (header, architecture, cores) in SETS.items():
        functions = functions_of(header, architecture)
        for pattern in LOOPS.values():
            bodies = [body for function, body in functions.items() if re.search(pattern, function)]
            loop = max((loop for body in bodies for loop in inner_loops(body)), key=multiply_adds)
            for core in cores:
                columns.setdefault(f"`{name}`, {core}", []).append(multiply_adds(loop) / cycles_of(loop, core))
    print(f"| Loop | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for label, *rates in zip(LOOPS, *columns.values(), strict=True):
        print(f"| {label} | {' | '.join(f'{rate:.1f}' for rate in rates)} |")


if __name__ == "__main__":
    main()
