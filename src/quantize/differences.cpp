#include "quantize/differences.h"

#include <algorithm>

#include "arch/family.h"
#include "base/log.h"
#include "text/tokenizer_import.h"

namespace infer {

void warn_of_differences(const Metadata& metadata) {
  for (const std::string& difference : llama_cpp_tokenizer_differences(metadata)) log::warning("{}", difference);
  const std::string family = metadata.text("general.architecture").value_or("");
  std::vector<std::string_view> ignored = {"rope.scaling.yarn_beta_fast", "rope.scaling.yarn_beta_slow"};
  if (const auto known = std::ranges::find(families(), family, &Family::name); known != families().end())
    ignored.insert(ignored.end(), known->ignored_by_llama_cpp.begin(), known->ignored_by_llama_cpp.end());
  if (metadata.flag(str("{}.rope.scaling.yarn_truncate", family)) == false)
    ignored.emplace_back("rope.scaling.yarn_truncate");
  for (const std::string_view key : ignored) {
    if (metadata.contains(str("{}.{}", family, key)))
      log::warning("llama.cpp ignores {}.{}, so its answers may differ", family, key);
  }
}

}  // namespace infer
