"""Compares `infer quantize` with llama-quantize, and prints the table of docs/quantizing.md.

Every KL divergence is from the F32 file, with both run by llama.cpp (llama-cpp-python). Results are kept in the
folder, so a run that is stopped goes on; delete a line of results.jsonl to measure it again.
"""

import argparse
import hashlib
import json
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import gguf
import llama_cpp
import numpy as np
from program import INFER, decode_rate, output_of

CHUNK = 512
CHUNKS = 8
UNSCORED = 16  # positions at a chunk's start
CALIBRATION_CHUNKS = {"fast": 27, "normal": 54, "best": 288}
DECODED_TOKENS = 32
PLAIN = ["Q8_0", "Q6_K", "Q4_K_M", "Q3_K_M", "IQ4_XS"]
PEER_CURVE = "IQ2_XXS IQ2_M Q2_K IQ3_XXS IQ3_M Q3_K_M IQ4_XS Q4_K_M Q5_K_M Q6_K".split()
VARIED = ["IQ2_XXS", "IQ3_XXS", "IQ4_XS", "Q4_K_M"]  # also measured with other embeddings
PARTS = ["plain", "imatrix", "calibrate", "size", "rescale", "curve"]


class Point(NamedTuple):
    size: int
    divergence: float  # on the first text
    seconds: float
    divergences: list[float]  # on each
    path: str


