#include "quantize/quantizer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "formats/gguf.h"
#include "formats/gguf_layout.h"
#include "formats/transforms.h"
#include "quantize/backward/backward.h"
#include "quantize/budget.h"
#include "quantize/decode_time.h"
#include "quantize/encode.h"
#include "quantize/rescale.h"
#include "quantize/rounder.h"
#include "quantize/tensor_kinds.h"

namespace infer {
namespace {

/// Enough to show which inputs are loud.
constexpr size_t kRescalingChunks = 4;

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
}

void Quantizer::warn() const {
  warn_of_widths();
  const auto needs_importance = [](const Assignment& each) {
    return find_writable(each.encoding) && find_writable(each.encoding)->grid.book;
  };
  if (!options_.importance && !options_.will_calibrate && std::ranges::any_of(assignments_, needs_importance)) {
    log::warning("the IQ2 and IQ3 encodings lose much without --calibrate or --imatrix");
  }
}

/// An MTP head or an indexer, say, keeps the preset's encoding.
void Quantizer::fix_unmeasured() {
  const StagedModel staged(original_);
  const std::vector<bool> has_gradient = values_with_gradients(staged.graph);
  std::set<std::string> measured;
  for (const Stage& layer : layers_of(staged.graph)) {
    for (const Use& use : staged.uses(layer)) {
      if (has_gradient[index(use.pieces[0].output)]) measured.insert(use.name);
    }
  }
  for (size_t i = 0; i < assignments_.size(); ++i) {
    if (!measured.contains(source_.tensors[i].name)) assignments_[i].is_free = false;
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
  budget_bytes_ = file_bytes.value_or(UINT64_MAX);
  if (bits) {
    const uint64_t header = smallest_bytes_ - smallest.tensor_bytes();
    budget_bytes_ = std::min(budget_bytes_, header + static_cast<uint64_t>(*bits * smallest.parameters() / 8));
  }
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
  const std::string size = str("; the file will take {}, at {:.2f} bits a weight", human_bytes(gguf_bytes(planned)),
                               8.0 * planned.tensor_bytes() / planned.parameters());
  log::warning("some matrices have a width that their type cannot hold: {}{}", join(parts, ", "),
               options_.budget ? "" : size);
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

void Quantizer::calibrate(const Corpus& text, const SavedWork& saved, const Progress& progress) {
  SavedWork own = saved;
  if (rescales_) {
    std::set<std::string> free;
    for (size_t i = 0; i < assignments_.size(); ++i) {
      if (assignments_[i].is_free) free.insert(source_.tensors[i].name);
    }
    const Corpus sample = text.sample(kRescalingChunks);
    rescaled_.emplace(
        rescaled(original_, measure_importance(original_.network.graph, sample.chunks(), machine_, progress), free));
    own = own.after(std::span(sample.tokens)).after(join(std::vector(free.begin(), free.end()), " "));
  }
  calibration_.emplace(model(), text, options_.effort, options_.budget.has_value(), own, machine_, progress);
  if (options_.budget) spend_budget();
}

void Quantizer::round(const Progress& progress) {
  const StagedModel staged(model());
  std::map<std::string, const Writable*> targets;
  for (size_t i = 0; i < assignments_.size(); ++i) {
    const Tensor& tensor = model().checkpoint.tensors[i];
    const Writable* target = find_writable(assignments_[i].encoding);
    if (target != nullptr && target->encoding != tensor.encoding && std::ranges::count(staged.names, tensor.name) > 0)
      targets[tensor.name] = target;
  }
  rounded_ = calibration_->round(targets, progress);
}

void Quantizer::spend_budget() {
  const uint64_t alignment = gguf::alignment(source_.metadata);
  const std::map<std::string, std::vector<double>> costs = calibration_->costs();
  const std::map<std::string, double> reads = weights_read(model().network.graph);
  uint64_t left = budget_bytes_ - smallest_bytes_;
  std::vector<size_t> numbers;
  std::vector<std::vector<Encoding>> encodings;
  std::vector<std::vector<Offer>> offers;
  for (size_t number = 0; number < assignments_.size(); ++number) {
    const Tensor& matrix = source_.tensors[number];
    const std::vector<const Writable*> targets = targets_for(matrix);
    if (!assignments_[number].is_free || targets.empty()) continue;
    numbers.push_back(number);
    encodings.emplace_back();
    offers.emplace_back();
    const auto offer = [&](Encoding encoding, double cost) {
      const double read = reads.contains(matrix.name) ? reads.at(matrix.name) : 0;
      encodings.back().push_back(encoding);
      offers.back().push_back({round_up(bytes_as(matrix, encoding), alignment), cost, read * decode_time(encoding)});
    };
    offer(sixteen_bits_for(matrix), 0);
    for (size_t i = 0; i < targets.size(); ++i) offer(targets[i]->encoding, costs.at(matrix.name)[i]);
    left += round_up(bytes_as(matrix, assignments_[number].encoding), alignment);
  }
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
  if (rounded_ && rounded_->has(tensor.name)) {
    // Its file is open only while it is read.
    Tensor result{tensor.name, tensor.shape, encoding};
    result.reader = [&, saved = std::make_shared<Tensor>()](size_t first, size_t count, std::byte* out) {
      if (saved->shape.empty()) *saved = rounded_->load(tensor.name).tensors.at(0);
      saved->read_rows(first, count, out);
      if (first + count == tensor.rows()) *saved = {};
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
  for (size_t number = 0; number < result.tensors.size(); ++number) {
    const Tensor made = output_tensor(number);
    result.tensors[number] = made.view ? made : forgetting(made, {source_.tensors[number]});
  }
  return result;
}

}  // namespace infer
