#include "backend/gpu_sample.h"

#include <cmath>
#include <numeric>
#include <sstream>

#include "backend/cpu.h"
#include "backend/gpu/records.h"
#include "base/log.h"
#include "base/memory.h"
#include "graph/costs.h"

namespace infer {
namespace {

/// More than a CPU's caches hold.
constexpr uint64_t kSampleBytes = 512 << 20;
/// Rounding errors grow from layer to layer.
constexpr size_t kComparedLayers = 4;
/// The self-test has narrower layers.
constexpr size_t kLeastComparedWidth = 512;
constexpr std::array<size_t, 3> kPromptLengths = {70, 33, 25};
constexpr size_t kSampleTokens = 128;

/// Of the best run, once the device has had time to wake up.
double best_seconds(const auto& work) {
  double best = INFINITY;
  const Stopwatch all;
  for (size_t runs = 0; runs < 2 || (all.seconds() < 0.25 && runs < 100); ++runs) {
    const Stopwatch one;
    work();
    best = std::min(best, one.seconds());
  }
  return best;
}

/// The two sides round differently, which changes a row by a few hundredths. Where two experts nearly tie it may change
/// more, so a few rows may be far off.
bool rows_agree(std::span<const float> found, std::span<const float> right, size_t width) {
  size_t far_off = 0;
  for (size_t first = 0; first < right.size(); first += width) {
    double error = 0;
    double size = 0;
    for (size_t i = first; i < first + width; ++i) {
      error += std::pow(double{found[i]} - right[i], 2);
      size += std::pow(double{right[i]}, 2);
    }
    if (std::isfinite(size) && !(error <= size / 16)) ++far_off;
  }
  return far_off <= right.size() / width / 8;
}

}  // namespace

struct GpuSample::Layers {
  explicit Layers(const GpuSample& of) : sample(of), limits(of.limits_) {
    limits.most_tokens = limits.most_outputs = kSampleTokens;
    std::vector<uint64_t> bytes(of.whole_.layers() + 2);
    for (const Graph::Node& node : of.whole_.nodes()) bytes[node.layer] += stored_bytes(node.op);
    for (uint64_t sum = 0; count < of.whole_.layers() && (count == 0 || sum + bytes[count + 1] <= kSampleBytes);)
      sum += bytes[++count];
    graph = of.whole_.part([&](size_t n) { return of.whole_.nodes()[n].layer <= count; });
    for (const Graph::Node& node : graph.nodes()) {
      if (node.layer <= kComparedLayers) compared = node.outputs.back();
      const auto* embed = std::get_if<Embed>(&node.op);
      if (embed != nullptr && embed->by_position && embed->table.rows() < kSampleTokens) count = 0;
      if (embed != nullptr && !embed->by_position) vocabulary = std::min(vocabulary, embed->table.rows());
      if (node.layer == 0) continue;
      stored += stored_bytes(node.op);
      read += matrix_bytes(node.op);
      shapes += str("{} {} {};", node.op.index(), graph.width(node.outputs[0]), stored_bytes(node.op));
    }
    if (count > 0) graph.keep(compared);
  }

  std::string key(std::string_view what, const Gpu& gpu) const {
    return str("{} of layers {:x}, cache {}; {}", what, std::hash<std::string>()(shapes),
               static_cast<int>(limits.cache), gpu.arithmetic());
  }

  /// False if the memory was short. The work needs the model, so it runs in this process, and a fault that ends it is
  /// remembered for the next.
  bool try_on(const Gpu& gpu, const auto& work) const {
    const CrashNote note = gpu::remember_on_crash(key("the results", gpu), "crashed on this model's first layers");
    try {
      return has_memory_for(work);
    } catch (const GpuLost& loss) {
      gpu::remember(key("the results", gpu), loss.complaint());
      throw;
    }
  }

  /// The embedding stays on the CPU, which saves uploading it.
  std::unique_ptr<Backend> backend(const Gpu& gpu, size_t device) const {
    const Placer placer = {.graph = graph, .options = limits, .largest_tensor = gpu.info().largest_tensor};
    const Placement placement = placer.from_layer(device == 0 ? 1 : SIZE_MAX);
    const auto pool = std::make_shared<ThreadPool>(sample.threads_);
    std::unique_ptr<Backend> made = make_split_backend(
        graph, device == kOffloaded ? placer.with_offloading(placement) : placement,
        [&](const Graph& part, size_t side) {
          if (side == kOnCpu) return make_cpu_backend(part, limits, sample.isa_, pool);
          return side == kOffloaded ? gpu.make_offloading_backend(part, limits, pool) : gpu.make_backend(part, limits);
        });
    made->reserve_pages({pages.size(), pages.size(), kPromptLengths.size()});
    return made;
  }

