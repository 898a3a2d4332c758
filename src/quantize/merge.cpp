#include "quantize/merge.h"

#include <algorithm>
#include <cstring>

#include "formats/tensor_names.h"

namespace infer {
namespace {

bool is_adapted(const LoadedModel& model, const std::string& name) {
  return std::ranges::any_of(model.adapters,
                             [&](const LoadedAdapter& each) { return each.scale != 0 && each.factors.contains(name); });
}

Tensor plus_product(const Tensor& matrix, const LoadedAdapter::Factors& factors, float scale) {
  return {matrix.name, matrix.shape, Encoding::f32, nullptr, [=](size_t first, size_t count, std::byte* out) {
            const size_t width = matrix.columns();
            const size_t rank = factors.a.rows();
            const auto* a = reinterpret_cast<const float*>(factors.a.view.get());
            const std::vector<float> b = factors.b.decode_rows(first, count);
            std::vector<float> weights = matrix.decode_rows(first, count);
            for (size_t row = 0; row < count; ++row) {
              for (size_t k = 0; k < rank; ++k) {
                const float factor = scale * b[row * rank + k];
                for (size_t i = 0; i < width; ++i) weights[row * width + i] += factor * a[k * width + i];
              }
            }
            std::memcpy(out, weights.data(), weights.size() * sizeof(float));
          }};
}

}  // namespace

Checkpoint merged(const Model& given) {
  const LoadedModel& model = *internals(given);
  Checkpoint result = model.checkpoint;
  if (result.find(kHeadName) == nullptr && (is_adapted(model, kEmbeddingName) || is_adapted(model, kHeadName))) {
    result.tensors.push_back(*result.find(kEmbeddingName));
    result.tensors.back().name = kHeadName;
  }
  for (Tensor& tensor : result.tensors) {
    if (!is_adapted(model, tensor.name)) continue;
    // NVFP4 has a scale beside the matrix, which the product must not share.
    const Tensor* own = result.find(tensor.name.substr(0, tensor.name.rfind('.')) + ".scale");
    const float divisor = own != nullptr && own->weights() == 1 ? own->decode_all()[0] : 1;
    Tensor sum = tensor;
    for (const LoadedAdapter& adapter : model.adapters) {
      if (const auto found = adapter.factors.find(tensor.name); found != adapter.factors.end())
        sum = plus_product(sum, found->second, adapter.scale / divisor);
    }
    if (!info(tensor.encoding).is_float() && result.packing.empty()) result.packing = info(tensor.encoding).name;
    tensor = std::move(sum);
  }
  return result;
}

std::map<std::string, Encoding> merged_encodings(const Model& given) {
  const LoadedModel& model = *internals(given);
  std::map<std::string, Encoding> encodings;
  for (const LoadedAdapter& adapter : model.adapters) {
    for (const auto& [name, factors] : adapter.factors) {
      const Tensor* own = model.checkpoint.find(name);
      const Tensor& before = own != nullptr ? *own : *model.checkpoint.find(kEmbeddingName);
      if (adapter.scale != 0)
        encodings[name] = info(before.encoding).is_float() && !before.parts ? before.encoding : Encoding::q8_0;
    }
  }
  return encodings;
}

std::shared_ptr<const LoadedModel> with_whole_matrices(const Model& given) {
  std::shared_ptr<const LoadedModel> model = without_tower(internals(given));
  const auto has_parts = [](const Tensor& tensor) { return tensor.parts != nullptr; };
  if (!model->adapters.empty() || std::ranges::any_of(model->checkpoint.tensors, has_parts)) {
    Checkpoint checkpoint = merged(given);
    for (Tensor& tensor : checkpoint.tensors) tensor.parts = nullptr;
    model = std::make_shared<LoadedModel>(std::move(checkpoint));
  }
  return model;
}

}  // namespace infer
