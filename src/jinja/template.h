// A Jinja template, run as transformers' chat environment runs it. docs/templates.md describes the language.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/marked_text.h"
#include "jinja/budget.h"

namespace infer::jinja {

struct Block;

struct RenderOptions {
  /// The variables whose strings, keys included, are marked literal in the output.
  std::vector<std::string_view> literal;
  /// Exempt from that: the string under this key in each item of this variable.
  struct {
    std::string_view variable;
    std::string_view key;
  } trusted;
  /// The variables that are none, not undefined, unless they are given.
  std::vector<std::string_view> none_by_default;
  /// Seconds since 1970, shown in UTC. Without it the clock is SOURCE_DATE_EPOCH, or else the local time.
  std::optional<int64_t> now;
  Limits limits;
  /// Lists and dicts may be changed, and a macro sees its caller's variables, as in llama.cpp.
  bool is_lenient = false;
};

/// Parsed once, cheap to copy, and safe to render from many threads.
class Template {
 public:
  /// `name` begins each Error: "chat template, line 3: ...".
  Template(std::string_view source, std::string name);

  /// `variables` is an object.
  MarkedText render(const Json& variables, const RenderOptions& options = {}) const;

  /// The variables that it reads from its caller, sorted.
  const std::vector<std::string>& inputs() const { return inputs_; }

 private:
  std::string name_;
  std::vector<std::string> inputs_;
  std::shared_ptr<const Block> root_;
};

}  // namespace infer::jinja
