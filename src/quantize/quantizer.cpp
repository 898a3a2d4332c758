#include "quantize/quantizer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "formats/gguf.h"
#include "formats/gguf_layout.h"
#include "quantize/budget.h"
#include "quantize/encode.h"
#include "quantize/rescale.h"

namespace infer {
namespace {

/// Enough to show which inputs are loud.
constexpr size_t kRescalingChunks = 4;

std::vector<const Writable*> targets_for(const Tensor& matrix) {
  std::vector<const Writable*> targets;
  for (const Writable& target : writables()) {
    if (matrix.columns() % target.grid.block == 0) targets.push_back(&target);
  }
  return targets;
}

/// The 16 bits that lose least.
Encoding sixteen_bits_for(const Tensor& matrix) {
  return matrix.encoding == Encoding::bf16 ? Encoding::bf16 : Encoding::f16;
}

uint64_t bytes_as(const Tensor& tensor, Encoding encoding) {
  return tensor.rows() * info(encoding).bytes(tensor.columns());
}

/// The label of a mix that has no name: the preset whose usual encoding holds the most weights.
uint32_t file_type_of(const Checkpoint& checkpoint) {
  std::map<Encoding, uint64_t> weights;
  for (const Tensor& tensor : checkpoint.tensors) weights[tensor.encoding] += tensor.weights();
  return std::ranges::max(presets(), {}, [&](const Preset& preset) { return weights[preset.usual]; }).file_type;
}

}  // namespace

Quantizer::Quantizer(const LoadedModel& model, Options options, Machine& machine)
    : original_(model),
      source_(model.checkpoint),
      options_(std::move(options)),
      machine_(machine),
      assignments_(assign(source_, options_.recipe, options_.importance || options_.will_calibrate)) {
  for (const Tensor& tensor : source_.tensors)
    if (!is_table_of_experts(tensor)) refuse_unreadable(tensor);
  if (options_.budget) fix_unmeasured();
  rescales_ = options_.budget && options_.may_rescale;  // its key counts towards the smallest file
  if (options_.budget) take_smallest();
  rescales_ = rescales_ && is_worth_rescaling();
  if (!options_.allows_requantizing) refuse_requantizing();
  warn_of_widths();
  const auto needs_importance = [](const Assignment& each) {
    return find_writable(each.encoding) && find_writable(each.encoding)->grid.book;
  };
  if (!options_.importance && !options_.will_calibrate && std::ranges::any_of(assignments_, needs_importance)) {
    log::warning("the IQ2 and IQ3 encodings lose much without --calibrate or --imatrix");
  }
}

/// An MTP head, say, keeps the preset's encoding.
void Quantizer::fix_unmeasured() {
  const std::vector<std::string> measured = calibrated_names(original_);
  for (size_t i = 0; i < assignments_.size(); ++i) {
    if (std::ranges::count(measured, source_.tensors[i].name) == 0) assignments_[i].is_free = false;
  }
}

void Quantizer::take_smallest() {
  for (size_t i = 0; i < assignments_.size(); ++i) {
    if (!assignments_[i].is_free) continue;
    const std::vector<const Writable*> targets = targets_for(source_.tensors[i]);
    assignments_[i].encoding = assignments_[i].wanted =
        targets.empty() ? sixteen_bits_for(source_.tensors[i]) : targets[0]->encoding;
  }
  const Checkpoint smallest = outline();
  smallest_bytes_ = gguf_bytes(smallest);
  const auto& [file_bytes, bits] = *options_.budget;
  budget_bytes_ =
      file_bytes ? *file_bytes
                 : smallest_bytes_ - smallest.tensor_bytes() + static_cast<uint64_t>(*bits * smallest.parameters() / 8);
  if (smallest_bytes_ <= budget_bytes_) return;
  throw Error("the budget is too small: the smallest file is {} bytes ({}), at {:.3f} bits a weight", smallest_bytes_,
              human_bytes(smallest_bytes_), std::ceil(8000.0 * smallest.tensor_bytes() / smallest.parameters()) / 1000);
}

void Quantizer::refuse_requantizing() const {
  for (size_t i = 0; i < assignments_.size(); ++i) {
    const Tensor& tensor = source_.tensors[i];
    const Encoding encoding = assignments_[i].encoding;
    const bool is_undecided = options_.budget && assignments_[i].is_free;
    const bool is_rounded = is_undecided || (!info(encoding).is_float() && encoding != tensor.encoding);
    if (!is_rounded || (info(tensor.encoding).is_float() && source_.packing.empty())) continue;
    throw Error(
        "{} is {} already, and rounding it again loses more; start from the float model, or add --allow-requantize",
        source_.packing.empty() ? tensor.name : "the model",
        source_.packing.empty() ? info(tensor.encoding).name : source_.packing);
  }
}

void Quantizer::warn_of_widths() const {
  std::map<std::pair<Encoding, Encoding>, size_t> counts;
  for (const Assignment& each : assignments_) {
    if (each.encoding != each.wanted) ++counts[{each.wanted, each.encoding}];
  }
  if (counts.empty()) return;
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [pair, count] : counts)
    parts.push_back(str("{} as {} instead of {}", count, info(pair.second).name, info(pair.first).name));
  const Checkpoint planned = outline();
  log::warning(
      "some matrices have a width that their type cannot hold: {}; the file will take {}, at {:.2f} bits a weight",
      join(parts, ", "), human_bytes(gguf_bytes(planned)), 8.0 * planned.tensor_bytes() / planned.parameters());
}

