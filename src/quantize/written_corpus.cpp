#include "quantize/written_corpus.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "chat/planner.h"
#include "engine/loaded_model.h"

namespace infer {
namespace {

/// Texts that are written together, and saved together.
constexpr size_t kMostInWave = 48;
/// The most chunks that one text fills after its first.
constexpr size_t kMostChunksOfText = 4;
/// For the date that a template may show, so that every run writes the same text.
constexpr int64_t kCorpusClock = 1767225600;

class CorpusWriter {
 public:
  CorpusWriter(const Model& model, const CorpusPlan& plan, const std::function<Chat()>& writer,
               const Progress& progress)
      : model_(model),
        tokenizer_(internals(model)->tokenizer),
        planner_(model, {}),
        plan_(plan),
        order_(spread_order(plan.conversations.size())),
        writer_(writer),
        progress_(progress) {}

  Corpus run(const SavedWork& saved) && {
    const size_t wanted = plan_.chunks * plan_.length;
    while (tokens_.size() < wanted && (plan_.is_default() || next_ < order_.size())) {
      // A text fills about two thirds of a chunk.
      size_t count = std::min(kMostInWave, (wanted - tokens_.size()) * 3 / 2 / plan_.length + 2);
      if (!plan_.is_default()) count = std::min(count, order_.size() - next_);
      std::vector<ChatRequest> requests;
      SavedWork wave = saved;
      for (const size_t end = next_ + count; next_ < end; ++next_) {
        if (std::optional<ChatRequest> request = planned(next_)) requests.push_back(std::move(*request));
      }
      std::vector<std::vector<Token>> texts;
      for (const ChatRequest& request : requests) {
        const std::vector<Token>& prompt = texts.emplace_back(planner_.plan(request)->request.prompt);
        wave = wave.after(std::span(prompt));
      }
      if (const std::string name = str("text-{}", next_); wave.has(name)) {
        load(wave.load(name), texts);
      } else {
        answer(requests, texts);
        wave.save(name, as_tensors(texts));
      }
      for (const std::vector<Token>& text : texts) append(text);
    }
    tokens_.resize(std::min(wanted, tokens_.size() - tokens_.size() % plan_.length));
    progress_("writing text", wanted, wanted);
    return {std::move(tokens_), plan_.length};
  }

 private:
  /// End tokens are banned, since a model tends to repeat itself after one.
  ChatRequest continuation_of(const std::string& opening) const {
    ChatRequest request{.ignore_eos = true, .prompt = model_.tokenize(opening)};
    for (Token token = 0; token < std::ssize(tokenizer_); ++token) {
      if (tokenizer_.ends_generation(token)) request.sampling.logit_bias.emplace_back(token, -INFINITY);
    }
    return request;
  }

  std::optional<ChatRequest> planned(size_t number) const {
    const bool is_document = plan_.is_default() && number % 2 == 1;
    const size_t turn = plan_.is_default() ? number / 2 : number;
    ChatRequest request = is_document ? continuation_of(plan_.openings[turn % plan_.openings.size()])
                                      : plan_.conversations[order_[turn % order_.size()]];
    request.sampling = {
        .logit_bias = request.sampling.logit_bias, .top_k = 256, .top_p = 1, .min_p = 0, .temperature = 1};
    request.sampling.seed = number;
    request.max_tokens = is_document ? plan_.length / 2 : plan_.length;  // a document drifts into the model's own style
    request.reasoning_budget = plan_.length / 2;
    request.choices = 1;
    request.clock = kCorpusClock;
    if (!plan_.is_default()) return request;
    if (!request.prompt) request.thinks = turn % 3 == 0;
    try {
      planner_.plan(request);
    } catch (const std::exception& /*refusal*/) {
      return std::nullopt;
    }
    return request;
  }

  /// Adds the answers to the prompts.
  void answer(std::span<const ChatRequest> requests, std::vector<std::vector<Token>>& texts) {
    std::map<uint64_t, size_t> places;
    for (size_t i = 0; i < requests.size(); ++i) {
      if (is_answered(requests[i])) continue;
      if (!chat_) chat_.emplace(writer_());
      if (texts[i].size() < chat_->options().context_size) places[chat_->submit(chat_->prepare(requests[i]))] = i;
    }
    size_t done = tokens_.size();
    while (chat_ && !chat_->idle()) {
      for (const ChatEvent& event : chat_->step()) {
        if (const auto* end = std::get_if<End>(&event.what); end != nullptr && end->ending == Ending::out_of_memory)
          throw Error("{}", end->error);
        const auto* next = std::get_if<NewToken>(&event.what);
        if (next == nullptr) continue;
        texts[places.at(event.request)].push_back(next->token);
        ++done;
      }
      progress_("writing text", std::min(done, plan_.chunks * plan_.length - 1), plan_.chunks * plan_.length);
    }
  }

  /// Floats hold the numbers of tokens exactly.
  static std::vector<Tensor> as_tensors(std::span<const std::vector<Token>> texts) {
    std::vector<Tensor> tensors;
    for (const std::vector<Token>& text : texts)
      tensors.push_back(Tensor::of_floats(std::to_string(tensors.size()), {text.size()}, {text.begin(), text.end()}));
    return tensors;
  }

  static void load(const Checkpoint& saved, std::vector<std::vector<Token>>& texts) {
    for (size_t i = 0; i < texts.size(); ++i) {
      const std::vector<float> numbers = saved.tensors.at(i).decode_all();
      texts[i].assign(numbers.begin(), numbers.end());
    }
  }

  /// A short rest at a chunk's end is dropped, so that many chunks start as conversations do. Of a very long text, the
  /// start and the end are taken.
  void append(std::span<const Token> text) {
    const size_t length = plan_.length;
    while (!text.empty()) {
      const size_t count = std::min(text.size(), length - tokens_.size() % length);
      tokens_.insert(tokens_.end(), text.begin(), text.begin() + count);
      text = text.last(std::min(text.size() - count, kMostChunksOfText * length));
      if (text.size() <= length / 3) return;
      if (tokenizer_.adds_bos()) tokens_.push_back(*tokenizer_.bos());
    }
  }

  const Model& model_;
  const Tokenizer& tokenizer_;
  chat::Planner planner_;
  const CorpusPlan& plan_;
  std::vector<size_t> order_;
  const std::function<Chat()>& writer_;
  const Progress& progress_;
  std::optional<Chat> chat_;
  size_t next_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

bool is_answered(const ChatRequest& request) {
  return !request.messages.empty() && request.messages.back().role == Role::assistant;
}

Corpus write_corpus(const Model& model, const CorpusPlan& plan, const std::function<Chat()>& writer,
                    const SavedWork& saved, const Progress& progress) {
  refuse_short_chunks(plan.length);
  return CorpusWriter(model, plan, writer, progress).run(saved.after(str("{} {}", plan.is_default(), plan.length)));
}

bool needs_answers(const CorpusPlan& plan) {
  return plan.is_default() || !std::ranges::all_of(plan.conversations, is_answered);
}

}  // namespace infer
