"""Prints what decoding a weight costs in each encoding, for the table in src/quantize/decode_time.cpp.

The unit is the time that Q4_K takes for a bit in the same engine. Where memory is the limit, a weight costs its bits.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from program import BUILD, ROOT, decode_rate, output_of

ENCODINGS = "IQ2_XXS IQ2_XS IQ2_S Q2_K IQ3_XXS Q3_K IQ3_S IQ4_XS IQ4_NL Q4_0 Q4_1 Q5_K Q5_0 Q5_1 Q6_K Q8_0".split()
Q4_K_BITS = 4.5
TOKENS = 16


def write_copy(source: gguf.GGUFReader, encoding: str, path: Path) -> None:
    """Every matrix gets the encoding, and random bytes that make small normal numbers when they are read as scales."""
    kind = gguf.GGMLQuantizationType[encoding]
    writer = gguf.GGUFWriter(path, source.fields["general.architecture"].contents())
    for key, field in source.fields.items():
        if not key.startswith(("GGUF.", "general.")):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    row = np.random.default_rng(0).integers(4, 16, 1 << 20, np.uint8)
    for tensor in source.tensors:
        if len(tensor.shape) == 1:
            writer.add_tensor(tensor.name, tensor.data)
        else:
            shape = gguf.quant_shape_to_byte_shape(tensor.shape[::-1].tolist(), kind)
            writer.add_tensor(tensor.name, np.resize(row, shape), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rates(model: Path, threads: int) -> np.ndarray:
    peer = output_of(sys.executable, ROOT / "bench/llama_cpp_bench.py", model, threads, 0, TOKENS, 0)
    return np.array([float(peer), decode_rate(model, TOKENS, threads)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Encoding | llama.cpp | infer |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        shape, base, model = (Path(folder) / f"{name}.gguf" for name in ["shape", "base", "model"])
        output_of(BUILD / "bench/random_model", "llama-3.2-1b", "Q4_K_M", shape)
        source = gguf.GGUFReader(shape)
        write_copy(source, "Q4_K", base)
        for encoding in ENCODINGS:
            write_copy(source, encoding, model)
            ratios = [rates(base, options.threads) / rates(model, options.threads) for _ in range(options.rounds)]
            peer, own = (Q4_K_BITS * statistics.median(each) for each in zip(*ratios, strict=True))
            print(f"| {encoding} | {peer:.1f} | {own:.1f} |", flush=True)


if __name__ == "__main__":
    main()
