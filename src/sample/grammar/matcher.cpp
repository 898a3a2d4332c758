#include "sample/grammar/matcher.h"

#include "base/memory.h"

namespace infer::grammar {
namespace {

/// For one automaton, even if a single text needs them all.
constexpr size_t kMostBytes = 128'000'000;
/// In places visited: about 0.2 s at first, and 10 ms more for each token.
constexpr int64_t kFirstAllowance = 4'000'000;
constexpr int64_t kTokenAllowance = 200'000;

bool has_bit(const Mask& mask, uint32_t token) { return (mask[token / 64] >> token % 64 & 1) != 0; }

void set_bit(Mask& mask, uint32_t token, bool is_allowed) {
  mask[token / 64] = (mask[token / 64] & ~(uint64_t{1} << token % 64)) | uint64_t{is_allowed} << token % 64;
}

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
  cursor_ = Cursor(automaton().start(root_));
  for (const uint32_t token : tokens_) cursor_ = after(token);
  replayed_ = tokens_.size();
  allowance_ = kFirstAllowance;
}

bool Matcher::is_text(uint32_t token) const {
  return !trie_->piece(token).empty() && !language_->grammar_.named_tokens().has(token);
}

Cursor Matcher::after(uint32_t token) {
  Cursor next = cursor_.after(automaton(), is_text(token) ? trie_->piece(token) : "");
  next.state =
      automaton().either(is_text(token) ? next.state : Automaton::kDead, automaton().after_token(cursor_.state, token));
  return next;
}

bool Matcher::takes_text(uint32_t token) {
  return is_text(token) && automaton().after(cursor_.state, trie_->piece(token)) != Automaton::kDead &&
         (!language_->grammar_.has_marks() || cursor_.after(automaton(), trie_->piece(token)).can_end(automaton()));
}

bool Matcher::allows(uint32_t token) {
  const std::scoped_lock lock(language_->mutex_);
  if (trie_->ends().has(token)) {
    // Nothing follows an end token, so a grammar that names one can only have it last.
    return automaton().is_complete(cursor_.state) ||
           (language_->grammar_.named_tokens().has(token) && automaton().is_complete(after(token).state));
  }
  return automaton().takes_token(cursor_.state, token) || takes_text(token);
}

const Mask& Matcher::shared_mask() {
  std::unique_lock lock(language_->mutex_);
  if (const auto known = findings_->masks.find(cursor_.state); known != findings_->masks.end()) return known->second;
  Mask mask(divide_up(trie_->size(), 64));
  trie_->walk(automaton(), "", cursor_.state, [&](uint32_t token) {
    set_bit(mask, token, true);
    return true;
  });
  // Tokens that the grammar does not name are all alike to its symbols for tokens.
  const Ranges special = trie_->ends().with(language_->grammar_.named_tokens());
  if (automaton().takes_token(cursor_.state, trie_->size())) {
    for (uint32_t token = 0; token < trie_->size(); ++token) set_bit(mask, token, true);
  }
  lock.unlock();
  for (const auto& [first, last] : special.list()) {
    for (uint32_t token = first; token <= last; ++token) set_bit(mask, token, allows(token));
  }
  lock.lock();
  return findings_->masks.emplace(cursor_.state, std::move(mask)).first->second;
}

/// Goes down the trie only as far as the text may still turn into a repeat.
void Matcher::ban_repeats_after(const std::string& prefix, const Cursor& cursor) {
  if (!cursor.may_repeat()) return;
  for (int byte = 0; byte <= UINT8_MAX; ++byte) {
    if (automaton().after(cursor.state, static_cast<uint8_t>(byte)) == Automaton::kDead) continue;
    const std::string longer = prefix + static_cast<char>(byte);
    const std::span<const uint32_t> tokens = trie_->starting_with(longer);
    if (tokens.empty()) continue;
    const Cursor next = cursor.after(automaton(), longer.substr(prefix.size()));
    if (next.can_end(automaton())) {
      ban_repeats_after(longer, next);
    } else {
      for (const uint32_t token : tokens) set_bit(own_mask_, token, automaton().takes_token(cursor_.state, token));
    }
  }
}

const Mask& Matcher::mask() {
  if (!own_mask_.empty()) return own_mask_;
  const Mask& shared = shared_mask();
  if (!language_->grammar_.has_marks()) return shared;
  const std::scoped_lock lock(language_->mutex_);
  own_mask_ = shared;
  ban_repeats_after("", cursor_);
  // Any other token can run into a repeat only by ending a member or starting one.
  for (const uint32_t token : trie_->separating()) {
    if (!has_bit(own_mask_, token) || cursor_.passes_over(trie_->piece(token))) continue;
    set_bit(own_mask_, token, automaton().takes_token(cursor_.state, token) || takes_text(token));
  }
  return own_mask_;
}

void Matcher::advance(uint32_t token) {
  const std::scoped_lock lock(language_->mutex_);
  own_mask_.clear();
  allowance_ = std::min(allowance_ + kTokenAllowance, kFirstAllowance);
  cursor_ = after(tokens_.emplace_back(token));
  // If the text alone fills the room, starting anew at each token would take quadratic time.
  const bool is_due = tokens_.size() > replayed_ + replayed_ / 8 || automaton().bytes() > kMostBytes / 2;
  if (language_->is_full(*findings_) && is_due) replay();
}

bool Matcher::is_finished() {
  const std::scoped_lock lock(language_->mutex_);
  return !automaton().takes_bytes(cursor_.state) && !automaton().takes_tokens(cursor_.state);
}

std::string Matcher::forced_text() {
  constexpr size_t kLongest = 128;
  const std::scoped_lock lock(language_->mutex_);
  std::string text;
  for (Automaton::State state = cursor_.state; text.size() < kLongest;) {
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
  trie_->walk(automaton(), text, automaton().after(cursor_.state, text),
              [&](uint32_t token) { return !(found = is_text(token)); });
  return found;
}

}  // namespace infer::grammar
