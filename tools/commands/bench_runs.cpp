#include "tools/commands/bench_runs.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backend/gpu.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/stopwatch.h"
#include "library/facts.h"
#include "library/profile.h"
#include "tools/flags/machine_flags.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

Json describe(const std::vector<OpProfile>& profiles) {
  Json ops = Json::array();
  for (const OpProfile& op : profiles) {
    ops.push_back({{"op", op.name},
                   {"ms", op.seconds * 1e3},
                   {"gb_per_s", op.bytes / op.seconds / 1e9},
                   {"gmac_per_s", op.multiply_adds / op.seconds / 1e9}});
  }
  return ops;
}

void print_profile(const Json& ops) {
  double total = 0;
  for (const Json& op : ops) total += op["ms"].get<double>();
  std::string text = str("\n  {:44}{:>10}{:>8}{:>8}{:>8}\n", "op", "ms a step", "share", "GB/s", "GMAC/s");
  for (const Json& op : ops) {
    const double ms = op["ms"];
    text += str("  {:44}{:10.3f}{:7.1f}%{:8.1f}{:8.1f}\n", op["op"].get<std::string>(), ms, 100 * ms / total,
                op["gb_per_s"].get<double>(), op["gmac_per_s"].get<double>());
  }
  print(text + "\n");
}

/// A first step maps every other weight, but only the experts that it chooses.
void map_experts(const Checkpoint& checkpoint) {
  for (const Tensor& tensor : checkpoint.tensors) {
    if (tensor.shape.size() < 3 || !tensor.view) continue;
    const volatile std::byte* bytes = tensor.view.get();
    for (size_t at = 0, end = tensor.bytes(); at < end; at += memory_page_bytes()) {
      [[maybe_unused]] const std::byte read = bytes[at];
    }
  }
}

class Bench {
 public:
  Bench(Engine& engine, size_t vocabulary, bool all_logits)
      : engine_(engine), vocabulary_(vocabulary), all_logits_(all_logits) {}

  /// The rate of each repetition, after a step that maps the weights and fills the cache to the test's depth.
  std::vector<double> measure(const BenchTest& test, size_t repetitions) {
    std::vector<Token> context(test.depth);
    for (Token& token : context) token = random_token();
    run(context, 1, 0);
    std::vector<double> rates;
    while (rates.size() < repetitions) {
      const double seconds = run(context, std::max<size_t>(test.prompt, 1), test.generated);
      rates.push_back(static_cast<double>(test.prompt + test.generated) / seconds);
    }
    return rates;
  }

 private:
  Token random_token() { return static_cast<Token>(random_() % vocabulary_); }

  double run(std::vector<Token> prompt, size_t added, size_t generated) {
    prompt.push_back(static_cast<Token>(runs_++ % vocabulary_));  // so that no earlier run is found in the cache
    for (size_t i = 1; i < added; ++i) prompt.push_back(random_token());
    Request request{.prompt = prompt, .sampling = {.temperature = 0}, .max_tokens = generated, .ignore_eos = true};
    if (all_logits_) request.on_logits = [](size_t /*position*/, std::span<const float> /*logits*/) {};
    request.logits_from = prompt.size() - added;
    engine_.submit(std::move(request));
    const Stopwatch stopwatch;
    while (!engine_.idle()) engine_.step();
    return stopwatch.seconds();
  }

  Engine& engine_;
  size_t vocabulary_;
  bool all_logits_;
  size_t runs_ = 0;
  std::minstd_rand random_;
};

}  // namespace

Json run_bench(const Model& mapped, EngineOptions options, const BenchPlan& plan, std::optional<double> copy_rate) {
  size_t longest = 0;
  for (const BenchTest& test : plan.tests)
    longest = std::max(longest, test.depth + std::max<size_t>(test.prompt, 1) + test.generated);
  options.context_size = longest;
  options.fills_cache = false;
  const Model model = made_resident(mapped, plan.residence, options);
  Engine engine(model, options);
  options = engine.options();
  if (options.context_size < longest) throw Error("the tests need a cache of {} tokens; raise --cache-size", longest);
  const bool has_experts_on_cpu = !names_gpu(options.device) || options.cpu_experts || options.cpu_experts_in;
  if (has_experts_on_cpu && bytes_to_read(model) < available_memory()) map_experts(checkpoint_of(model));
  Bench bench(engine, token_count(model), plan.all_logits);
  const auto step_bytes = static_cast<double>(bytes_of_a_step(model));

  log::info("{} on {}", count_of(options.threads, "thread"), backend_name(options));
  if (!plan.json) {
    print(str("{:>8}{:>10}{:>8}{:>22}{:>8}{}\n", "prompt", "generate", "depth", "tokens/s", "GB/s",
              copy_rate ? "  of a copy" : ""));
  }
  Json results = Json::array();
  for (const BenchTest& test : plan.tests) {
    const std::vector<double> rates = bench.measure(test, plan.repetitions);
    if (engine.options().device != options.device)
      throw Error("{} was lost, so its speed is not known", options.device);
    const double mean = std::accumulate(rates.begin(), rates.end(), 0.0) / plan.repetitions;
    double squares = 0;
    for (const double rate : rates) squares += (rate - mean) * (rate - mean);
    const double deviation = plan.repetitions > 1 ? std::sqrt(squares / (plan.repetitions - 1)) : 0;
    const size_t steps = test.generated + divide_up(test.prompt, options.batch_size);
    const double bandwidth = step_bytes * steps * mean / (test.prompt + test.generated) / 1e9;
    results.push_back({{"n_prompt", test.prompt},
                       {"n_gen", test.generated},
                       {"n_depth", test.depth},
                       {"avg_ts", mean},
                       {"stddev_ts", deviation},
                       {"samples_ts", rates},
                       {"gb_per_s", bandwidth},
                       {"backend", options.device},
                       {"isa", options.isa},
                       {"n_threads", options.threads}});
    if (plan.profile) {
      const size_t tokens = std::clamp<size_t>(test.prompt, 1, options.batch_size);
      const size_t depth = test.depth + (test.prompt + test.generated - tokens) / 2;
      results.back()["profile"] = describe(profile_step(model, options, {tokens, depth, plan.all_logits}, steps));
    }
    if (plan.json) continue;
    print(str("{:8}{:10}{:8}{:>22}{:8.1f}{}\n", test.prompt, test.generated, test.depth,
              str("{:.2f} ± {:.2f}", mean, deviation), bandwidth,
              copy_rate && test.generated > 0 ? str("{:10.0f}%", 100 * bandwidth * 1e9 / *copy_rate) : ""));
    if (plan.profile) print_profile(results.back()["profile"]);
  }
  return results;
}

}  // namespace infer::cli