uint64_t Quantizer::file_bytes() const {
  return options_.budget ? std::min(budget_bytes_, smallest_bytes_ + 2 * source_.parameters()) : gguf_bytes(outline());
}

/// Not if the budget holds every free matrix in 16 bits.
bool Quantizer::is_worth_rescaling() const {
  uint64_t bytes = smallest_bytes_;
  for (size_t i = 0; i < assignments_.size(); ++i) {
    const Tensor& tensor = source_.tensors[i];
    if (assignments_[i].is_free) bytes += bytes_as(tensor, Encoding::f16) - bytes_as(tensor, assignments_[i].encoding);
  }
  return bytes > budget_bytes_;
}

Checkpoint Quantizer::outline() const {
  Checkpoint planned{.format = "gguf", .metadata = source_.metadata, .watch = source_.watch};
  for (size_t i = 0; i < assignments_.size(); ++i)
    planned.tensors.push_back({source_.tensors[i].name, source_.tensors[i].shape, assignments_[i].encoding});
  Metadata& metadata = planned.metadata;
  metadata.set("general.file_type", options_.budget ? file_type_of(planned) : options_.recipe.preset->file_type);
  metadata.set("general.quantization_version", uint32_t{2});
  if (rescales_) metadata.set(kRescaledKey, true);
  for (const char* key : {"file", "dataset", "entries_count", "chunks_count"})
    metadata.erase(str("quantize.imatrix.{}", key));
  if (const std::optional<Importance>& importance = options_.importance) {
    metadata.set("quantize.imatrix.file", options_.importance_name);
    metadata.set("quantize.imatrix.dataset", importance->dataset);
    metadata.set("quantize.imatrix.entries_count", static_cast<uint32_t>(importance->mean_squares.size()));
    metadata.set("quantize.imatrix.chunks_count", static_cast<uint32_t>(importance->chunks));
  }
  return planned;
}

