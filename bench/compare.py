"""Runs infer and its peers in turn on the same files, and prints the table of docs/performance.md.

Each figure is the median over the rounds, and each ratio the median of the rounds' own ratios to the best peer.
Run nothing else meanwhile.
"""

import argparse
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from program import BUILD, INFER, output_of

HERE = Path(__file__).resolve().parent
TYPES = "Q4_K_M Q4_0 Q5_K_M Q6_K Q8_0 IQ4_XS F16 BF16".split()
IK, MAINLINE = "ik_llama.cpp", "llama.cpp"


@dataclass
class Row:
    label: str
    model: Path
    prompt: int
    generated: int
    depth: int
    rates: dict[str, list[float]] = field(default_factory=dict)
    shares_of_read: list[float] = field(default_factory=list)

    def ratio(self) -> float:
        peers = [rates for name, rates in self.rates.items() if name != "infer"]
        return median(ours / max(theirs) for ours, *theirs in zip(self.rates["infer"], *peers, strict=True))


def drop_from_page_cache(path: Path) -> None:
    """Whatever wrote the file may have left it in small pages, which every engine reads more slowly."""
    with path.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run_infer(bench: list[object], row: Row, threads: int) -> Any:
    test = ["-p", row.prompt, "-n", row.generated, "-d", row.depth]
    return json.loads(output_of(*bench, "-m", row.model, "-t", threads, *test, "-r", 1))[0]


def run_ik(program: Path, row: Row, threads: int) -> float:
    """The better of running with and without repacking."""
    test = ["-p", row.prompt, "-n", row.generated]
    if row.depth > 0:
        test = ["-p", 0, "-n", 0, "-gp", f"{row.depth},{row.generated}"]
    command = [program, "-m", row.model, "-t", threads, *test, "-r", 1, "-o", "json"]
    return max(json.loads(output_of(*command, "-rtr", repack))[0]["avg_ts"] for repack in (0, 1))


def run_mainline(python: Path, row: Row, threads: int) -> float:
    return float(
        output_of(python, HERE / "llama_cpp_bench.py", row.model, threads, row.prompt, row.generated, row.depth)
    )


def measure(bench: list[object], row: Row, peers: dict[str, Callable[[Row], float]], threads: int) -> None:
    ours = run_infer(bench, row, threads)
    if row.generated > 0 and row.depth == 0:
        row.shares_of_read.append(ours["gb_per_s"] / float(output_of(BUILD / "bench/read_rate", row.model, threads)))
    for name, rate in {"infer": ours["avg_ts"], **{name: run(row) for name, run in peers.items()}}.items():
        row.rates.setdefault(name, []).append(rate)


def step_ratios(bench: list[object], model: Path, threads: int, rounds: int) -> dict[int, float]:
    """The time of a step of a few tokens, each with its logits, over that of a step of one."""
    sizes = [1, 2, 4, 8, 16, 32]
    command = [*bench, "-m", model, "-t", threads, "-p", ",".join(map(str, sizes)), "-n", 0, "-r", 5]
    results = [json.loads(output_of(*command, "--all-logits")) for _ in range(3 * rounds)]
    return {
        size: median(size * result[0]["avg_ts"] / result[i]["avg_ts"] for result in results)
        for i, size in enumerate(sizes)
        if size > 1
    }


def plot(rows: list[Row], path: Path) -> None:
    import matplotlib.pyplot as plt

    colours = {"infer": "#1f6feb", IK: "#8c959f", MAINLINE: "#c8ced4"}
    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    for panel, title, is_prefill in zip(panels, ["Prefill", "Decode"], [True, False], strict=True):
        shown = [row for row in rows if (row.prompt > 0) == is_prefill and row.depth == 0]
        for place, name in enumerate(rows[0].rates):
            heights = [median(row.rates[name]) for row in shown]
            panel.bar(
                [i + 0.27 * (place - 1) for i in range(len(shown))], heights, 0.27, label=name, color=colours[name]
            )
        panel.set_xticks(range(len(shown)), [row.label for row in shown], fontsize=8)
        panel.set_title(f"{title}, tokens/s")
        panel.spines[["top", "right"]].set_visible(False)
    panels[1].legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ik", type=Path, help="ik_llama.cpp's llama-bench, built natively")
    parser.add_argument("--llama-cpp", type=Path, help="a Python that has llama-cpp-python")
    parser.add_argument("--folder", type=Path, default=BUILD / "models", help="where random models are kept")
    parser.add_argument("--shape", default="llama-3.2-1b", help="as bench/random_model knows them")
    parser.add_argument("--types", nargs="*", default=TYPES)
    parser.add_argument("--models", nargs="*", type=Path, default=[], help="GGUF files to measure as well")
    parser.add_argument("--prompt", type=int, default=512, help="0 skips prefill")
    parser.add_argument("--generated", type=int, default=32, help="0 skips decode")
    parser.add_argument("--depth", type=int, default=4096, help="of the first model's long tests; 0 skips them")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--isa", default="auto", help="for infer; the peers must be built for the same")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="a picture to write; needs matplotlib")
    options = parser.parse_args()

    bench: list[object] = [INFER, "bench", "--device", "cpu", "--isa", options.isa, "--json"]
    peers: dict[str, Callable[[Row], float]] = {}
    if options.ik:
        peers[IK] = lambda row: run_ik(options.ik, row, options.threads)
    if options.llama_cpp:
        peers[MAINLINE] = lambda row: run_mainline(options.llama_cpp, row, options.threads)
    models = {kind: options.folder / f"{options.shape}-{kind}.gguf" for kind in options.types}
    if not peers or not (models or options.models):
        parser.error("give at least one peer and one model")
    for kind, path in models.items():
        if not path.exists():
            options.folder.mkdir(parents=True, exist_ok=True)
            output_of(BUILD / "bench/random_model", options.shape, kind, path)
    models |= {path.stem: path for path in options.models}
    for path in models.values():
        drop_from_page_cache(path)

    rows = [Row(label, path, options.prompt, 0, 0) for label, path in models.items() if options.prompt]
    rows += [Row(label, path, 0, options.generated, 0) for label, path in models.items() if options.generated]
    label, first = next(iter(models.items()))
    long_rows = [Row(label, first, options.depth, 0, 0), Row(label, first, 0, options.generated, options.depth)]

    print(
        f"| Work | infer | {' | '.join(peers)} | Ratio | Share of a plain read |\n|---"
        + "|--:" * (len(peers) + 3)
        + "|"
    )
    for row in rows + (long_rows if options.depth else []):
        for _ in range(options.rounds):
            measure(bench, row, peers, options.threads)
        work = f"Prefill of {row.prompt}" if row.prompt else f"Decode at depth {row.depth}" if row.depth else "Decode"
        rates = " | ".join(f"{median(rates):.1f}" for rates in row.rates.values())
        share = f"{median(row.shares_of_read):.0%}" if row.shares_of_read else ""
        print(f"| {work}, {row.label} | {rates} | {row.ratio():.2f}× | {share} |", flush=True)
    print()
    for size, ratio in step_ratios(bench, first, options.threads, options.rounds).items():
        print(f"A step of {size} tokens takes {ratio:.2f}× the time of a step of 1.")
    if options.plot:
        plot(rows, options.plot)


if __name__ == "__main__":
    main()
