#include "quantize/mmproj.h"

#include "engine/loaded_model.h"
#include "formats/tensor_names.h"
#include "quantize/convert.h"

namespace infer {

std::optional<Checkpoint> mmproj_of(const Model& model, std::string_view type) {
  constexpr const char* kBreak = "v.token_embd.img_break";
  const LoadedModel& loaded = *internals(model);
  if (!loaded.tower) return std::nullopt;
  Checkpoint file = loaded.tower->checkpoint;
  file.watch = loaded.checkpoint.watch;
  const Tensor& embedding = *loaded.checkpoint.find(kEmbeddingName);
  file.metadata.set("clip.vision.projection_dim", static_cast<uint32_t>(embedding.columns()));
  // llama.cpp has the tower write the token that ends a row of the image.
  const std::optional<Token> end_of_row = loaded.tokenizer.single_token("[IMG_BREAK]");
  if (end_of_row && loaded.tower->opener == "[IMG_BREAK]" && file.find(kBreak) == nullptr)
    file.tensors.push_back(Tensor::of_floats(kBreak, {embedding.columns()}, embedding.decode_rows(*end_of_row, 1)));
  return converted(std::move(file), type, {});
}

}  // namespace infer
