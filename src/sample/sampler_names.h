// The samplers by llama.cpp's names and letters. Both functions throw a UsageError for any other.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sample/sampler.h"

namespace infer {

std::vector<SamplerStage> stages_named(const std::vector<std::string>& names);
std::vector<std::string> samplers_by_letter(std::string_view letters);

}  // namespace infer