  /// So many tokens of each sequence: from its start, or in decoding from this far after its prompt.
  std::span<const float> step(Backend& backend, Phase phase, std::span<const size_t> counts, size_t after = 0) const {
    Batch batch{.phase = phase};
    for (uint32_t i = 0; i < counts.size(); ++i) {
      const size_t position = phase == Phase::decode ? kPromptLengths[i] + after : 0;
      batch.segments.push_back(
          {batch.tokens.size(), counts[i], position, std::span(pages).subspan(size_t{2} * i, 2), {}, i});
      batch.segments.back().is_bidirectional = !limits.keeps_cache;
      for (size_t t = 0; t < counts[i]; ++t)
        batch.tokens.push_back(static_cast<int32_t>((batch.tokens.size() + after + 1) * 7919 % vocabulary));
    }
    batch.outputs.resize(batch.tokens.size());
    std::iota(batch.outputs.begin(), batch.outputs.end(), 0);
    for (const Value value : graph.splits().front().given)
      backend.write(value, std::vector<float>(batch.tokens.size() * graph.width(value), 1));
    backend.step(batch);
    return backend.read(compared);
  }

  /// The prompts' rows, and then those of steps of six tokens and of one.
  std::array<std::vector<float>, 2> results(Backend& backend) const {
    std::array<std::vector<float>, 2> rows;
    const auto add = [&](size_t which, std::span<const float> more) {
      rows[which].insert(rows[which].end(), more.begin(), more.end());
    };
    add(0, step(backend, Phase::prefill, kPromptLengths));
    if (!limits.keeps_cache) return rows;
    add(1, step(backend, Phase::decode, std::array<size_t, 3>{2, 2, 2}));
    for (size_t after = 2; after < 4; ++after) add(1, step(backend, Phase::decode, kOneToken, after));
    return rows;
  }

  /// Of decoding and of prefill. An encoder has the second twice.
  std::pair<double, double> rates(Backend& backend) const {
    const double prefill = kSampleTokens * read / best_seconds([&] { step(backend, Phase::prefill, kPromptLengths); });
    return {limits.keeps_cache ? read / best_seconds([&] { step(backend, Phase::decode, kOneToken); }) : prefill,
            prefill};
  }

  static constexpr std::array<size_t, 1> kOneToken = {1};
  const GpuSample& sample;
  BackendOptions limits;
  size_t count = 0;
  Graph graph;
  Value compared{};
  size_t vocabulary = INT32_MAX;
  double stored = 0;
  double read = 0;  ///< by a token
  std::string shapes;
  std::array<uint32_t, 2 * kPromptLengths.size()> pages = {0, 1, 2, 3, 4, 5};
};

size_t Speeds::tokens_worth_offloading(uint64_t stored, uint64_t read, size_t most) const {
  constexpr double kClearGain = 1.25;
  for (size_t tokens = 2 * kPageTokens; tokens <= most; tokens *= 2) {
    const double work = 1.0 * tokens * read;
    if (kClearGain * (stored / upload + work / gpu_prefill) < work / cpu_prefill) return tokens;
  }
  return 0;
}

GpuSample::GpuSample(const Graph& whole, const BackendOptions& limits, std::string isa, size_t threads)
    : whole_(whole), limits_(limits), isa_(std::move(isa)), threads_(threads) {}

std::string GpuSample::verdict(const Gpu& gpu) const {
  const Layers layers(*this);
  if (const std::optional<std::string> known = gpu::recall_verdict(layers.key("the results", gpu))) return *known;
  if (layers.count == 0 || layers.graph.width(layers.compared) < kLeastComparedWidth) return std::string(gpu::kPassed);
  log::info("comparing {} with the CPU, once for this kind of model", gpu.info().name);
  std::string_view found = gpu::kPassed;
  try {
    layers.try_on(gpu, [&] {
      const auto rows = layers.results(*layers.backend(gpu, 0));
      const auto right = layers.results(*layers.backend(gpu, kOnCpu));
      const size_t width = layers.graph.width(layers.compared);
      if (!rows_agree(rows[0], right[0], width) || !rows_agree(rows[1], right[1], width))
        found = "gives wrong results on this model's first layers";
      gpu::remember(layers.key("the results", gpu), found);
    });
  } catch (const GpuLost& loss) {
    return std::string(loss.complaint());
  }
  return std::string(found);
}

std::optional<Speeds> GpuSample::speeds(const Gpu& gpu) const {
  const Layers layers(*this);
  if (layers.count == 0 || layers.read == 0) return std::nullopt;
  const std::string key = layers.key(str("beside {} threads of {}, the speeds", threads_, isa_), gpu);
  Speeds found{};
  std::istringstream recalled(gpu::recall(key).value_or(""));
  if (recalled >> found.cpu_decode >> found.gpu_decode >> found.cpu_prefill >> found.gpu_prefill >> found.upload)
    return found;
  log::info("timing {} and the CPU, once for this kind of model", gpu.info().name);
  const bool fits = layers.try_on(gpu, [&] {
    std::tie(found.cpu_decode, found.cpu_prefill) = layers.rates(*layers.backend(gpu, kOnCpu));
    std::tie(found.gpu_decode, found.gpu_prefill) = layers.rates(*layers.backend(gpu, 0));
    const std::unique_ptr<Backend> offloading = layers.backend(gpu, kOffloaded);
    found.upload = layers.stored / best_seconds([&] { layers.step(*offloading, Phase::offloaded, Layers::kOneToken); });
  });
  if (!fits) return std::nullopt;
  gpu::remember(key, str("{} {} {} {} {}", found.cpu_decode, found.gpu_decode, found.cpu_prefill, found.gpu_prefill,
                         found.upload));
  return found;
}

}  // namespace infer
