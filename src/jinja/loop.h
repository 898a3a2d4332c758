// The `loop` variable of a for statement.
#pragma once

#include "jinja/objects.h"

namespace infer::jinja {

/// Reads ahead only when asked for `last`, `nextitem` or a length, because the loop's condition may depend on what
/// its body does.
class Loop final : public Object {
 public:
  /// `held` is the depth of the iterable. `recurse` is empty unless the loop is recursive; `level` then counts from 0.
  Loop(Context& context, int held, Source source, Function::Body recurse, int level);

  /// Moves to the next item, if there is one.
  bool advance();
  const Value& item() const { return *current_; }

  /// A namespace can keep a loop beyond its statement. So when this goes out of scope, the loop lets go of its source
  /// and `recurse`, which refer to the stack, and of its items, which could refer back to it.
  struct Finisher {
    Loop& loop;
    ~Finisher() { loop.finish(); }
  };

  std::optional<Value> attribute(std::string_view name) override;
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override;

 private:
  void finish();
  bool read_ahead();
  bool has_next();
  int64_t length();
  Value cycle(const Arguments& choices) const;
  Value changed(const Arguments& values);

  Context& context_;
  Source source_;
  Function::Body recurse_;
  int level_;
  bool exhausted_ = false;
  int64_t index_ = -1;
  std::optional<Value> previous_;
  std::optional<Value> current_;
  std::shared_ptr<Sequence> ahead_;
  size_t taken_ = 0;                   ///< of `ahead_`
  std::shared_ptr<Namespace> memory_;  ///< what `changed` saw last, which could be this very loop
};

}  // namespace infer::jinja
