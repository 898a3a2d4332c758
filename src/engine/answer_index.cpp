#include "engine/answer_index.h"

#include <algorithm>

namespace infer {

uint64_t hash_of_run(std::span<const Token> run) {
  uint64_t hash = run.size();
  for (const Token token : run) hash = (hash + static_cast<uint64_t>(token)) * 0x9e3779b97f4a7c15;
  return hash;
}

size_t AnswerIndex::slot_of(const Digest& owner, std::span<const Token> run) const {
  return ((hash_of_run(run) ^ DigestHash()(owner)) >> 32) % followers_.size();
}

void AnswerIndex::add(const Digest& owner, std::span<const Token> answer) {
  if (answer.size() >= most_tokens_) answer = answer.last(most_tokens_ - 1);
  ring_.resize(most_tokens_, kNone);
  followers_.resize(kRuns.size() * most_tokens_);
  answers_.push_back({end_, owner});
  for (size_t i = 0; i < answer.size(); ++i) {
    for (const size_t run : kRuns) {
      if (run <= i) followers_[slot_of(owner, answer.subspan(i - run, run))] = end_ % most_tokens_;
    }
    ring_[end_++ % most_tokens_] = answer[i];
  }
  ring_[end_++ % most_tokens_] = kNone;
  while (answers_.front().start + most_tokens_ < end_) answers_.pop_front();
}

std::optional<uint64_t> AnswerIndex::find(const Digest& owner, std::span<const Token> run) const {
  if (answers_.empty()) return std::nullopt;
  const uint64_t back = (end_ + most_tokens_ - 1 - followers_[slot_of(owner, run)]) % most_tokens_;
  if (back >= end_ - answers_.front().start) return std::nullopt;
  const uint64_t place = end_ - 1 - back;
  const Answer& answer = *std::prev(std::ranges::upper_bound(answers_, place, {}, &Answer::start));
  return answer.owner == owner ? std::optional(place) : std::nullopt;
}

Token AnswerIndex::at(uint64_t place) const {
  return place < end_ && place + most_tokens_ >= end_ ? ring_[place % most_tokens_] : kNone;
}

}  // namespace infer
