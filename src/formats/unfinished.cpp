// Models have zeros of their own: padding rows, pruned rows, biases, the output matrices of layers that were added to
// do nothing, and LoRA's factors. Those fill whole rows. A download's zeros begin and end anywhere, and spare no kind
// of tensor.
#include "formats/unfinished.h"

#include <algorithm>

#include "base/files.h"
#include "base/log.h"
#include "formats/tensor_names.h"

namespace infer {
namespace {

using ByteRun = std::span<const std::byte>;

/// Trained weights never have this many zero bytes in a row by chance.
constexpr size_t kZeroWindow = 16;

bool is_all_zeros(ByteRun bytes) {
  return std::ranges::all_of(bytes, [](std::byte each) { return each == std::byte{0}; });
}

ByteRun stored_bytes(const Tensor& tensor) { return {tensor.view.get(), tensor.view ? tensor.bytes() : 0}; }

/// At that byte, or as near as the window fits.
bool has_zeros_at(const Tensor& tensor, size_t place) {
  const ByteRun bytes = stored_bytes(tensor);
  const size_t size = std::min(kZeroWindow, bytes.size());
  return is_all_zeros(bytes.subspan(std::min(place, bytes.size() - size), size));
}

bool has_in_name(const Tensor& tensor, std::initializer_list<std::string_view> words) {
  const std::string name = "." + lower_case(tensor.name);
  return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

/// Of the text model's norms, under GGUF's names. Elsewhere, some are stored less one.
bool is_norm_gain(const Tensor& tensor) {
  return (layer_in(tensor.name) && tensor.name.ends_with("norm.weight")) || tensor.name == "output_norm.weight" ||
         tensor.name == "token_embd_norm.weight";
}

/// The matrices that may be zeros throughout: those that add to the residual, routers, and what text does not need.
bool may_be_blank(const Tensor& matrix) {
  return has_in_name(matrix, {"bias", "zero", "down", "o_proj", "attn_output", "gate_inp", ".gate.", "expert_gate",
                              ".v.", ".a.", ".mm.", ".mtp.", "visual", "vision", "audio", "projector"});
}

/// The first row that may be padding, with all after it.
size_t first_padding_row(const Tensor& tensor, const Metadata& metadata) {
  constexpr int64_t kTextToken = 1;
  constexpr size_t kUntrainedTokens = 16;
  const size_t rows = tensor.rows();
  if (tensor.name != kHeadName && !has_in_name(tensor, {"embd", "embed", "lm_head", "wte"})) return rows - rows / 8;
  const std::vector<int64_t> types = metadata.integers("tokenizer.ggml.token_type");
  const size_t text_tokens = types.rend() - std::find(types.rbegin(), types.rend(), kTextToken);
  return std::max(std::min(text_tokens, rows), rows / 8 + kUntrainedTokens) - kUntrainedTokens;
}

/// The tensors of one file, in the order of their bytes.
class StoredWeights {
 public:
  explicit StoredWeights(const Checkpoint& file) {
    for (const Tensor& tensor : file.tensors) {
      if (!stored_bytes(tensor).empty()) tensors_.push_back(&tensor);
    }
    std::ranges::sort(tensors_, {}, start_of);
    if (!tensors_.empty()) bytes_ = {start_of(tensors_.front()), start_of(tensors_.back()) + tensors_.back()->bytes()};
  }

  /// A matrix in which weights turn to zeros, or zeros to weights, in the middle of a row.
  const Tensor* torn_matrix() const {
    if (bytes_.size() < kZeroWindow) return nullptr;
    const size_t probes = std::clamp<size_t>(bytes_.size() >> 19, 256, 1024);  // each reads a page from the disk
    const size_t last = bytes_.size() - kZeroWindow;
    const auto is_zero = [&](size_t place) { return is_all_zeros(bytes_.subspan(place, kZeroWindow)); };
    for (size_t probe = 0; probe < probes; ++probe) {
      size_t low = last * probe / probes;
      size_t high = last * (probe + 1) / probes;
      const bool zeros_come_first = is_zero(low);
      if (is_zero(high) == zeros_come_first) continue;
      while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        (is_zero(middle) == zeros_come_first ? low : high) = middle;
      }
      if (const Tensor* torn = torn_at(zeros_come_first ? low + kZeroWindow : high, zeros_come_first)) return torn;
    }
    return nullptr;
  }

  /// The last tensor that must have weights, if the zeros at the file's end reach further into it than padding does.
  const Tensor* blank_end(const Metadata& metadata) const {
    bool passed_blank_factor = false;
    for (size_t i = tensors_.size(); i-- > 0;) {
      const Tensor& tensor = *tensors_[i];
      if (!has_zeros_at(tensor, tensor.bytes())) break;
      if (is_norm_gain(tensor)) return &tensor;
      if (tensor.shape.size() < 2) continue;
      // LoRA's factors are zeros for a matrix that it leaves alone, and B has the padding of the matrix.
      if (has_in_name(tensor, {"lora_"})) {
        const bool is_b = has_in_name(tensor, {"lora_b", "lora_embedding"});
        if (is_all_zeros(stored_bytes(tensor))) {
          passed_blank_factor |= !is_b;
          continue;
        }
        if (is_b) return passed_blank_factor ? &tensor : nullptr;
      }
      if (may_be_blank(tensor) && has_zeros_at(tensor, 0)) continue;
      const size_t padding = first_padding_row(tensor, metadata) * tensor.row_bytes();
      return has_zeros_at(tensor, padding - std::min(padding, kZeroWindow)) ? &tensor : nullptr;
    }
    return nullptr;
  }

  const Tensor* blank_norm() const {
    const auto found = std::ranges::find_if(
        tensors_, [](const Tensor* tensor) { return is_norm_gain(*tensor) && is_all_zeros(stored_bytes(*tensor)); });
    return found == tensors_.end() ? nullptr : *found;
  }

  /// A folder's tensors are copied a few at a time, and the pages that were probed would add to the peak of memory.
  void forget() const {
    if (!tensors_.empty()) forget_pages(tensors_.front()->view, bytes_.size());
  }

 private:
  static const std::byte* start_of(const Tensor* tensor) { return tensor->view.get(); }

  /// It needs two rows of zeros on one side of the edge, and two without any on the other, which rules out pruning.
  const Tensor* torn_at(size_t edge, bool zeros_come_first) const {
    constexpr size_t kShortestRun = 256;
    constexpr size_t kLongestRun = 1 << 20;
    const Tensor* matrix = std::ranges::upper_bound(tensors_, &bytes_[edge], {}, start_of)[-1];
    const size_t offset = &bytes_[edge] - start_of(matrix);
    if (matrix->shape.size() < 2 || offset >= matrix->bytes()) return nullptr;
    size_t row = matrix->row_bytes();
    // Packed formats give a block's bytes an axis of their own.
    if (matrix->shape.size() > 2 && row <= 2 * kZeroWindow) row *= matrix->shape.end()[-2];
    const bool has_rows = matrix->columns() > 1 || !matrix->name.ends_with(".weight");  // bitsandbytes has one column
    if (has_rows && (offset % row < kZeroWindow || offset % row + kZeroWindow > row)) return nullptr;

    const size_t reach = std::clamp(2 * row, kShortestRun, kLongestRun);
    ByteRun weights = bytes_.first(edge).last(std::min(reach, edge));
    ByteRun zeros = bytes_.subspan(edge, std::min(reach, bytes_.size() - edge));
    if (zeros_come_first) std::swap(weights, zeros);
    const bool is_dense = std::search_n(weights.begin(), weights.end(), kZeroWindow, std::byte{0}) == weights.end();
    return is_dense && zeros.size() >= kShortestRun && is_all_zeros(zeros) ? matrix : nullptr;
  }

  std::vector<const Tensor*> tensors_;
  ByteRun bytes_;
};

/// A GGUF file that is made to try out a header has no feed-forward weights in any layer, and few tokens' or none.
bool is_mock_up(const Checkpoint& file) {
  const Tensor* embedding = file.find(kEmbeddingName);
  if (embedding == nullptr || !has_zeros_at(*embedding, embedding->bytes() / 8)) return false;
  const auto is_feed_forward = [](const Tensor& tensor) { return has_in_name(tensor, {".ffn_up", ".ffn_gate_up"}); };
  const auto is_filled = [&](const Tensor& tensor) { return is_feed_forward(tensor) && !has_zeros_at(tensor, 0); };
  return std::ranges::any_of(file.tensors, is_feed_forward) && std::ranges::none_of(file.tensors, is_filled);
}

bool is_bare_header(const Checkpoint& file) {
  return std::ranges::all_of(
      file.tensors, [](const Tensor& tensor) { return tensor.name.starts_with("rope_") || has_zeros_at(tensor, 0); });
}

}  // namespace

void refuse_unfinished(std::span<const Checkpoint> files) {
  for (const Checkpoint& file : files) {
    const StoredWeights weights(file);
    const Tensor* damaged = weights.torn_matrix();
    const Tensor* norm = weights.blank_norm();
    // A download that has any weights does not skip every layer's feed-forward matrix and leave its norms.
    if (damaged == nullptr && files.size() == 1 && is_mock_up(file) && (norm == nullptr || is_bare_header(file))) {
      log::warning("{} has zeros in place of its weights, so its answers mean nothing", file.files[0]);
      return;
    }
    if (damaged == nullptr) damaged = norm != nullptr ? norm : weights.blank_end(files[0].metadata);
    if (damaged != nullptr) {
      throw Error(
          "{} is unfinished: tensor {} has zeros in place of weights; finish the download, or download it again",
          file.files[0], quote(damaged->name));
    }
    weights.forget();
  }
}

}  // namespace infer
