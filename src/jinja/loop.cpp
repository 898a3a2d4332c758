#include "jinja/loop.h"

#include "base/error.h"
#include "jinja/operators.h"

namespace infer::jinja {

Loop::Loop(Context& context, int held, Source source, Function::Body recurse, int level)
    : Object(context.budget, "LoopContext", held + 1),
      context_(context),
      source_(std::move(source)),
      recurse_(std::move(recurse)),
      level_(level),
      ahead_(new_sequence(context.budget)) {}

bool Loop::advance() {
  std::optional<Value> next = taken_ < ahead_->size() ? ahead_->items()[taken_++] : source_();
  exhausted_ |= !next;
  if (!next) return false;
  previous_ = std::exchange(current_, std::move(next));
  ++index_;
  return true;
}

void Loop::finish() {
  source_ = nullptr;
  recurse_ = nullptr;
  previous_.reset();
  current_.reset();
  ahead_.reset();
}

bool Loop::read_ahead() {
  if (exhausted_) return false;
  std::optional<Value> next = source_();
  exhausted_ = !next;
  if (next) ahead_->add(std::move(*next));
  return !exhausted_;
}

bool Loop::has_next() { return taken_ < ahead_->size() || read_ahead(); }

int64_t Loop::length() {
  while (read_ahead()) {
  }
  return index_ + 1 + static_cast<int64_t>(ahead_->size() - taken_);
}

Value Loop::cycle(const Arguments& choices) const {
  if (choices.positional.empty()) throw Error("too few arguments for 'cycle'");
  return choices.positional[index_ % choices.positional.size()];
}

Value Loop::changed(const Arguments& values) {
  auto now = new_sequence(budget());
  for (const Value& value : values.positional) now->add(value);
  if (!memory_) memory_ = context_.new_namespace();
  const std::optional<Value> before = memory_->attribute("last");
  memory_->set(Text::borrow("last"), now);
  return !before || !equal(budget(), *before, now);
}

std::optional<Value> Loop::attribute(std::string_view name) {
  if (!source_) throw Error("using 'loop' after its loop is not supported");
  if (name == "index0") return index_;
  if (name == "index") return index_ + 1;
  if (name == "first") return index_ == 0;
  if (name == "last") return !has_next();
  if (name == "length") return length();
  if (name == "revindex0") return length() - index_ - 1;
  if (name == "revindex") return length() - index_;
  if (name == "previtem") return previous_;
  if (name == "nextitem" && has_next()) return ahead_->items()[taken_];
  if (name == "depth0") return level_;
  if (name == "depth") return level_ + 1;
  if (name == "cycle") return method([this](const Arguments& choices) { return cycle(choices); });
  if (name == "changed") return method([this](const Arguments& values) { return changed(values); });
  return std::nullopt;
}

Value Loop::call(const Arguments& arguments) {
  if (!recurse_) throw Error("'loop' can be called only inside a loop marked 'recursive'");
  if (arguments.positional.size() != 1 || !arguments.keywords.empty()) throw Error("'loop' takes one argument");
  return recurse_(arguments);
}

}  // namespace infer::jinja
