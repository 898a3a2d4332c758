#include "text/stream.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace infer {

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, const DecodeOptions& options)
    : tokenizer_(&tokenizer),
      show_control_(options.show_control),
      drop_space_(options.drop_prefix_space && tokenizer.adds_space_prefix()) {}

std::string StreamDecoder::push(Token token) {
  std::string_view piece = tokenizer_->piece(token);
  if (tokenizer_->is_control(token)) {
    if (!show_control_) return {};
  } else if (!piece.empty() && std::exchange(drop_space_, false) && piece.front() == ' ') {
    piece.remove_prefix(1);
  }
  held_ += piece;

  std::string text;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const utf8::Character next = utf8::first(rest);
    if (next.cut_off) break;
    utf8::append(text, next.code);
    rest.remove_prefix(next.length);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string StreamDecoder::finish() { return utf8::repaired(std::exchange(held_, {})); }

StopFilter::StopFilter(std::vector<std::string> stops) : stops_(std::move(stops)) {
  for (const std::string& stop : stops_) {
    if (stop.empty()) throw UsageError("a stop string cannot be empty");
  }
}

std::string StopFilter::push(std::string_view text) {
  if (stopped()) return {};
  held_ += text;

  std::pair first(std::string::npos, std::string::npos);  // end, begin
  size_t undecided = 0;
  for (const std::string& stop : stops_) {
    const size_t begin = held_.find(stop);
    if (begin != std::string::npos) first = std::min(first, {begin + stop.size(), begin});
    undecided = std::max(undecided, overlap(held_, stop));
  }
  if (first.second != std::string::npos) found_ = held_.substr(first.second, first.first - first.second);
  std::string shown = held_.substr(0, stopped() ? first.second : held_.size() - undecided);
  held_.erase(0, stopped() ? held_.size() : shown.size());
  return shown;
}

std::string StopFilter::finish() { return std::exchange(held_, {}); }

}  // namespace infer
