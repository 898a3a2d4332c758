"""Makes each family of fixtures/hybrid_families.py again in other sizes, with heads and budgets like the real ones.
Checks infer against transformers from the folder and from GGUF, and llama.cpp on that file where it knows the family.

Usage: other_sizes.py INFER [FAMILY ...]. Needs transformers, and llama-cpp-python.
"""

import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from families_in_llama_cpp import TOLERANCE, apart
from tokenizers import Tokenizer

sys.path.append(str(Path(__file__).resolve().parent.parent / "fixtures"))
import hybrid_families
import later_families
import make_models

TOKENS = 700
WIDER = {"hidden_size": 96, "max_position_embeddings": 1024}
QWEN = {"head_dim": 64, "num_attention_heads": 6, "num_key_value_heads": 2, "linear_num_key_heads": 3}
QWEN |= {"linear_num_value_heads": 9, "linear_key_head_dim": 32, "linear_value_head_dim": 32}
ROPE = {"rope_parameters": {"rope_theta": 1e4, "partial_rotary_factor": 0.25, "mrope_section": [3, 3, 2]}}
QWEN4 = QWEN | ROPE | {"hc_count": 4, "hc_lowrank": 20, "indexer_n_heads": 16, "indexer_head_dim": 48}
QWEN4 |= {"indexer_budget": 288}
INKLING = {"head_dim": 48, "num_attention_heads": 6, "swa_head_dim": 48, "swa_num_attention_heads": 6, "d_rel": 16}
INKLING |= {"sliding_window_size": 300, "rel_extent": 270, "conv_kernel_size": 3}
GRANITE = {"mamba_n_heads": 3, "mamba_d_state": 48, "mamba_n_groups": 1, "mamba_d_conv": 3}
NEMOTRON = {"mamba_num_heads": 6, "mamba_head_dim": 40, "n_groups": 3, "ssm_state_size": 24}
INDEXER = {"index_n_heads": 32, "index_head_dim": 128}
CHANGES: dict[str, dict[str, Any]] = {
    "deepseek4": INDEXER | {"head_dim": 256, "index_topk": 100, "sliding_window": 128, "o_groups": 4},
    # llama.cpp has most of these sizes built in. Its deviation of a sparse layer's gate divides by the width less 1.
    "gemma3n": {"intermediate_size": 4096}
    | {"num_hidden_layers": 25, "layer_types": None, "num_kv_shared_layers": 5, "laurel_rank": 64}
    | {"hidden_size_per_layer_input": 256, "activation_sparsity_pattern": None, "final_logit_softcapping": 30.0},
    "glm5": INDEXER | {"index_topk": 300, "kv_lora_rank": 64, "qk_rope_head_dim": 64, "n_group": 1, "topk_group": 1},
    "granite_hybrid": GRANITE,
    "granite_hybrid_dense": GRANITE,
    "inkling2": INKLING,
    "inkling2_loop": INKLING | {"loop_layer_index_end": 4, "loop_num_passes": 2, "n_routed_experts": 5},
    "nemotron_h": NEMOTRON,
    "nemotron_h_moe": NEMOTRON | {"moe_latent_size": None},
    "qwen3next": QWEN,
    "qwen4": QWEN4 | {"indexer_compress_ratio": 8},
    "qwen4exp": QWEN4,
    "qwen4moe": QWEN4 | {"ple_layer_ids": [], "output_gate_type": "sigmoid", "norm_topk_prob": True},
}
UNKNOWN_TO_LLAMA_CPP = {"qwen4"}


def save_model(name: str, folder: Path) -> None:
    model_type, sizes = hybrid_families.FAMILIES[name]
    multimodal = hybrid_families.MULTIMODAL.get(name)
    model = make_models.random_model(model_type, sizes | WIDER | CHANGES.get(name, {}), multimodal)
    for weights in model.parameters():
        if weights.dim() > 1:  # for the greater widths
            weights /= 16 if weights.shape[-1] > 1024 else 2
    later_families.adjust(name, model)
    hybrid_families.adjust(name, model)
    model.to(torch.bfloat16).save_pretrained(folder)
    make_models.save_tokenizer(folder)


def our_logits(model: Path, text: str) -> np.ndarray:
    saved = model.with_name("logits.npy")
    flags = ["--raw", "-n", "0", "--cache-type", "f32", "--device", "cpu", "--save-logits", str(saved)]
    subprocess.run([sys.argv[1], "-m", str(model), "-p", text, *flags], check=True, capture_output=True)
    logits: np.ndarray = np.load(saved)
    saved.unlink()
    return logits


def main() -> None:
    torch.manual_seed(2)
    torch.set_grad_enabled(False)
    text = "".join(random.Random(2).choices("abcdefgjklm.,!0123456789", k=TOKENS - 100))
    text = f"{text[:50]}<|im_end|>{text[50:]}{text[:99]}"  # an end of text starts the n-grams anew
    passed = True
    print(f"{'':24}{'folder':>9}{'GGUF':>9}{'llama.cpp':>11}")
    for name in sys.argv[2:] or hybrid_families.FAMILIES:
        with tempfile.TemporaryDirectory() as scratch:
            folder, file = Path(scratch) / "model", Path(scratch) / "model.gguf"
            save_model(name, folder)
            tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
            expected = np.asarray(make_models.loaded(folder)(torch.tensor([tokens])).logits[0])
            subprocess.run([sys.argv[1], "convert", folder, file, "--type", "f32"], check=True, capture_output=True)
            ours = [np.abs(our_logits(model, text) - expected).max() for model in (folder, file)]
            theirs = np.nan if name in UNKNOWN_TO_LLAMA_CPP else np.abs(apart(file, tokens) - expected).max()
        print(f"{name:24}{ours[0]:9.1e}{ours[1]:9.1e}{theirs:11.1e}", flush=True)
        passed &= max(ours) < 2e-4 and not theirs >= TOLERANCE
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
