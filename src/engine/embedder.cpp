// Packing texts into steps, and pooling their rows.
#include "infer/embedder.h"

#include <cmath>
#include <numeric>

#include "backend/cpu.h"
#include "base/rounded_math.h"
#include "engine/encoder_texts.h"
#include "engine/pass.h"
#include "engine/setup.h"
#include "sample/sampler.h"

namespace infer {
namespace {

EngineOptions embedder_options(const LoadedModel& model, EngineOptions options) {
  if (!model.network.encoder) throw UsageError("the model generates text; it is no embedding model or reranker");
  if (options.context_size > model.network.context_length)
    throw UsageError("the context size is {}, but this model knows only {} positions", options.context_size,
                     model.network.context_length);
  if (options.context_size == 0) options.context_size = model.network.encoder->max_tokens;
  if (options.batch_size == 0) options.batch_size = kDefaultBatch;
  if (!options.runtime) options.runtime = Runtime({.threads = options.threads});
  options.threads = options.runtime->threads();
  return options;
}

void normalize(std::vector<float>& vector) {
  constexpr double kLeastLength = 1e-12;
  const double squares =
      std::accumulate(vector.begin(), vector.end(), 0.0, [](double sum, double x) { return sum + x * x; });
  const double length = std::max(std::sqrt(squares), kLeastLength);
  for (float& x : vector) x = static_cast<float>(x / length);
}

void check_dimensions(const VectorOptions& options, const Embedder& embedder) {
  if (options.dimensions > embedder.dimensions())
    throw UsageError("{} dimensions were asked for, but the model has {}", options.dimensions, embedder.dimensions());
}

}  // namespace

class Embedder::Parts {
 public:
  Parts(std::shared_ptr<const LoadedModel> loaded, const EngineOptions& given)
      : model(std::move(loaded)),
        options(embedder_options(*model, given)),
        encoder(*model->network.encoder),
        texts(*model, options.context_size),
        share_(resources_of(*options.runtime), {model->weight_bytes(), model->bytes_to_read()}),
        layers_(model->network.graph, options, *options.runtime),
        head_(encoder.head, {.cache_type = "f32", .device = "cpu", .isa = options.isa}, *options.runtime) {
    const PreparedText one = {{0}};
    run({&one, 1}, nullptr);  // which shows a fault early, and settles the device
    options.device = layers_.device();
    options.isa = layers_.isa();
  }

  void require_reranker(bool is_wanted) const {
    if (encoder.ranks == is_wanted) return;
    throw UsageError("{}", is_wanted ? "the model gives embeddings; it is no reranker"
                                     : "the model is a reranker; it gives no embeddings");
  }

  /// The head's output for each text.
  std::vector<std::vector<float>> run(std::span<const PreparedText> all, const std::atomic<bool>* abandon) {
    std::vector<std::vector<float>> results;
    while (results.size() < all.size()) {
      size_t end = results.size() + 1;
      for (size_t rows = all[end - 1].tokens.size();
           end < all.size() && (rows += all[end].tokens.size()) <= options.batch_size;)
        ++end;
      const Resources::Turn turn(resources_of(*options.runtime), this);
      model->checkpoint.watch.check();
      const std::vector<float> outputs = step(all.first(end).subspan(results.size()), abandon);
      model->checkpoint.watch.check();
      if (outputs.empty()) break;
      if (!all_finite(outputs)) throw Error("the model's results are not finite; its weights are damaged");
      const size_t width = encoder.head.width(encoder.output);
      for (auto row = outputs.begin(); row != outputs.end(); row += width) results.emplace_back(row, row + width);
    }
    return results;
  }

  const std::shared_ptr<const LoadedModel> model;
  EngineOptions options;
  const Encoder& encoder;
  const EncoderTexts texts;