class Study:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.folder: Path = options.folder / options.model.replace("/", "--")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.source = self.converted(options.source_type)
        self.record = self.folder / "results.jsonl"
        self.setting = f"{options.calibration.stem if options.calibration else 'own'}-{options.effort}"
        self.work = self.folder / f"work-{self.setting}"

    def converted(self, kind: str) -> Path:
        path = self.folder / f"{kind}.gguf"
        if not path.exists():
            output_of(INFER, "convert", self.options.model, path, "--type", kind)
        return path

    def engine(self, model: Path | str) -> llama_cpp.Llama:
        threads = {"n_threads": self.options.threads, "n_threads_batch": self.options.threads}
        return llama_cpp.Llama(str(model), n_ctx=CHUNK, logits_all=True, verbose=False, **threads)

    def log_probabilities(self, model: Path, text: Path) -> Iterator[np.ndarray]:
        engine = self.engine(model)
        tokens = engine.tokenize(text.read_bytes(), special=True)
        for number in range(CHUNKS):
            engine.reset()
            engine.eval(tokens[len(tokens) * number // CHUNKS :][:CHUNK])
            logits = engine.scores[UNSCORED:CHUNK] - engine.scores[UNSCORED:CHUNK].max(axis=1, keepdims=True)
            yield logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def divergence(self, model: Path, text: Path) -> float:
        reference = self.folder / f"reference-{text.stem}.npy"
        if not reference.exists():
            np.save(reference, np.stack(list(self.log_probabilities(self.converted("f32"), text))))
        pairs = zip(np.load(reference, mmap_mode="r"), self.log_probabilities(model, text), strict=True)
        return float(np.mean([(np.exp(right) * (right - found)).sum(axis=1).mean() for right, found in pairs]))

    def peer_rate(self, model: str) -> float:
        engine = self.engine(model)
        engine.eval([1])
        start = time.monotonic()
        for token in range(DECODED_TOKENS):
            engine.eval([token])
        return DECODED_TOKENS / (time.monotonic() - start)

    def own_rate(self, model: str) -> float:
        return decode_rate(model, DECODED_TOKENS, self.options.threads)

    def decode_ratios(self, ours: Point, peer: Point) -> list[float]:
        """Our file's rate over the peer's, in llama.cpp and in infer: the median of rounds in which they take turns."""
        rates = [self.peer_rate, self.own_rate]
        return [statistics.median(rate(ours.path) / rate(peer.path) for _ in range(3)) for rate in rates]

    def text_flags(self) -> list[object]:
        return ["--work-folder", self.work, "--calibrate", *filter(None, [self.options.calibration])]

    def shared_seconds(self) -> float:
        """Writes the text and takes the gradients, which all sizes share, and gives the time that this took."""
        path = self.folder / f"seconds-{self.setting}.txt"
        if not path.exists():
            start = time.monotonic()
            flags = ["--bpw", 8, "--dry-run", "--effort", self.options.effort, "-t", self.options.threads]
            output_of(INFER, "quantize", self.source, *flags, *self.text_flags())
            path.write_text(str(time.monotonic() - start))
        return float(path.read_text())

    def calibrated_text(self) -> bytes:
        """All that the model wrote, or the chunks of the file that infer takes and does not hold out."""
        vocabulary = llama_cpp.Llama(str(self.source), vocab_only=True, verbose=False)
        if not self.options.calibration:
            self.shared_seconds()
            saved = [gguf.GGUFReader(path) for path in sorted(self.work.glob("*-text-*.saved"))]
            texts = [tensor.data.astype(int).tolist() for reader in saved for tensor in reader.tensors]
            return b"\n".join(vocabulary.detokenize(text, special=True) for text in texts)
        tokens = vocabulary.tokenize(self.options.calibration.read_bytes())
        count = CALIBRATION_CHUNKS[self.options.effort]
        starts = [number * (len(tokens) // CHUNK) // count * CHUNK for number in range(count) if number % 9 != 4]
        return b"\n".join(vocabulary.detokenize(tokens[start : start + CHUNK]) for start in starts)

    def importance(self) -> Path:
        path = self.folder / f"imatrix-{self.setting}.gguf"
        if not path.exists():
            text = self.folder / "calibration.txt"
            text.write_bytes(self.calibrated_text())
            flags = ["-f", text, "-c", CHUNK, "--no-ppl", "--parse-special"]
            output_of(
                self.options.tools / "llama-imatrix", "-m", self.source, "-t", self.options.threads, *flags, "-o", path
            )
        return path

    def results(self) -> dict[str, Point]:
        lines = self.record.read_text().splitlines() if self.record.exists() else []
        return {label: Point(*figures) for label, *figures in map(json.loads, lines)}

    def measure(self, label: str, *command: object) -> Point:
        """OUT in the command stands for the file that it writes, and IMATRIX for llama-imatrix's."""
        label += f" ({self.setting})"
        if label not in self.results():
            output = self.folder / f"{hashlib.sha256(label.encode()).hexdigest()[:8]}.gguf"
            words = [output if word == "OUT" else self.importance() if word == "IMATRIX" else word for word in command]
            start = time.monotonic()
            output_of(*words)
            seconds = time.monotonic() - start
            divergences = [self.divergence(output, text) for text in self.options.evaluation]
            point = Point(output.stat().st_size, divergences[0], seconds, divergences, str(output))
            with self.record.open("a") as record:
                print(json.dumps([label, *point]), file=record)
        return self.results()[label]

    def peer(self, kind: str, informed: bool = True, embedding: str = "") -> Point:
        flags = (["--imatrix", "IMATRIX"] if informed else []) + (
            ["--token-embedding-type", embedding] if embedding else []
        )
        program = self.options.tools / "llama-quantize"
        return self.measure(
            " ".join(["peer", kind, *flags]), program, *flags, self.source, "OUT", kind, self.options.threads
        )

    def ours(self, *flags: str, unlabelled: Sequence[object] = ()) -> Point:
        command = [INFER, "quantize", self.source, "OUT", *flags, "-t", self.options.threads, *unlabelled]
        return self.measure(" ".join(["infer", *flags]), *command)

    def calibrated(self, *flags: str) -> Point:
        return self.ours(*flags, "--effort", self.options.effort, unlabelled=self.text_flags())

    def budget(self, size: int) -> Point:
        shared = self.shared_seconds()
        point = self.calibrated("--size", str(size))
        return point._replace(seconds=shared + point.seconds)

    def rows(self, part: str) -> Iterator[tuple[str, Point, Point]]:
        for kind in PLAIN if part == "plain" else []:
            yield kind, self.ours(kind), self.peer(kind, informed=False)
        for kind in PLAIN if part == "imatrix" else []:
            yield f"{kind} `--imatrix`", self.ours(kind, "--imatrix", "IMATRIX"), self.peer(kind)
        for kind in self.options.sizes if part == "calibrate" else []:
            yield f"{kind} `--calibrate`", self.calibrated(kind), self.peer(kind)
        for kind in self.options.sizes if part == "size" else []:
            peer = self.peer(kind)
            yield f"`--size` of {kind}", self.budget(peer.size), peer
        for kind in self.options.sizes if part == "rescale" else []:
            peer = self.peer(kind)
            yield f"`--size` of {kind}, `--rescale`", self.calibrated("--size", str(peer.size), "--rescale"), peer

    def curve(self, picture: Path) -> None:
        """Reports each point of the peer's that is both smaller and better than the line through ours."""
        import matplotlib.pyplot as plt

        kinds = {"": PEER_CURVE} | dict.fromkeys(self.options.embeddings, VARIED)
        theirs = {
            (kind, embedding): self.peer(kind, True, embedding) for embedding in kinds for kind in kinds[embedding]
        }
        for size in (min(theirs.values()).size, max(theirs.values()).size):
            self.budget(size)
        budgets = {label: point for label, point in self.results().items() if label.endswith(f"({self.setting})")}
        own = [point for label, point in budgets.items() if "--size" in label and "--rescale" not in label]
        sizes, divergences = np.array(sorted(point[:2] for point in own)).T
        for name, point in theirs.items():
            if point.divergence < np.exp(np.interp(point.size, sizes, np.log(divergences))):
                print(f"llama-quantize wins with {name}: {point}")

        plt.rcParams["svg.fonttype"] = "none"
        figure, panel = plt.subplots(figsize=(6, 4), layout="constrained")
        for embedding, marker in zip(kinds, "o^sDv", strict=False):
            across, up = np.array([theirs[kind, embedding][:2] for kind in kinds[embedding]]).T
            label = "llama-quantize" + (f", embedding {embedding}" if embedding else "")
            panel.scatter(across / 1e6, up, 16, "#8c959f", marker=marker, label=label)
        panel.plot(sizes / 1e6, divergences, "o-", color="#1f6feb", label="infer quantize --size")
        panel.set(title=self.options.model, xlabel="MB", ylabel="KL divergence", yscale="log")
        figure.legend(frameon=False, loc="outside lower center", ncols=2)
        figure.savefig(picture, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--tools", type=Path, required=True, help="the folder of llama-quantize and llama-imatrix")
    parser.add_argument("--calibration", type=Path, help="a text; without one, the model writes its own")
    parser.add_argument("--evaluation", type=Path, nargs="+", required=True, help="texts from other sources")
    parser.add_argument("--source-type", default="f32", help="what both start from; bf16 is faster if the model has it")
    parser.add_argument("--folder", type=Path, default=INFER.parent / "models")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--sizes", nargs="*", default=["Q4_K_M", "Q3_K_M", "Q2_K"], help="the types whose sizes are met"
    )
    parser.add_argument("--embeddings", nargs="*", default=["IQ4_NL", "Q8_0"], help="for the peer's curve")
    parser.add_argument("--effort", choices=CALIBRATION_CHUNKS, default="normal")
    parser.add_argument("--plot", type=Path, default=Path("curve.svg"))
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()

    study = Study(options)
    texts = " | ".join(text.stem for text in options.evaluation)
    print(f"| Ours | {texts} | Size | Decoding in llama.cpp | In infer | Seconds |")
    print("|---" + "|--:" * (len(options.evaluation) + 4) + "|")
    for part in options.parts:
        for label, ours, peer in study.rows(part):
            pairs = zip(ours.divergences, peer.divergences, strict=True)
            figures = [f"{own:.4f} / {other:.4f} = {own / other:.2f}" for own, other in pairs]
            figures += [f"{ratio:.2f}" for ratio in (ours.size / peer.size, *study.decode_ratios(ours, peer))]
            print(f"| {label} | {' | '.join(figures)} | {ours.seconds:.0f} |", flush=True)
    if "curve" in options.parts:
        study.curve(options.plot)


if __name__ == "__main__":
    main()
