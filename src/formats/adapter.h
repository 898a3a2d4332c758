// Reading a LoRA adapter: a PEFT folder or a GGUF file.
#pragma once

#include <string>

#include "formats/checkpoint.h"

namespace infer {

/// After the name of a matrix W, these name A and B. The adapter makes it W + B A.
constexpr std::string_view kFactorA = ".lora_a";
constexpr std::string_view kFactorB = ".lora_b";

/// The key for the rows of the base's embedding, if the adapter shows them.
constexpr const char* kAdapterVocabulary = "adapter.vocab_size";

bool is_peft_folder(const std::string& path);
/// Whether a GGUF file is one.
bool is_adapter(const Metadata& metadata);

/// Its tensors are pairs of finite factors in F32, with alpha and the rank's scaling in B. Those of the format "peft"
/// have Hugging Face's names. `general.base_model.0.name` says what it was made for, if that is known.
Checkpoint read_adapter(const std::string& path);

/// For one that was given as a model.
Error adapter_is_no_model(const std::string& path);

}  // namespace infer
