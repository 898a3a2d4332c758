// The functions that every template can call.
#include "base/error.h"
#include "jinja/builtin.h"
#include "jinja/printing.h"

namespace infer::jinja {
namespace {

constexpr size_t kLongestRange = 100'000;  // as in Jinja's sandbox
constexpr size_t kLongestMessage = 1000;

Value range(const Call& call) {
  const bool has_start = call.find(1) != nullptr;
  const Integer stop = call[has_start ? 1 : 0].integer();
  const Integer step = call.get(2, 1).integer();
  if (step == 0) throw Error("the step of a range is zero");
  auto numbers = new_sequence(call.budget, Sequence::Kind::range);
  for (Integer i = has_start ? call[0].integer() : 0; step > 0 ? i < stop : i > stop; i += step) {
    if (numbers->size() == kLongestRange) throw Error("a range has more than {} items", kLongestRange);
    numbers->add(i);
  }
  return numbers;
}

Value make_dict(const Call& call) {
  if (call.arguments.positional.size() > 1) throw Error("too many arguments for '{}'", call.builtin.name);
  auto dict = new_dict(call.budget);
  if (const Value* entries = call.find(0)) {
    for (const Source next = iterate_pairs(call.budget, entries->defined()); const auto pair = next();) {
      dict->set(pair->if_sequence()->items()[0], pair->if_sequence()->items()[1]);
    }
  }
  for (const auto& [name, value] : call.arguments.keywords) dict->set(name, value);
  return dict;
}

Value make_namespace(const Call& call) {
  const Value members = make_dict(call);
  auto names = call.context.new_namespace();
  for (const auto& [name, value] : members.dict().entries()) names->set(name, value);
  return names;
}

class Cycler final : public Object {
 public:
  Cycler(Budget& budget, std::shared_ptr<Sequence> items)
      : Object(budget, "Cycler", items->depth() + 1), items_(std::move(items)) {}

  std::optional<Value> attribute(std::string_view name) override {
    if (name == "current") return items_->items()[position_];
    if (name == "items") return items_;
    if (name == "pos") return position_;
    if (name == "next") return method([this](const Arguments&) { return advance(); });
    if (name == "reset") return method([this](const Arguments&) { return reset(); });
    return std::nullopt;
  }

 private:
  Value advance() { return items_->items()[std::exchange(position_, (position_ + 1) % items_->size())]; }

  Value reset() {
    position_ = 0;
    return None{};
  }

  std::shared_ptr<Sequence> items_;
  size_t position_ = 0;
};

Value make_cycler(const Call& call) {
  if (call.find(0) == nullptr) throw Error("too few arguments for 'cycler'");
  auto items = new_sequence(call.budget, Sequence::Kind::tuple);
  for (const Value& item : call.arguments.positional) items->add(item);
  return std::make_shared<Cycler>(call.budget, items);
}

Value make_joiner(const Call& call) {
  const Value separator = call.get(0, Text::borrow(", "));
  return std::make_shared<Function>(
      call.budget, separator.depth(),
      [separator, used = false](const Arguments&) mutable { return std::exchange(used, true) ? separator : Text(); });
}

Value raise_exception(const Call& call) {
  const Text message = to_text(call.budget, call[0]);
  throw Error("{}{}", printable(message.view().substr(0, kLongestMessage)),
              message.size() > kLongestMessage ? "..." : "");
}

Value format_time(const Call& call) { return call.context.clock.format(call.budget, call[0].text()); }

constexpr Builtin kGlobals[] = {
    {"cycler", "*", make_cycler},        {"dict", "*", make_dict},
    {"joiner", "sep", make_joiner},      {"lipsum", "*", unsupported},
    {"namespace", "*", make_namespace},  {"raise_exception", "message", raise_exception},
    {"range", "start stop step", range}, {"strftime_now", "format", format_time},
};

/// `dict` is a function with one method of its own.
class DictType final : public Object {
 public:
  DictType(Context& context, const Builtin& make)
      : Object(context.budget, "function", 1), context_(context), make_(make) {}

  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return invoke(context_, make_, None{}, arguments); }

  std::optional<Value> attribute(std::string_view name) override {
    if (name != "fromkeys") return std::nullopt;
    return bind(context_, *find_method(new_dict(budget()), name), None{});
  }

 private:
  Context& context_;
  const Builtin& make_;
};

}  // namespace

std::optional<Value> find_global(Context& context, std::string_view name) {
  const Builtin* function = find_builtin(kGlobals, name);
  if (function == nullptr) return std::nullopt;
  return name == "dict" ? std::make_shared<DictType>(context, *function) : bind(context, *function, None{});
}

}  // namespace infer::jinja
