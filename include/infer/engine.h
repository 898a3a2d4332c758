// Generating from a model, for any number of requests at once.
// On one device, a request's result is the same bits whatever the threads, the batch size and the other requests.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "infer/constraint.h"
#include "infer/model.h"
#include "infer/runtime.h"
#include "infer/sampling.h"

namespace infer {

/// A zero chooses the default.
struct EngineOptions {
  size_t context_size = 0;          ///< tokens in each sequence; the model's trained context
  size_t batch_size = 0;            ///< tokens in a step; 512
  size_t threads = 0;               ///< the physical cores, within affinity and container quota
  uint64_t cache_size = 0;          ///< the most bytes for all sequences' cache; half of what is free after the weights
  std::string cache_type = "auto";  ///< 16 bits in the device's fastest form; or "f16", "q8_0", "q4_0", "f32"
  std::string device = "auto";      ///< or "cpu", "reference", "cuda", "vulkan", "metal", "cuda:1", "cuda:0,cuda:2"
  std::string isa = "auto";         ///< or an instruction set that `infer devices` lists, such as "avx2"

  /// Check several draft tokens in a step that has room for them. The result stays exactly the same.
  bool speculate = true;
  /// Drafts come from earlier text, from the model's own MTP head, and from this smaller model with the same
  /// vocabulary.
  std::optional<Model> draft_model;

  /// With a GPU, how many of the last layers run on it. Default: as many as fit.
  std::optional<size_t> gpu_layers;
  /// On a GPU whose self-test finds that drafting changes the rounding, it needs this or a draft model too.
  bool speculate_on_gpu = false;
  /// With a GPU, a mixture's experts stay on the CPU.
  bool cpu_experts = false;
  /// The same for only those layers, counted from 0, for which this is true.
  std::function<bool(size_t layer)> cpu_experts_in;

  /// A CPU with BF16 instructions may round the inputs of BF16 weights to BF16. It never does with an "f32" cache.
  bool round_to_bf16 = true;

  /// If not empty, `cache_type` is for the keys alone, and this for the values.
  std::string value_cache_type;
  /// Finished requests' tokens stay cached until `cache_size` is reached or the machine runs short of memory. If false,
  /// the cache stays within twice what the running requests have needed at once.
  bool fills_cache = true;
  /// If not empty, a folder that keeps prefixes of 1,024 tokens or more for later processes. It is made
  /// private to its owner. The destructor waits for what is still being written.
  std::string disk_cache;
  /// The most bytes in that folder; 20 GB. It never takes over half of what the disk has free without it.
  uint64_t disk_cache_size = 0;
  /// What a draft token adds to a step's time, as a share of a step of one token. Default: measured while running.
  std::optional<double> draft_token_cost;

  /// To share with other engines. Its threads are then used in place of `threads`. Default: one of the engine's own.
  std::optional<Runtime> runtime;

  /// Each GPU's share of the layers. Default: one GPU if the model fits it, and otherwise all, by their free memory.
  std::vector<float> tensor_split;
  /// For a long prompt, the weights that stay on the CPU pass through a GPU, where that is measured to be faster.
  bool offloads_prompts = true;
};

struct PromptImage;

struct Request {
  std::vector<Token> prompt;
  Sampling sampling;
  size_t max_tokens = std::numeric_limits<size_t>::max();  ///< 0 only evaluates the prompt
  std::vector<std::string> stop;                           ///< the text ends before the first of these
  bool ignore_eos = false;                                 ///< go on after an end token
  /// The text is a message of its own: a space that the tokenizer puts before every text is left out, and control
  /// tokens are spelled, since they may mark its parts. Chat, in infer/chat.h, tells those parts apart.
  bool new_text = false;

  /// Called during step() with the logits of each evaluated position from `logits_from` on, in order.
  std::function<void(size_t position, std::span<const float> logits)> on_logits;
  size_t logits_from = 0;

  /// For the model's adapters in order; 0 switches one off. Those past the end keep their own scale.
  std::vector<float> adapter_scales;
  /// The answer has this form, after any thinking. It ends when it is complete, even with `ignore_eos`.
  std::optional<Constraint> constraint;

  /// Requests share cached tokens only if this is equal. Give each user one of their own: the count of reused tokens,
  /// and the time that they save, show how an earlier prompt began.
  std::string cache_salt;
  /// Called during step() with each token, after `on_logits`. `is_end` says that it ends the answer.
  /// The tokens that it returns come next, as far as a constraint allows them and has not already decided otherwise.
  std::function<std::vector<Token>(Token token, bool is_end)> on_token;
  /// Those in the prompt. Chat, in infer/chat.h, makes them. `on_logits` is called only after the last.
  std::vector<std::shared_ptr<const PromptImage>> images;
};

enum class Finish {
  stop,    ///< at an end token or a stop string
  length,  ///< at max_tokens, or with the context full
};

/// One token of a request, or its end. A step may give a request several.
struct Update {
  uint64_t request;
  std::optional<Token> token;    ///< an end token too is reported
  std::string text;              ///< valid UTF-8; it may lag behind the tokens
  std::optional<Finish> finish;  ///< set in a request's last update
  size_t reused_tokens = 0;      ///< of the prompt, that were found in the cache
  /// If it has failed alone, through its constraint, adapter scales or images, or for lack of memory. It then ends for
  /// `length`.
  std::string error;
  bool lacked_memory = false;  ///< so the same request may succeed later
};

/// For one thread at a time.
class Engine {
 public:
  /// Throws for an embedding model or a reranker, which are for infer/embedder.h.
  explicit Engine(const Model& model, const EngineOptions& options = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  /// Queues a request, and returns the number that its updates carry. Throws if it could never run.
  uint64_t submit(Request request);
  /// Drops a request without a last update. One that has finished is left alone.
  void cancel(uint64_t request);
  bool idle() const;

  /// Evaluates one batch, with tokens of as many requests as fit. The updates last until the next call.
  /// If it throws, all requests are dropped. It does once the model's files have been written to.
  /// If a GPU is lost, the requests go on on the CPU, with a warning.
  /// Setting `abandon`, from another thread or a signal handler, ends the step at once as if it had not been taken.
  std::span<const Update> step(const std::atomic<bool>* abandon = nullptr);

  /// From now on, while any request is generating or another engine of the runtime is at work, a step takes at most
  /// this many tokens of prompts. Fewer keep its tokens coming more evenly, and read prompts more slowly. Zero, as at
  /// first, sets no limit.
  void interleave(size_t prompt_tokens);

  /// The options in force, with every default filled in. The context is cut to what the cache can hold.
  const EngineOptions& options() const;

 private:
  class Scheduler;
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace infer
