"""Prints the peak memory of calibrating random models that differ only in depth."""

import argparse
import tempfile
from pathlib import Path

import gguf
import numpy as np
from program import ROOT, measured

WIDTH = 512
FEED_FORWARD = 1536
VOCABULARY = 264
TOKENIZER = ROOT / "tests/fixtures/models/qwen3.gguf"


def write_model(path: Path, layers: int) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    for key, field in gguf.GGUFReader(TOKENIZER).fields.items():
        if key.startswith("tokenizer."):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    writer.add_block_count(layers)
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(8)
    writer.add_layer_norm_rms_eps(1e-5)
    weights = np.random.default_rng(0).normal(0, 0.02, FEED_FORWARD * WIDTH).astype(np.float16)
    shapes = {f"attn_{name}": (WIDTH, WIDTH) for name in ["q", "k", "v", "output"]}
    shapes |= {"ffn_gate": (FEED_FORWARD, WIDTH), "ffn_up": (FEED_FORWARD, WIDTH), "ffn_down": (WIDTH, FEED_FORWARD)}
    matrices = {f"blk.{layer}.{name}": shape for layer in range(layers) for name, shape in shapes.items()}
    for name, (rows, columns) in ({"token_embd": (VOCABULARY, WIDTH)} | matrices).items():
        writer.add_tensor(f"{name}.weight", weights[: rows * columns].reshape(rows, columns))
    for name in ["output", *(f"blk.{layer}.{part}" for layer in range(layers) for part in ["attn", "ffn"])]:
        writer.add_tensor(f"{name}_norm.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, nargs="+", default=[4, 16, 96])
    print("| Layers | Model, MB | Peak, MB | Seconds |\n|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "in.gguf"
        for layers in parser.parse_args().layers:
            write_model(model, layers)
            flags = ["--bpw", 4.5, "--calibrate", ROOT / "README.md", "--chunks", 5]
            usage = measured("quantize", model, Path(folder) / "out.gguf", *flags, check=True)
            print(f"| {layers} | {model.stat().st_size / 1e6:.0f} | {usage.megabytes:.0f} | {usage.seconds:.0f} |")


if __name__ == "__main__":
    main()
