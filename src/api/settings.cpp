#include "api/settings.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <variant>

#include "base/error.h"
#include "sample/sampler_names.h"

namespace infer::api {
namespace {

using Biases = decltype(Sampling::logit_bias);

template <class... Types>
using SamplingField = std::variant<Types Sampling::*...>;

struct Setting {
  std::string_view name;
  SamplingField<float, int, uint64_t, Biases, std::vector<std::string>, std::vector<Token>> field;
  std::string_view alias = name;
};

constexpr std::array kSettings = {
    Setting{"temperature", &Sampling::temperature, "temp"},
    Setting{"top_k", &Sampling::top_k},
    Setting{"top_p", &Sampling::top_p},
    Setting{"min_p", &Sampling::min_p},
    Setting{"typical_p", &Sampling::typical_p, "typical"},
    Setting{"repeat_penalty", &Sampling::repeat_penalty, "repetition_penalty"},
    Setting{"repeat_last_n", &Sampling::repeat_last_n},
    Setting{"presence_penalty", &Sampling::presence_penalty},
    Setting{"frequency_penalty", &Sampling::frequency_penalty},
    Setting{"dry_multiplier", &Sampling::dry_multiplier},
    Setting{"dry_base", &Sampling::dry_base},
    Setting{"dry_allowed_length", &Sampling::dry_allowed_length},
    Setting{"dry_penalty_last_n", &Sampling::dry_penalty_last_n},
    Setting{"dry_sequence_breakers", &Sampling::dry_sequence_breakers},
    Setting{"xtc_probability", &Sampling::xtc_probability},
    Setting{"xtc_threshold", &Sampling::xtc_threshold},
    Setting{"samplers", &Sampling::samplers},
    Setting{"logit_bias", &Sampling::logit_bias},
    Setting{"stop_token_ids", &Sampling::stop_tokens},
    Setting{"seed", &Sampling::seed},
};

/// A later one overrides an earlier one.
constexpr std::array<std::string_view, 3> kNamesOfMaxTokens = {"max_tokens", "max_completion_tokens", "n_predict"};

/// Ours, llama-server's two and vLLM's.
constexpr std::array<std::string_view, 4> kNamesOfBudget = {"reasoning_budget", "reasoning_budget_tokens",
                                                            "thinking_budget_tokens", "thinking_token_budget"};

void require(bool holds, std::string_view name, const Json& value, std::string_view kind) {
  if (!holds) throw UsageError("{} must be {}, not {}", name, kind, quote(dump_json(value)));
}

/// SillyTavern sends a list in a text. An empty text is an empty list.
Json unwrapped(const Json& value) {
  constexpr size_t kMostItems = 1 << 16;
  if (!value.is_string()) return value;
  const auto& text = value.get_ref<const std::string&>();
  try {
    return text.empty() ? Json::array() : parse_json(text, "the list", kMostItems);
  } catch (const Error&) {
    return value;
  }
}

bool is_whole(const Json& number) {
  return number.is_number() && std::trunc(number.get<double>()) == number.get<double>();
}

void read(std::string_view name, const Json& value, float& field) {
  const Json number = unquoted(value);
  require(number.is_number(), name, value, "a number");
  field = number.get<float>();
}

/// These are counts, and one beyond the type's range means "all" just as well.
void read(std::string_view name, const Json& value, int& field) {
  const Json number = unquoted(value);
  require(is_whole(number), name, value, "a whole number");
  field = static_cast<int>(std::clamp<double>(number.get<double>(), INT32_MIN, INT32_MAX));
}

/// A negative seed stands for the one with the same 64 bits.
void read(std::string_view name, const Json& value, uint64_t& field) {
  const Json number = unquoted(value);
  require(number.is_number_integer() || (is_whole(number) && std::abs(number.get<double>()) < 0x1p63), name, value,
          "a whole number of 64 bits");
  if (number.is_number_unsigned()) {
    field = number.get<uint64_t>();
  } else if (number != -1) {
    field = static_cast<uint64_t>(number.get<int64_t>());
  }
}

void read(std::string_view name, const Json& value, bool& field) {
  const Json truth = unquoted(value);
  require(truth.is_boolean() || truth == 0 || truth == 1, name, value, "true or false");
  field = truth == true || truth == 1;
}

void read(std::string_view name, const Json& given, std::vector<std::string>& field) {
  const Json value = unwrapped(given);
  require(value.is_array() && std::ranges::all_of(value, &Json::is_string), name, value, "a list of texts");
  field = value;
}

void read(std::string_view name, const Json& given, std::vector<Token>& field) {
  const Json value = unwrapped(given);
  require(value.is_array(), name, value, "a list of token ids");
  field.clear();
  for (const Json& id : value) read(name, id, field.emplace_back());
}

template <class Type>
void read(std::string_view name, const Json& value, Sampling& sampling, Type Sampling::*field) {
  read(name, value, sampling.*field);
}

/// An object or a list of pairs, with ids or texts. A bias of false bans its token, since JSON has no infinity.
void read(std::string_view name, const Json& given, Sampling& sampling, Biases Sampling::* /*field*/) {
  const Json value = unwrapped(given);
  constexpr std::string_view kKind = R"(an object such as {"15043": -2}, or a list such as [[15043, -2]])";
  const auto add = [&](const Json& target, const Json& amount) {
    float bias = -INFINITY;
    if (amount != false) read("a logit bias", amount, bias);
    if (target.is_string()) return void(sampling.text_bias.emplace_back(target, bias));
    read("a token id", target, sampling.logit_bias.emplace_back(0, bias).first);
  };
  require(value.is_structured(), name, value, kKind);
  sampling.logit_bias.clear();
  sampling.text_bias.clear();
  for (const auto& [key, item] : value.items()) {
    if (value.is_array()) {
      require(item.is_array() && item.size() == 2, name, value, kKind);
      add(item[0], item[1]);
    } else {
      int64_t id = 0;
      const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
      add(error == std::errc() && end == key.data() + key.size() ? Json(id) : Json(key), item);
    }
  }
}

std::vector<std::string> stops_in(const Json& value) {
  const Json list = value.is_array() ? value : Json::array({value});
  std::vector<std::string> stops;
  for (const Json& stop : list) {
    if (stop.is_null() || stop == Json("")) continue;
    require(stop.is_string(), "stop", value, "a text, or a list of texts");
    stops.push_back(stop);
  }
  return stops;
}

Json written(const auto& plain) { return plain; }

/// The shortest decimal that gives the float, not the double that equals it.
Json written(float number) { return std::strtod(str("{}", number).c_str(), nullptr); }

template <class Target>
Json written(const std::vector<std::pair<Target, float>>& biases) {
  Json object = Json::object();
  for (const auto& [target, bias] : biases) object[str("{}", target)] = bias == -INFINITY ? Json(false) : written(bias);
  return object;
}

}  // namespace

Json unquoted(const Json& value) {
  constexpr size_t kLongest = 64;
  if (!value.is_string()) return value.is_primitive() ? value : Json();
  const auto& text = value.get_ref<const std::string&>();
  return text.size() <= kLongest ? Json::parse(text, nullptr, false) : Json();
}

bool set_by_name(Sampling& sampling, std::string_view name, const Json& value) {
  const auto setting =
      std::ranges::find_if(kSettings, [&](const Setting& each) { return name == each.name || name == each.alias; });
  if (setting == kSettings.end()) return false;
  if (value.is_null() || (name == "dry_base" && unquoted(value).is_number() && unquoted(value) < 1)) return true;
  if (name == "samplers" && value.is_string() && !value.get_ref<const std::string&>().starts_with('[')) {
    sampling.samplers = samplers_by_letter(value.get_ref<const std::string&>());
  } else {
    std::visit([&](auto field) { read(name, value, sampling, field); }, setting->field);
  }
  return true;
}

bool set_by_name(ChatRequest& request, std::string_view name, const Json& value) {
  if (std::ranges::count(kNamesOfMaxTokens, name) > 0) {
    if (value.is_null()) return true;
    int count = 0;
    read(name, value, count);
    require(count >= -1, name, value, "a whole number from 0, or -1 for no limit");
    request.max_tokens = count < 0 ? SIZE_MAX : count;
  } else if (std::ranges::count(kNamesOfBudget, name) > 0) {
    if (value.is_null()) return true;
    int count = 0;
    read(name, value, count);
    request.reasoning_budget = count < 0 ? std::nullopt : std::optional<size_t>(count);
  } else if (name == "stop") {
    if (!value.is_null()) request.stop = stops_in(value);
  } else if (name == "ignore_eos") {
    if (!value.is_null()) read(name, value, request.ignore_eos);
  } else if (name == "cache_salt") {
    if (value.is_null()) return true;
    if (!value.is_string() && !value.is_number_integer()) throw UsageError("cache_salt must be a text");
    request.cache_salt = value.is_string() ? value.get<std::string>() : dump_json(value);
  } else {
    return set_by_name(request.sampling, name, value);
  }
  return true;
}

void set_all_by_name(ChatRequest& request, const Json& object) {
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) set_by_name(request, name, value);
  for (const std::string_view name : kNamesOfMaxTokens) set_by_name(request, name, member(object, name));
}

Json by_name(const ChatRequest& request) {
  Json settings = {{"max_tokens", request.max_tokens == SIZE_MAX ? Json(-1) : Json(request.max_tokens)},
                   {"stop", request.stop},
                   {"ignore_eos", request.ignore_eos},
                   {"reasoning_budget", request.reasoning_budget ? Json(*request.reasoning_budget) : Json(-1)}};
  for (const Setting& setting : kSettings) {
    settings[std::string(setting.name)] =
        std::visit([&](auto field) { return written(request.sampling.*field); }, setting.field);
  }
  settings["logit_bias"].update(written(request.sampling.text_bias));
  return settings;
}

}  // namespace infer::api
