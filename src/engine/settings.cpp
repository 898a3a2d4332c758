#include "engine/settings.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <variant>

#include "base/error.h"

namespace infer {
namespace {

using Biases = decltype(Sampling::logit_bias);

struct Setting {
  std::string_view name;
  std::variant<float Sampling::*, int Sampling::*, uint64_t Sampling::*, Biases Sampling::*> field;
  std::string_view alias = name;
};

constexpr std::array kSettings = {
    Setting{"temperature", &Sampling::temperature, "temp"},
    Setting{"top_k", &Sampling::top_k},
    Setting{"top_p", &Sampling::top_p},
    Setting{"min_p", &Sampling::min_p},
    Setting{"repeat_penalty", &Sampling::repeat_penalty, "repetition_penalty"},
    Setting{"repeat_last_n", &Sampling::repeat_last_n},
    Setting{"presence_penalty", &Sampling::presence_penalty},
    Setting{"frequency_penalty", &Sampling::frequency_penalty},
    Setting{"logit_bias", &Sampling::logit_bias},
    Setting{"seed", &Sampling::seed},
};

void require(bool holds, std::string_view name, const Json& value, std::string_view kind) {
  if (!holds) throw UsageError("{} must be {}, not {}", name, kind, quote(dump_json(value)));
}

void read(std::string_view name, const Json& value, float& field) {
  require(value.is_number(), name, value, "a number");
  field = value.get<float>();
}

void read(std::string_view name, const Json& value, int& field) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  require(std::trunc(number) == number && std::abs(number) <= INT32_MAX, name, value, "a whole number");
  field = static_cast<int>(number);
}

void read(std::string_view name, const Json& value, uint64_t& field) {
  if (value.is_number_unsigned()) {
    field = value.get<uint64_t>();
    return;
  }
  int small = 0;
  read(name, value, small);
  require(small >= -1, name, value, "a whole number from 0");
  if (small >= 0) field = small;
}

/// A bias of false bans its token, since JSON has no infinity.
void read(std::string_view name, const Json& value, Biases& field) {
  constexpr std::string_view kKind = R"(an object such as {"15043": -2})";
  require(value.is_object(), name, value, kKind);
  field.clear();
  for (const auto& [id, bias] : value.items()) {
    Token token = 0;
    const auto [end, error] = std::from_chars(id.data(), id.data() + id.size(), token);
    require(error == std::errc() && *end == '\0' && (bias.is_number() || bias == false), name, value, kKind);
    field.emplace_back(token, bias.is_number() ? bias.get<float>() : -INFINITY);
  }
}

Json written(auto whole_number) { return whole_number; }

/// The shortest decimal that gives the float, not the double that equals it.
Json written(float number) { return std::strtod(str("{}", number).c_str(), nullptr); }

Json written(const Biases& biases) {
  Json object = Json::object();
  for (const auto& [token, bias] : biases)
    object[std::to_string(token)] = bias == -INFINITY ? Json(false) : written(bias);
  return object;
}

}  // namespace

bool set_by_name(Sampling& sampling, std::string_view name, const Json& value) {
  for (const Setting& setting : kSettings) {
    if (name != setting.name && name != setting.alias) continue;
    if (!value.is_null()) std::visit([&](auto field) { read(name, value, sampling.*field); }, setting.field);
    return true;
  }
  return false;
}

bool set_by_name(Request& request, std::string_view name, const Json& value) {
  if (name == "max_tokens" || name == "max_completion_tokens" || name == "n_predict") {
    if (value.is_null()) return true;
    int count = 0;
    read(name, value, count);
    require(count >= -1, name, value, "a whole number from 0, or -1 for no limit");
    request.max_tokens = count < 0 ? SIZE_MAX : count;
  } else if (name == "stop") {
    if (value.is_null()) return true;
    const Json list = value.is_array() ? value : Json::array({value});
    const auto is_text = [](const Json& stop) { return stop.is_string() && !stop.get<std::string>().empty(); };
    require(std::ranges::all_of(list, is_text), name, value, "a text, or a list of texts");
    request.stop = list;
  } else if (name == "ignore_eos") {
    if (value.is_null()) return true;
    require(value.is_boolean(), name, value, "true or false");
    request.ignore_eos = value;
  } else {
    return set_by_name(request.sampling, name, value);
  }
  return true;
}

Json by_name(const Request& request) {
  Json settings = {{"max_tokens", request.max_tokens == SIZE_MAX ? Json(-1) : Json(request.max_tokens)},
                   {"stop", request.stop},
                   {"ignore_eos", request.ignore_eos}};
  for (const Setting& setting : kSettings) {
    settings[std::string(setting.name)] =
        std::visit([&](auto field) { return written(request.sampling.*field); }, setting.field);
  }
  return settings;
}

}  // namespace infer
