#include "sample/grammar/matcher.h"

#include "base/memory.h"

namespace infer::grammar {
namespace {

/// For one automaton, even if a single text needs them all.
constexpr size_t kMostBytes = 128'000'000;
/// In places visited: about 0.2 s at first, and 10 ms more for each token.
constexpr int64_t kFirstAllowance = 4'000'000;
constexpr int64_t kTokenAllowance = 200'000;

}  // namespace

Language::Language(Grammar grammar, std::shared_ptr<const TokenTrie> trie, size_t kept_bytes)
    : grammar_(std::move(grammar)), trie_(std::move(trie)), kept_bytes_(kept_bytes) {}

bool Language::is_full(const Findings& findings) const {
  return findings.automaton.bytes() + findings.masks.size() * trie_->size() / 8 > kept_bytes_;
}

std::shared_ptr<Language::Findings> Language::findings() {
  if (!latest_ || is_full(*latest_)) latest_ = std::make_shared<Findings>(Findings{{grammar_, kMostBytes}});
  return latest_;
}

Matcher::Matcher(std::shared_ptr<Language> language, Rule root)
    : language_(std::move(language)), trie_(language_->trie_.get()), root_(root) {
  const std::scoped_lock lock(language_->mutex_);
  replay();
}

Automaton& Matcher::automaton() {
  findings_->automaton.charge_to(allowance_);
  return findings_->automaton;
}

void Matcher::replay() {
  allowance_ = kFirstAllowance + kTokenAllowance * std::ssize(tokens_);
  findings_ = language_->findings();
  state_ = automaton().start(root_);
  for (const uint32_t token : tokens_) state_ = after(token);
  replayed_ = tokens_.size();
  allowance_ = kFirstAllowance;
}

bool Matcher::is_text(uint32_t token) const {
  return !trie_->piece(token).empty() && !language_->grammar_.named_tokens().has(token);
}

Automaton::State Matcher::after(uint32_t token) {
  const Automaton::State as_text = is_text(token) ? automaton().after(state_, trie_->piece(token)) : Automaton::kDead;
  return automaton().either(as_text, automaton().after_token(state_, token));
}

bool Matcher::allows(uint32_t token) {
  const std::scoped_lock lock(language_->mutex_);
  if (trie_->ends().has(token)) {
    // Nothing follows an end token, so a grammar that names one can only have it last.
    return automaton().is_complete(state_) ||
           (language_->grammar_.named_tokens().has(token) && automaton().is_complete(after(token)));
  }
  return automaton().takes_token(state_, token) ||
         (is_text(token) && automaton().after(state_, trie_->piece(token)) != Automaton::kDead);
}

const Mask& Matcher::mask() {
  std::unique_lock lock(language_->mutex_);
  if (const auto known = findings_->masks.find(state_); known != findings_->masks.end()) return known->second;
  Mask mask(divide_up(trie_->size(), 64));
  const auto set = [&](uint32_t token, bool is_allowed) {
    mask[token / 64] = (mask[token / 64] & ~(uint64_t{1} << token % 64)) | uint64_t{is_allowed} << token % 64;
    return true;
  };
  trie_->walk(automaton(), "", state_, [&](uint32_t token) { return set(token, true); });
  // Tokens that the grammar does not name are all alike to its symbols for tokens.
  const Ranges special = trie_->ends().with(language_->grammar_.named_tokens());
  if (automaton().takes_token(state_, trie_->size())) {
    for (uint32_t token = 0; token < trie_->size(); ++token) set(token, true);
  }
  lock.unlock();
  for (const auto& [first, last] : special.list()) {
    for (uint32_t token = first; token <= last; ++token) set(token, allows(token));
  }
  lock.lock();
  return findings_->masks.emplace(state_, std::move(mask)).first->second;
}

void Matcher::advance(uint32_t token) {
  const std::scoped_lock lock(language_->mutex_);
  allowance_ = std::min(allowance_ + kTokenAllowance, kFirstAllowance);
  state_ = after(tokens_.emplace_back(token));
  // If the text alone fills the room, starting anew at each token would take quadratic time.
  const bool is_due = tokens_.size() > replayed_ + replayed_ / 8 || automaton().bytes() > kMostBytes / 2;
  if (language_->is_full(*findings_) && is_due) replay();
}

bool Matcher::is_finished() {
  const std::scoped_lock lock(language_->mutex_);
  return !automaton().takes_bytes(state_) && !automaton().takes_tokens(state_);
}

std::string Matcher::forced_text() {
  constexpr size_t kLongest = 128;
  const std::scoped_lock lock(language_->mutex_);
  std::string text;
  for (Automaton::State state = state_; text.size() < kLongest;) {
    const std::optional<uint8_t> byte = automaton().only_byte(state);
    if (!byte) break;
    text += static_cast<char>(*byte);
    state = automaton().after(state, *byte);
  }
  return text;
}

bool Matcher::can_overshoot(std::string_view text) {
  const std::scoped_lock lock(language_->mutex_);
  bool found = false;
  trie_->walk(automaton(), text, automaton().after(state_, text),
              [&](uint32_t token) { return !(found = is_text(token)); });
  return found;
}

}  // namespace infer::grammar
