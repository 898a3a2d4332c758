// Asking the tiny models that can see about their two pictures.
#pragma once

#include "base/files.h"
#include "formats/gguf.h"
#include "infer/chat.h"
#include "tests/support/models.h"

namespace infer::test {

constexpr const char* kSeeingModels[] = {"smolvlm",  "gemma3",  "gemma4", "gemma4moe",
                                         "mistral3", "qwen3vl", "qwen35", "qwen4"};

inline Image image_fixture(const std::string& name) { return {read_file(fixture("pictures/" + name))}; }

/// As tests/fixtures/make_seeing_models.py asks it. The answer's logits go to `logits`.
inline ChatRequest picture_question(std::vector<float>& logits) {
  return {.messages = {{Role::user,
                        {Text{"Is"}, image_fixture("wide.png"), Text{"in"}, image_fixture("tall.jpg"), Text{"?"}}}},
          .sampling = {.temperature = 0},
          .max_tokens = 6,
          .ignore_eos = true,
          .on_logits = [&logits](size_t /*position*/, std::span<const float> row) {
            logits.insert(logits.end(), row.begin(), row.end());
          }};
}

/// The largest difference from the logits that transformers gives with the fixture `name`.
inline float seeing_error(const Model& model, std::string_view name, const EngineOptions& options,
                          const ChatOptions& chat = {}) {
  std::vector<float> logits;
  Chat(model, options, chat).answer(picture_question(logits));
  const std::vector<float> expected = tensor(read_gguf(fixture("seeing/expected.gguf")), name).decode_all();
  return largest_difference(std::span(logits).last(std::min(logits.size(), expected.size())), expected);
}

}  // namespace infer::test