std::vector<size_t> Quantizer::order() const {
  std::vector<size_t> numbers(source_.tensors.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  if (!calibration_) return numbers;
  std::map<std::string_view, size_t> places;  // the rest go first
  for (const std::string& name : calibration_->order()) places.emplace(name, places.size() + 1);
  std::ranges::stable_sort(numbers, {}, [&](size_t number) { return places[source_.tensors[number].name]; });
  return numbers;
}

void Quantizer::calibrate(const Corpus& text, const Progress& progress) {
  if (rescales_) {
    std::set<std::string> free;
    for (size_t i = 0; i < assignments_.size(); ++i) {
      if (assignments_[i].is_free) free.insert(source_.tensors[i].name);
    }
    const Corpus sample = text.sample(kRescalingChunks);
    rescaled_.emplace(
        rescaled(original_, measure_importance(original_.network.graph, sample.chunks(), machine_, progress), free));
  }
  const uint64_t available = available_memory();
  const uint64_t spare = left_after(available, sensitivity_bytes(model().network));
  const Calibration::Options keeping = {.kept_bytes = options_.budget ? spare / 2 : 0};
  calibration_.emplace(model(), text.chunks(), machine_, keeping, progress);
  if (options_.budget) spend_budget(progress);
}

void Quantizer::spend_budget(const Progress& progress) {
  const uint64_t alignment = gguf::alignment(source_.metadata);
  uint64_t left = budget_bytes_ - smallest_bytes_;
  std::vector<size_t> numbers;
  std::vector<std::vector<Encoding>> encodings;
  std::vector<std::vector<Offer>> offers;
  uint64_t done = 0;
  for (const size_t number : order()) {
    const Tensor& matrix = source_.tensors[number];
    progress("choosing types", std::exchange(done, done + matrix.weights()), source_.parameters());
    const std::vector<const Writable*> targets = targets_for(matrix);
    if (!assignments_[number].is_free || targets.empty()) continue;
    const std::vector<double> costs = calibration_->costs(model().checkpoint.tensors[number], targets);
    numbers.push_back(number);
    encodings.push_back({sixteen_bits_for(matrix)});
    offers.push_back({{round_up(bytes_as(matrix, sixteen_bits_for(matrix)), alignment), 0}});
    for (size_t i = 0; i < targets.size(); ++i) {
      encodings.back().push_back(targets[i]->encoding);
      offers.back().push_back({round_up(bytes_as(matrix, targets[i]->encoding), alignment), costs[i]});
    }
    left += round_up(bytes_as(matrix, assignments_[number].encoding), alignment);
  }
  progress("choosing types", done, done);
  const std::vector<size_t> choices = spend(offers, left);
  double total = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    assignments_[numbers[i]].encoding = encodings[i][choices[i]];
    total += offers[i][choices[i]].cost;
  }
  log::debug("the estimated KL divergence is {:.4f}", total);
  if (const uint64_t bytes = gguf_bytes(outline()); bytes < budget_bytes_ - budget_bytes_ / 100) {
    log::warning("the file takes only {} of the {} allowed, since no larger encoding fits or helps", human_bytes(bytes),
                 human_bytes(budget_bytes_));
  }
}

Tensor Quantizer::output_tensor(size_t number) {
  const Tensor& tensor = model().checkpoint.tensors[number];
  const Encoding encoding = assignments_[number].encoding;
  if (is_table_of_experts(tensor)) return tensor;
  if (info(encoding).is_float() || encoding == tensor.encoding) return checked(encoded(tensor, encoding));
  const Writable& target = *find_writable(encoding);
  if (calibration_ && std::ranges::count(calibration_->order(), tensor.name) > 0) {
    // It is made when the first row is read, and dropped after the last.
    Tensor result{tensor.name, tensor.shape, encoding};
    result.reader = [&, made = std::make_shared<Tensor>()](size_t first, size_t count, std::byte* out) {
      if (made->shape.empty()) *made = calibration_->rounded(tensor, target);
      made->read_rows(first, count, out);
      if (first + count == tensor.rows()) *made = {};
    };
    return result;
  }
  const std::vector<float> squares = options_.importance && options_.importance->mean_squares.contains(tensor.name)
                                         ? options_.importance->mean_squares.at(tensor.name)
                                         : guessed_squares(original_.network.graph, tensor.name);
  return rounded_by_squares(tensor, target, squares, machine_);
}

Checkpoint Quantizer::result() {
  Checkpoint result = outline();
  result.tensors.clear();
  for (const size_t number : order()) result.tensors.push_back(output_tensor(number));
  return result;
}

}  // namespace infer
