#include "jinja/builtin.h"

#include <algorithm>

#include "base/error.h"
#include "jinja/printing.h"

namespace infer::jinja {
namespace {

/// Empty past the last word.
std::string_view word_at(std::string_view words, size_t position) {
  for (; position > 0; --position) {
    const size_t space = words.find(' ');
    if (space == std::string_view::npos) return {};
    words.remove_prefix(space + 1);
  }
  return words.substr(0, words.find(' '));
}

void check_arguments(const Builtin& builtin, const Arguments& arguments) {
  if (builtin.parameters == "*") return;
  const size_t count = arguments.positional.size();
  if (count > 0 && word_at(builtin.parameters, count - 1).empty()) {
    throw Error("too many arguments for '{}'", builtin.name);
  }
  for (const Arguments::Keyword& keyword : arguments.keywords) {
    const auto position = position_of_word(builtin.parameters, keyword.name.view());
    if (!position || *position < count) {
      throw Error("unexpected argument {} for '{}'", quote(keyword.name.view()), builtin.name);
    }
  }
}

}  // namespace

const Value* Call::find(size_t parameter) const {
  if (parameter < arguments.positional.size()) return &arguments.positional[parameter];
  return builtin.parameters == "*" ? nullptr : arguments.keyword(word_at(builtin.parameters, parameter));
}

const Value& Call::operator[](size_t parameter) const {
  const Value* value = find(parameter);
  if (value == nullptr) throw Error("too few arguments for '{}'", builtin.name);
  return *value;
}

Value Call::get(size_t parameter, const Value& otherwise) const {
  const Value* value = find(parameter);
  return value != nullptr ? *value : otherwise;
}

Text Call::text() const {
  Text result = to_text(budget, subject);
  budget.spend_on_bytes(result.size());
  return result;
}

Value invoke(Context& context, const Builtin& builtin, const Value& subject, const Arguments& arguments) {
  const Budget::Level level(context.budget);
  check_arguments(builtin, arguments);
  context.budget.spend(arguments.keywords.size());
  for (const Value& argument : arguments.positional) {
    context.budget.spend_on_bytes(argument.if_text() != nullptr ? argument.text().size() : 0);
  }
  for (const auto& [name, argument] : arguments.keywords) {
    context.budget.spend_on_bytes(argument.if_text() != nullptr ? argument.text().size() : 0);
  }
  return builtin.run({context, context.budget, builtin, subject, arguments});
}

Value bind(Context& context, const Builtin& builtin, const Value& subject) {
  return std::make_shared<Function>(context.budget, subject.depth(),
                                    [&context, &builtin, subject](const Arguments& arguments) {
                                      return invoke(context, builtin, subject, arguments);
                                    });
}

Value unsupported(const Call& call) { throw Error("'{}' is not supported", call.builtin.name); }

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found != table.end() ? &*found : nullptr;
}

const Builtin* find_filter(std::string_view name) {
  for (const auto table : {value_filters(), text_filters(), sequence_filters()}) {
    if (const Builtin* filter = find_builtin(table, name)) return filter;
  }
  return nullptr;
}

const Builtin* find_test(std::string_view name) { return find_builtin(predicates(), name); }

const Builtin* find_method(const Value& owner, std::string_view name) {
  return find_builtin(owner.if_text() != nullptr ? text_methods() : value_methods(owner), name);
}

Value apply_filter(Context& context, std::string_view name, const Value& subject, const Arguments& arguments) {
  const Builtin* filter = find_filter(name);
  if (filter == nullptr) throw Error("there is no filter {}", quote(name));
  return invoke(context, *filter, subject, arguments);
}

bool apply_test(Context& context, std::string_view name, const Value& subject, const Arguments& arguments) {
  const Builtin* test = find_test(name);
  if (test == nullptr) throw Error("there is no test {}", quote(name));
  return invoke(context, *test, subject, arguments).is_true();
}

std::optional<size_t> position_of_word(std::string_view words, std::string_view word) {
  for (size_t position = 0; !words.empty(); ++position) {
    const std::string_view first = word_at(words, 0);
    if (first == word) return position;
    words.remove_prefix(std::min(first.size() + 1, words.size()));
  }
  return std::nullopt;
}

}  // namespace infer::jinja
