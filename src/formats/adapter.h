// Reading a LoRA adapter: a PEFT folder or a GGUF file.
#pragma once

#include <string>

#include "formats/checkpoint.h"

namespace infer {

/// After the name of a matrix W, these name A and B. The adapter makes it W + B A.
constexpr std::string_view kFactorA = ".lora_a";
constexpr std::string_view kFactorB = ".lora_b";

/// The PEFT folder that a path stands for: itself, or the one that has this adapter_model file.
std::optional<std::string> peft_folder(const std::string& path);
/// Whether a GGUF file is one.
bool is_adapter(const Metadata& metadata);

/// The key for the base's `model_type`, if PEFT has noted it.
constexpr const char* kBaseTypeKey = "adapter.base_model_type";

/// Its tensors are pairs of finite factors in F32, with alpha and the rank's scaling in B. The format "peft" has
/// Hugging Face's names, and perhaps copies of the base's embedding and head.
Checkpoint read_adapter(const std::string& path);

/// For one that was given as a model.
Error adapter_is_no_model(const std::string& path);

}  // namespace infer
