// Working with the tiny models in tests/fixtures.
#pragma once

#include <span>
#include <string>

#include "formats/checkpoint.h"
#include "tests/support/testing.h"

namespace infer::test {

/// The folders of the families beyond Llama's plain shape.
constexpr const char* kLaterFamilies[] = {
    "deepseek2",     "deepseek3",      "gemma2",         "gemma3",        "gemma4",     "gemma4moe", "gpt_oss",
    "gpt_oss_mxfp4", "granite",        "lfm2",           "mistral",       "mistral3",   "mixtral",   "phi3",
    "qwen35",        "qwen35moe",      "qwen3moe",       "smollm3",       "deepseek4",  "gemma3n",   "glm4moe",
    "glm5",          "granite_hybrid", "inkling2",       "inkling2_loop", "lfm2moe",    "lfm3",      "minimax_m2",
    "muse_glimmer",  "nemotron_h",     "nemotron_h_moe", "qwen3next",     "qwen3vlmoe", "qwen4",     "qwen4exp"};

/// Throws if there is none.
const Tensor& tensor(const Checkpoint& checkpoint, std::string_view name);
Tensor& tensor(Checkpoint& checkpoint, std::string_view name);

/// Copies a family's folder into `scratch`, and merges `changes`, a JSON object, into one of its files.
std::string changed_model(const Scratch& scratch, const std::string& family, std::string_view changes,
                          const std::string& file = "config.json");

/// Infinite if the sizes differ or a difference is NaN.
float largest_difference(std::span<const float> a, std::span<const float> b);

}  // namespace infer::test
