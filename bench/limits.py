"""Time and peak memory for inputs of the usual size, of ten times that, and past a stated limit, under a cap of 1 GB.

Usage: limits.py [PART OF A CASE'S NAME]. It needs GNU time. Run nothing else meanwhile.
"""

import json
import math
import os
import resource
import shutil
import struct
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import blank_pictures
from program import ROOT, measured

FIXTURES = ROOT / "tests/fixtures"
MODEL = FIXTURES / "models/llama"
CAP = 10**9

Arguments = list[str | Path]


def file(work: Path, name: str, content: bytes) -> Path:
    (work / name).write_bytes(content)
    return work / name


def folder(work: Path, name: str, content: bytes, *without: str) -> Path:
    """The tiny model, with one file replaced."""
    shutil.copytree(MODEL, work / "model", ignore=shutil.ignore_patterns(*without))
    return file(work / "model", name, content).parent


def answer(*flags: str | Path) -> Arguments:
    return ["-m", MODEL, "-p", "x", "-n", "1", "--device", "cpu", *flags]


def sized(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def gguf(work: Path, tensors: int, keys: int, body: bytes) -> Arguments:
    return ["inspect", file(work, "x.gguf", b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + body)]


def gguf_array(work: Path, count: int) -> Arguments:
    return gguf(work, 0, 1, sized("words") + struct.pack("<IIQ", 9, 8, count) + sized("word") * count + bytes(32))


def gguf_tensors(work: Path, count: int) -> Arguments:
    records = b"".join(sized(f"t{i}") + struct.pack("<IQIQ", 1, 8, 0, 32 * i) for i in range(count))
    return gguf(work, count, 0, records + bytes(32 * count + 32))


def safetensors(work: Path, count: int) -> Arguments:
    entries = {f"t{i}": {"dtype": "F32", "shape": [1], "data_offsets": [4 * i, 4 * i + 4]} for i in range(count)}
    header = json.dumps(entries).encode()
    return [
        "inspect",
        folder(work, "model.safetensors", struct.pack("<Q", len(header)) + header + bytes(4 * count), "model*"),
    ]


def pickle(work: Path, count: int) -> Arguments:
    model = folder(work, "pytorch_model.bin", b"", "model*")
    with zipfile.ZipFile(model / "pytorch_model.bin", "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02" + b"}" * count + b".")
    return ["inspect", model]


def onnx(work: Path, count: int) -> Arguments:
    nodes = b"\x0a\x05\x22\x03Add" * count
    size = bytes(len(nodes) >> shift & 127 | 128 for shift in (0, 7, 14, 21)) + b"\x00"
    return ["inspect", folder(work, "model.onnx", b"\x08\x08\x12\x00\x3a" + size + nodes, "model*")]


def openvino(work: Path, count: int) -> Arguments:
    layers = "".join(f'<layer id="{i}" type="Add"><output><port id="0"/></output></layer>' for i in range(count))
    model = folder(work, "openvino_model.xml", f"<net><layers>{layers}</layers></net>".encode(), "model*")
    return ["inspect", file(model, "openvino_model.bin", bytes(8)).parent]


def coreml(work: Path, count: int) -> Arguments:
    def field(tag: bytes, content: bytes) -> bytes:
        return tag + bytes(len(content) >> shift & 127 | 128 for shift in (0, 7, 14, 21)) + b"\x00" + content

    def main_entry(tag: bytes, value: bytes) -> bytes:
        return field(tag, b"\x0a\x04main" + field(b"\x12", value))

    function = b"\x12\x04main" + main_entry(b"\x1a", b"\x1a\x05\x0a\x03add" * count)
    package = shutil.copytree(FIXTURES / "packed/coreml-gemma3/model.mlpackage", work / "x.mlpackage")
    program = b"\x08\x09" + field(b"\xb2\x1f", main_entry(b"\x12", function))
    file(package, "Data/com.apple.CoreML/model.mlmodel", program)
    return ["inspect", package]


def config(work: Path, extra: str) -> Arguments:
    text = (MODEL / "config.json").read_text().replace("{", '{"extra": ' + extra + ",", 1)
    return ["inspect", folder(work, "config.json", text.encode())]


def vocabulary(work: Path, count: int) -> Arguments:
    tokenizer = json.loads((MODEL / "tokenizer.json").read_text())
    tokens = tokenizer["model"]["vocab"]
    first = len(tokens) + len(tokenizer["added_tokens"])
    tokens |= {f"word{i}": first + i for i in range(count)}
    return ["tokenize", "-p", "x", "-m", folder(work, "tokenizer.json", json.dumps(tokenizer).encode())]


def pieces(work: Path, count: int) -> Arguments:
    model = (FIXTURES / "tiny_tokenizers/native/tokenizer.model").read_bytes()
    model += b"".join(b"\x0a\x0a\x0a\x08w%07d" % i for i in range(count))
    return ["tokenize", "-p", "x", "-m", file(work, "tokenizer.model", model).parent]


def importance(work: Path, count: int) -> Arguments:
    entries = b"".join(struct.pack("<I8sIIf", 8, b"t%07d" % i, 1, 1, 1) for i in range(count))
    return ["quantize", MODEL, "--dry-run", "--imatrix", file(work, "x.dat", struct.pack("<I", count) + entries)]


def word(work: Path, size: int) -> Arguments:
    return ["tokenize", "--ids", "-m", MODEL, "-f", file(work, "text", b"the" * (size // 3))]


def template(work: Path, text: str) -> Arguments:
    return answer("--chat-template-file", file(work, "x.jinja", (text + "x").encode()))


def repeated(work: Path, count: int, body: str) -> Arguments:
    start = "{% set n = namespace(all=[]) %}{% for i in range(" + str(count) + ") %}"
    return template(work, start + body + "{% endfor %}")


def loops(work: Path, count: int) -> Arguments:
    return repeated(work, count, "{% for j in range(10000) %}{% set k = j %}{% endfor %}")


def strings(work: Path, count: int) -> Arguments:
    return repeated(work, count, "{% set n.all = n.all + ['x' * 10**5] %}")


def grammar(work: Path, text: str) -> Arguments:
    return answer("--grammar-file", file(work, "x.gbnf", f"root ::= {text}\n".encode()))


def schema(work: Path, count: int) -> Arguments:
    text = json.dumps({"type": "object", "properties": {f"key{i}": {"type": "integer"} for i in range(count)}})
    return answer("--json-schema-file", file(work, "x.json", text.encode()))


def batch(work: Path, name: str, text: str) -> Arguments:
    return ["batch", "-m", MODEL, "-n", "1", "--device", "cpu", "-i", file(work, name, text.encode())]


def pattern(work: Path, count: int) -> Arguments:
    return answer("--json-schema", json.dumps({"type": "string", "pattern": f"^(?!x)(a|bc){{{count}}}$"}))


def picture(write: Callable[[int], bytes]) -> Callable[[Path, int], Arguments]:
    model = FIXTURES / "seeing/qwen3vl"
    flags: Arguments = ["-m", model, "-p", "x", "-n", "1", "--device", "cpu", "--image-max-tokens", "16"]
    return lambda work, pixels: [*flags, "--image", file(work, "picture", write(math.isqrt(pixels)))]


def embedding(work: Path, model: str, text: str) -> Arguments:
    texts = file(work, "x.txt", text.encode())
    return ["embed", "-m", FIXTURES / "encoders" / model, "--truncate", "--device", "cpu", "-i", texts]


def data_set(work: Path, count: int, size: int) -> Arguments:
    records = file(work, "x.jsonl", (json.dumps({"text": "the sea " * (size // 8)}) + "\n").encode() * count)
    return ["quantize", MODEL, work / "x.gguf", "--calibrate", records, "--chunks", "4", "--device", "cpu"]


def manifest(work: Path, count: int) -> Arguments:
    path = shutil.copytree(FIXTURES / "ollama", work / "ollama") / "manifests/hf.co/acme/Tiny/Q4"
    content = json.loads(path.read_text())
    content["layers"] += [content["layers"][2] | {"mediaType": "application/vnd.ollama.image.license"}] * count
    path.write_text(json.dumps(content))
    return ["inspect", "ollama:hf.co/acme/Tiny:Q4"]


@dataclass
class Case:
    name: str
    write: Callable[[Path, int], Arguments]
    usual: int
    past: int | None


CASES = [
    Case("GGUF: items of an array", gguf_array, 260_000, 2**23 + 1),
    Case("GGUF: tensors", gguf_tensors, 1000, 2**20 + 1),
    Case("Safetensors: tensors", safetensors, 10_000, 1_400_000),
    Case("Pickle: instructions", pickle, 50_000, 2**22 + 1),
    Case("ONNX: nodes", onnx, 10_000, 2**21),
    Case("OpenVINO: layers", openvino, 10_000, 2**19),
    Case("Core ML: operations", coreml, 10_000, 2**21),
    Case("JSON: numbers", lambda work, n: config(work, "[" + "0," * n + "0]"), 100_000, 2**27),
    Case("JSON: objects", lambda work, n: config(work, "[" + "{}," * n + "0]"), 100_000, 2**23),
    Case("JSON: strings", lambda work, n: config(work, "[" + '"",' * n + "0]"), 100_000, 2**23),
    Case("JSON: levels", lambda work, n: config(work, "[" * n + "]" * n), 10, 10**6),
    Case("Ollama: layers of a manifest", manifest, 5, 2**21),
    Case("Tokenizer: tokens", vocabulary, 150_000, None),
    Case("Tokenizer: pieces", pieces, 150_000, 2**21 + 1),
    Case("Tokenizer: bytes of a word", word, 100_000, 2**28 + 3),
    Case("Importance: entries", importance, 1000, 2**20 + 1),
    Case("Template: statements", lambda work, n: template(work, "{% set a = 1 %}" * n), 1000, 100_000),
    Case("Template: brackets", lambda work, n: template(work, "{{" + "(" * n + "1" + ")" * n + "}}"), 5, 100_000),
    Case("Template: loops of 10,000", loops, 1, 100_000),
    Case("Template: strings of 100 kB", strings, 2, 20_000),
    Case("Grammar: alternatives", lambda work, n: grammar(work, "|".join(f'"w{i}"' for i in range(n))), 1000, 200_000),
    Case("Grammar: groups", lambda work, n: grammar(work, "(" * n + '"x"' + ")" * n), 5, 100_000),
    Case("Schema: properties", schema, 100, 40_000),
    Case("Schema: repeats in a pattern", pattern, 50, 10**7),
    Case("PNG: pixels", picture(blank_pictures.png), 12_000_000, 16385**2),
    Case("JPEG: pixels", picture(blank_pictures.jpeg), 12_000_000, 16385**2),
    Case("WebP: pixels", picture(blank_pictures.webp), 12_000_000, None),
    Case("Embedding: texts", lambda work, n: embedding(work, "bert", "the sea\n" * n), 1000, None),
    Case(
        "Embedding: bytes for WordPiece", lambda work, n: embedding(work, "bert", "sea " * (n // 4)), 10**6, 2**25 + 4
    ),
    Case("Embedding: bytes for Unigram", lambda work, n: embedding(work, "xlm_roberta", "s" * n), 10**6, 2**25 + 4),
    Case("Data set: records", lambda work, n: data_set(work, n, 800), 10_000, None),
    Case("Data set: bytes of a record", lambda work, n: data_set(work, 1, n), 10**6, 2**25),
    Case(
        "Batch: bytes of a record",
        lambda work, n: batch(work, "x.jsonl", json.dumps({"prompt": "x", "unused": "y" * n})),
        10**6,
        2**25,
    ),
    Case("Batch: bytes of a line", lambda work, n: batch(work, "x.txt", "y" * n), 40, 2**25),
    Case(
        "Batch: values of a record",
        lambda work, n: batch(work, "x.jsonl", json.dumps({"prompt": "x", "unused": [{}] * n})),
        100_000,
        8_000_000,
    ),
    Case(
        "Batch: cells of a row",
        lambda work, n: batch(work, "x.csv", "prompt" + ",a" * n + "\nx" + ",b" * n),
        100,
        None,
    ),
]


def measure(case: Case, size: int) -> str:
    with tempfile.TemporaryDirectory() as name:
        done, seconds, megabytes = measured(
            *case.write(Path(name), size),
            "-q",
            env=os.environ | {"OLLAMA_MODELS": f"{name}/ollama", "HF_HUB_OFFLINE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
        )
    complaint = done.stderr.decode().strip().replace(name, "")
    return f"{size:>12,} {seconds:6.2f} s {megabytes:4.0f} MB  exit {done.returncode}  {complaint[:150]}"


def main() -> None:
    for case in CASES:
        if all(part in case.name for part in sys.argv[1:]):
            print(case.name)
            for size in (case.usual, 10 * case.usual, case.past):
                if size:
                    print(measure(case, size), flush=True)


if __name__ == "__main__":
    main()
