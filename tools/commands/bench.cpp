// infer bench: tokens a second, through the same engine as every other command.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backend/cpu.h"
#include "backend/gpu.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/stopwatch.h"
#include "base/strings.h"
#include "library/facts.h"
#include "library/profile.h"
#include "library/random_model.h"
#include "tools/commands/commands.h"
#include "tools/commands/selftest.h"
#include "tools/flags/machine_flags.h"
#include "tools/flags/model_source.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

/// Evaluates `prompt` tokens, or generates `generated`, after `depth` that are in the cache.
struct Test {
  size_t prompt, generated, depth;
};

std::vector<size_t> parse_list(std::string_view flag, const std::string& text) {
  std::vector<size_t> numbers;
  for (const std::string_view item : split(text, ',')) parse_value(flag, std::string(item), numbers);
  if (std::ranges::max(numbers) > INT32_MAX) throw UsageError("{} is out of range for {}", quote(text), flag);
  return numbers;
}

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
  std::vector<double> measure(const Test& test, size_t repetitions) {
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

struct BenchPlan {
  std::vector<Test> tests;
  size_t repetitions = 5;
  bool json = false;
  bool all_logits = false;
  bool profile = false;
  Residence residence;
};

/// Prints each result as it comes, unless JSON is wanted.
Json run_tests(const Model& mapped, EngineOptions options, const BenchPlan& plan,
               std::optional<double> copy_rate = {}) {
  size_t longest = 0;
  for (const Test& test : plan.tests)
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
  for (const Test& test : plan.tests) {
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

/// Without a model, it takes Llama 3.1 8B's shape if the device has room for that, and otherwise Llama 3.2 1B's.
void report_on(const std::optional<GpuInfo>& info, const std::string& name, EngineOptions options,
               const BenchPlan& plan) {
  options.device = info ? info->id() : "cpu";
  if (info) print(str("\n{}: {}; {}; {}\n", info->id(), info->name, human_bytes(info->bytes), info->driver));
  const std::optional<double> copy_rate = print_selftest(info, options.isa, true);
  const bool has_room = info && info->kind != GpuInfo::Kind::software && Gpu(*info).free_bytes() > 7'000'000'000;
  const char* const shape = has_room ? "llama-3.1-8b" : "llama-3.2-1b";
  const Model model = name.empty() ? model_of(random_checkpoint(shape, "Q4_K_M")) : Model(fetch_model(name));
  print(name.empty() ? str("Random Q4_K_M weights in the shape of {}:\n", shape)
                     : str("{}:\n", printable(std::filesystem::path(name).filename().string())));
  run_tests(model, options, plan, copy_rate);
}

/// Of each real GPU, or else of the CPU. A device that fails does not end the report.
void report(const std::string& name, const EngineOptions& options, const BenchPlan& plan) {
  if (plan.json) throw UsageError("--report is text for pasting, so it takes no --json");
  if (options.device != "auto" && options.device != "cpu" && !names_gpu(options.device))
    throw UsageError("{}", no_such_device(options.device));
  std::vector<std::optional<GpuInfo>> devices;
  if (options.device == "auto") std::ranges::copy(real_gpus(), std::back_inserter(devices));
  for (const std::string_view id : split(options.device, ',')) {
    if (names_gpu(id)) devices.emplace_back(find_gpu(id));
  }
  if (devices.empty()) devices.emplace_back();
  if (!name.empty()) fetch_model(name);
  print(str("infer {}; the CPU has {} with {}\n", INFER_VERSION, count_of(usable_cores(), "thread"),
            choose_instruction_set(options.isa)));
  size_t failed = 0;
  for (const std::optional<GpuInfo>& device : devices) {
    try {
      report_on(device, name, options, plan);
    } catch (const Error& error) {
      print(str("It failed: {}\n", error.what()));
      ++failed;
    }
  }
  if (failed > 0) throw Error("{} failed; please send us this report", count_of(failed, "device"));
}

}  // namespace

void bench_command(Flags& flags) {
  std::string name;
  std::string prompts = "512";
  std::string generated = "128";
  std::string depths;
  bool is_report = false;
  BenchPlan plan;
  EngineOptions options{.speculate = false};
  add_model_flag(flags, name);
  flags.add("-p,--n-prompt N,...", prompts, "Prompt tokens to evaluate; 0 skips the test (512)");
  flags.add("-n,--n-gen N,...", generated, "Tokens to generate; 0 skips the test (128)");
  flags.add("-d,--n-depth N,...", depths, "Tokens in the cache before each test (0, and in a report also 4096)");
  flags.add("-r,--repetitions N", plan.repetitions, "Runs of each test (5)");
  flags.add("--all-logits", plan.all_logits, "Compute logits for every prompt token, as when checking a draft");
  flags.add("--profile", plan.profile, "Show where the time of a step goes, by op");
  flags.add("--json", plan.json, "Print one JSON array");
  flags.add("--report", is_report, "For each GPU, its self-test and its speeds, to paste. It needs no model");
  add_machine_flags(flags, options, plan.residence);
  if (!flags.parse("infer bench -m model.gguf -p 512 -n 128 -d 0,4096")) return;
  if (plan.repetitions == 0) throw UsageError("-r must be at least 1");
  if (depths.empty()) depths = is_report ? "0,4096" : "0";

  std::vector<Test>& tests = plan.tests;
  for (const size_t depth : parse_list("-d", depths)) {
    for (const size_t count : parse_list("-p", prompts)) tests.push_back({count, 0, depth});
    for (const size_t count : parse_list("-n", generated)) tests.push_back({0, count, depth});
  }
  std::erase_if(tests, [](const Test& test) { return test.prompt + test.generated == 0; });
  if (tests.empty()) throw UsageError("-p 0 and -n 0 leave nothing to measure");
  if (is_report) return report(name, options, plan);
  const Json results = run_tests(Model(fetch_model(name)), options, plan);
  if (plan.json) print_json(results);
}

}  // namespace infer::cli