 private:
  /// Empty if it was abandoned.
  std::vector<float> step(std::span<const PreparedText> some, const std::atomic<bool>* abandon) {
    const size_t type_count = encoder.types ? model->network.graph.width(*encoder.types) : 0;
    Batch batch{.abandon = abandon};
    std::vector<float> types;
    for (const PreparedText& text : some) {
      const size_t first = batch.tokens.size();
      batch.segments.push_back({.first_row = first, .count = text.tokens.size(), .is_bidirectional = true});
      batch.tokens.insert(batch.tokens.end(), text.tokens.begin(), text.tokens.end());
      if (encoder.pooling != Pooling::mean)
        batch.outputs.push_back(encoder.pooling == Pooling::first ? first : batch.tokens.size() - 1);
      types.resize(batch.tokens.size() * type_count);
      for (size_t i = 0; type_count > 0 && i < text.tokens.size(); ++i)
        types[(first + i) * type_count + (i < text.second_start ? 0 : 1)] = 1;
    }
    if (!layers_.run(batch, encoder.types ? Pass::Given{{*encoder.types, types}} : Pass::Given{})) return {};
    std::vector<float> pooled = pooled_rows(batch);
    if (encoder.head.nodes().empty()) return pooled;
    Batch by_text{.tokens = std::vector<int32_t>(some.size()), .segments = {{.count = some.size()}}};
    head_.run(by_text, {{encoder.pooled, pooled}});
    const std::span<const float> outputs = head_.read(encoder.output);
    return {outputs.begin(), outputs.end()};
  }

  std::vector<float> pooled_rows(const Batch& batch) const {
    const std::span<const float> rows = layers_.read(model->network.logits);
    if (encoder.pooling != Pooling::mean) return {rows.begin(), rows.end()};
    const size_t width = encoder.head.width(encoder.pooled);
    std::vector<float> means(batch.segments.size() * width);
    for (float* mean = means.data(); const Segment& segment : batch.segments) {
      for (size_t row = segment.first_row; row < segment.first_row + segment.count; ++row)
        std::transform(mean, mean + width, &rows[row * width], mean, std::plus());
      mean =
          std::transform(mean, mean + width, mean, [&](float sum) { return sum / static_cast<float>(segment.count); });
    }
    return means;
  }

  Resources::Share share_;
  Pass layers_, head_;
};

Embedder::Embedder(const Model& model, const EngineOptions& options)
    : parts_(std::make_unique<Parts>(internals(model), options)) {}
Embedder::Embedder(Embedder&&) noexcept = default;
Embedder& Embedder::operator=(Embedder&&) noexcept = default;
Embedder::~Embedder() = default;

bool Embedder::ranks() const { return parts_->encoder.ranks; }
size_t Embedder::dimensions() const { return parts_->encoder.head.width(parts_->encoder.output); }
const EngineOptions& Embedder::options() const { return parts_->options; }

void Embedder::check(const VectorOptions& options, const TextOptions& text) const {
  prepare("a", text);
  check_dimensions(options, *this);
}

PreparedText Embedder::prepare(std::string_view text, const TextOptions& options) const {
  parts_->require_reranker(false);
  return parts_->texts.text(text, options);
}

PreparedText Embedder::prepare(std::span<const Token> tokens, bool truncates) const {
  parts_->require_reranker(false);
  return parts_->texts.tokens(tokens, truncates);
}

PreparedText Embedder::prepare_pair(std::string_view query, std::string_view document, bool truncates) const {
  parts_->require_reranker(true);
  return parts_->texts.pair(query, document, truncates);
}

std::vector<std::vector<float>> Embedder::embed(std::span<const PreparedText> texts, const VectorOptions& options,
                                                const std::atomic<bool>* abandon) {
  check_dimensions(options, *this);
  parts_->require_reranker(false);
  std::vector<std::vector<float>> vectors = parts_->run(texts, abandon);
  for (std::vector<float>& vector : vectors) finish(vector, options);
  return vectors;
}

void Embedder::finish(std::vector<float>& vector, const VectorOptions& options) const {
  if (options.dimensions != 0) vector.resize(options.dimensions);
  if (options.normalizes.value_or(parts_->encoder.normalizes)) normalize(vector);
}

std::vector<float> Embedder::score(std::span<const PreparedText> pairs, const std::atomic<bool>* abandon) {
  parts_->require_reranker(true);
  std::vector<float> scores;
  std::ranges::transform(parts_->run(pairs, abandon), std::back_inserter(scores),
                         [&](const std::vector<float>& output) {
                           return parts_->encoder.has_raw_score ? output[0] : 1 / (1 + math::exp(-output[0]));
                         });
  return scores;
}

}  // namespace infer
