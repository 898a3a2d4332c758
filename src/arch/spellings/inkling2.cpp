// The looped Inkling 2 as Unsloth's files have it: under the plain model's name, with a layer for each visit.
#include "arch/inkling2.h"
#include "arch/limits.h"
#include "arch/spellings/editor.h"

namespace infer::spellings {
namespace {

/// The lists have an entry for each visit, in the order of the visits.
void keep_first_pass(Editor& file, size_t end, size_t repeated) {
  const auto shortened = [&](auto list) {
    if (list.size() >= end + repeated) list.erase(list.begin() + end, list.begin() + end + repeated);
    return list;
  };
  for (const char* name : {"attention.head_count", "attention.head_count_kv"}) {
    if (!file.metadata().is_array(file.key(name))) continue;
    const std::vector<int64_t> list = shortened(file.metadata().integers(file.key(name)));
    file.set(name, std::vector<int32_t>(list.begin(), list.end()));
  }
  constexpr std::string_view kWindows = "attention.sliding_window_pattern";
  file.set(kWindows, shortened(file.metadata().flags(file.key(kWindows))));
}

void divide_message_queries(Editor& file, size_t start, size_t end) {
  const Tensor* outer = file.tensor("loop_res_query.weight");
  const Tensor* inner = file.tensor("loop_kv_res_query.weight");
  if (outer == nullptr || inner == nullptr) return;
  const std::vector<Tensor> queries = message_queries(*outer, *inner, start, end);
  std::erase_if(file.tensors(), [](const Tensor& each) {
    return each.name.starts_with("loop_") && each.name.ends_with("res_query.weight");
  });
  std::ranges::copy(queries, std::back_inserter(file.tensors()));
}

}  // namespace

void respell_inkling2(Editor& file) {
  if (!file.has("loop.core_start")) return;
  const double start = file.number("loop.core_start");
  const double end = file.number("loop.core_end");
  const double repeated = (file.number("num_loops") - 1) * (end - start);
  const double layers = file.number("block_count") - repeated;
  if (!(start >= 0 && start < end && end <= layers && repeated >= 0 && layers + repeated <= kMostLayers))
    throw Error("the model's {} and the keys of its loop do not fit together", file.key("block_count"));
  file.rename_family("inkling2_loop");
  file.set("block_count", static_cast<uint32_t>(layers));
  file.rename("loop.core_start", "loop.start");
  file.rename("loop.core_end", "loop.end");
  file.rename("num_loops", "loop.count");
  keep_first_pass(file, static_cast<size_t>(end), static_cast<size_t>(repeated));
  for (const auto& [theirs, ours] : {std::pair{"attn", "q"}, {"k", "k"}, {"v", "v"}, {"mlp", "ffn"}}) {
    for (const char* part : {"down", "gain", "forget"})
      file.rename_tensors(str(".loop_{}_{}.weight", theirs, part), str(".loop_{}_ctrl_{}.weight", ours, part));
  }
  divide_message_queries(file, static_cast<size_t>(start), static_cast<size_t>(end));
}

}  // namespace infer::spellings
