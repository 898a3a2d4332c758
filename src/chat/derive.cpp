#include "chat/derive.h"

#include "base/strings.h"
#include "chat/derive_calls.h"

namespace infer::chat {
namespace {

using namespace probe;

class Deriver {
 public:
  Deriver(const Prober& prober, const Habits& habits, const Tokenizer& tokenizer)
      : prober_(prober), habits_(habits), reader_(tokenizer) {}

  Dialect run() {
    prompt_ = after_user({}, {.asks_for_answer = true});
    plain_ = answer(kText);
    if (!contains(plain_, kText)) return {};
    thought_ = answer(kText, kThought);
    if (habits_.writes_calls) {
      called_ = answer("", "", {call(0)});
      thought_and_called_ = answer("", kThought, {call(0)});
    }
    find_header();
    find_thinking();
    find_text();
    if (habits_.writes_calls) find_calls();
    return dialect_;
  }

 private:
  std::string after_user(std::vector<Json> messages, Prober::Options options) const {
    messages.insert(messages.begin(), message("user", kUser));
    options.has_tools = habits_.lists_tools;
    return std::string(after(prober_.render(messages, options), kUser));
  }

  std::string answer(const char* text, const char* thinking = "", const std::vector<Json>& calls = {}) const {
    return after_user({habits_.assistant(text, thinking, calls)}, {});
  }

  /// What the template writes before every answer, which the model therefore never writes.
  void find_header() {
    std::string_view shared = before(plain_, kText);
    if (contains(thought_, kThought)) shared = reader_.common_start(shared, before(thought_, kThought));
    if (!called_.empty()) shared = reader_.common_start(shared, before(called_, kNames[0]));
    header_ = reader_.common_start(shared, prompt_).size();
    // Command R+ puts instructions in the middle of the header when it asks for an answer.
    if (prompt_.ends_with(shared.substr(header_))) {
      if (header_ < shared.size()) prompt_ = shared;
      header_ = shared.size();
    }
  }

  std::string_view body(std::string_view rendered) const { return rendered.substr(std::min(header_, rendered.size())); }

  /// For a template that opens the thinking in every prompt, or even in every message.
  std::string opening_in_prompt(std::string_view close) const {
    const std::string_view asked =
        before(body(prompt_), trimmed(reader_.first_tag(close).empty() ? close : reader_.first_tag(close)));
    if (!trimmed(asked).empty()) return std::string(asked);
    // So it is the header's last tag, with as much before that as tells it from the end of the closing.
    const std::string_view header = std::string_view(prompt_).substr(0, header_);
    const std::vector<std::string_view> units = reader_.units(header);
    bool has_tag = false;
    for (size_t i = units.size(); i-- > 0;) {
      const std::string_view end = header.substr(units[i].data() - header.data());
      has_tag = has_tag || reader_.is_tag(units[i]);
      if (has_tag && !trimmed(close).ends_with(trimmed(end))) return std::string(end);
    }
    return "";
  }

  /// Of what stands between thinking and a text, the part that a text without thinking lacks, or that a call has too.
  std::string_view own_closing(std::string_view gap) const {
    const std::string_view before_plain = trimmed(before(body(plain_), kText));
    const std::string_view unshared =
        trimmed(gap).ends_with(before_plain) ? gap.substr(0, gap.rfind(before_plain)) : "";
    if (!before_plain.empty() && !trimmed(unshared).empty()) return unshared;
    const std::string_view shared = reader_.common_start(gap, after(thought_and_called_, kThought));
    return trimmed(shared).empty() || trimmed(gap.substr(shared.size())).empty() ? gap : shared;
  }

  void find_thinking() {
    Dialect::ThinkingTags tags;
    if (contains(before(thought_, kText), kThought)) {
      tags = {std::string(before(body(thought_), kThought)),
              std::string(own_closing(between(thought_, kThought, kText)))};
      if (trimmed(tags.open).empty()) tags.open = opening_in_prompt(tags.close);
    } else if (contains(before(thought_and_called_, kValues[0]), kThought)) {
      tags = {std::string(before(body(thought_and_called_), kThought)),
              std::string(reader_.first_tag(after(thought_and_called_, kThought)))};
    }
    if (trimmed(tags.open).empty() || trimmed(tags.close).empty()) return;
    dialect_.add_thinking(tags);
    // Thinking that ends as the header does is a message of its own.
    dialect_.repeats_sections = trimmed(std::string_view(prompt_).substr(0, header_)).ends_with(trimmed(tags.close));
  }

  /// Many templates write the tags of thinking even around none.
  std::string_view without_thinking(std::string_view text) const {
    const Dialect::ThinkingTags tags =
        dialect_.thinking.empty() ? Dialect::ThinkingTags{"<think>", "</think>"} : dialect_.thinking[0];
    const std::string_view close = trimmed(tags.close);
    return contains(text, close) && trimmed(tags.open).ends_with(trimmed(before(text, close))) ? after(text, close)
                                                                                               : text;
  }

  void find_text() {
    const std::string_view open = without_thinking(before(body(plain_), kText));
    const std::string_view unexplained = trimmed(without_thinking(body(prompt_)));
    const bool follows_prompt =
        unexplained.empty() || (!dialect_.thinking.empty() && unexplained == trimmed(dialect_.thinking[0].open));
    if (trimmed(open).empty()) {
      if (open == before(body(plain_), kText)) dialect_.text_padding = open;
    } else if (follows_prompt) {
      dialect_.text_open = {std::string(open)};
      dialect_.needs_text_open = true;
    }
    // Without an end of the turn, all but the first tag may belong to what follows the message.
    const std::string_view rest = after(plain_, kText);
    const std::string_view own = reader_.before_end(rest);
    const std::string_view first = reader_.first_tag(own);
    if (!first.empty()) dialect_.text_close = {std::string(own.size() < rest.size() ? own : first)};
  }

  void find_calls() {
    // What follows a text too may end the turn, or may still be the model's.
    const auto without_shared_end = [&](std::string_view own) {
      own.remove_suffix(reader_.common_end(own, after(plain_, kText)).size());
      return reader_.before_end(own);
    };
    const auto calls = [&](const std::vector<Json>& made) {
      return std::string(without_shared_end(without_thinking(body(answer("", "", made)))));
    };
    const std::string beside_text = habits_.writes_calls_beside_text ? answer(kText, "", {call(0)}) : "";
    dialect_.calls =
        derive_calls({.one_string = calls({call(0)}),
                      .one_number = calls({call(0, {{kKeys[0], kNumber}})}),
                      .two_arguments = calls({call(0, {{kKeys[0], kValues[0]}, {kKeys[1], kValues[1]}})}),
                      .two_calls = habits_.writes_several_calls ? calls({call(0), call(1)}) : "",
                      .after_text = std::string(reader_.before_end(after(before(beside_text, kValues[0]), kText)))},
                     dialect_, reader_);
    const std::string_view own = reader_.before_end(body(called_));
    const std::string_view shared = own.substr(without_shared_end(body(called_)).size());
    if (dialect_.calls && own != body(called_) && !trimmed(shared).empty())
      dialect_.calls->last.push_back(dialect_.calls->last[0] + std::string(shared));
  }

  const Prober& prober_;
  const Habits& habits_;
  UnitReader reader_;
  // Each is what follows the user's words.
  std::string prompt_, plain_, thought_, called_, thought_and_called_;
  size_t header_ = 0;
  Dialect dialect_;
};

}  // namespace

Dialect derive_dialect(const Prober& prober, const Habits& habits, const Tokenizer& tokenizer) {
  return Deriver(prober, habits, tokenizer).run();
}

}  // namespace infer::chat
