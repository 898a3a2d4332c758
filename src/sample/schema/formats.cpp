// The values of `format`. Each pattern allows the usual forms, not all that its standard does.
#include <array>
#include <string>

#include "base/format.h"
#include "sample/schema/patterns.h"

namespace infer::grammar {

bool is_spelled_out_by_zod(std::string_view format) {
  constexpr std::array kNames = {"time",   "guid",      "cuid",      "cuid2",       "ulid",      "xid",     "ksuid",
                                 "nanoid", "base64",    "base64url", "e164",        "hex",       "mac",     "cidrv4",
                                 "cidrv6", "lowercase", "uppercase", "starts_with", "ends_with", "includes"};
  return std::ranges::count(kNames, format) > 0;
}

std::optional<Regular::Term> of_format(std::string_view format, Regular& regular) {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string date =
      R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
      R"(|([1-9]\d)" +
      fourth + "|([2468][048]|[13579][26])00)-02-29)";
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = minute + R"(:[0-5]\d(\.\d{1,6})?(Z|[+-])" + minute + ")";
  const std::string label = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
  const std::string host = "(" + label + R"(\.)+[a-zA-Z]{2,})";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string path = R"(([\w.~!$&'()*+,;=:@/?-]|%[0-9A-F]{2})*)";
  const auto uuid = [](std::string_view version) {
    return str("[0-9a-f]{{8}}-[0-9a-f]{{4}}-{}[0-9a-f]{{3}}-[89ab][0-9a-f]{{3}}-[0-9a-f]{{12}}", version);
  };
  std::map<std::string, std::string, std::less<>> patterns = {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", R"(P(\d{1,4}D|(\d{1,4}D)?T(\d{1,4}H(\d{1,4}M(\d{1,4}S)?)?|\d{1,4}M(\d{1,4}S)?|\d{1,4}S)))"},
      {"email", R"([\w+-]+(\.[\w+-]+)*@)" + host},
      {"hostname", host},
      {"uri", "[a-z]{2,10}://" + host + R"((:\d{1,4})?(/)" + path + ")?"},
      {"ipv4", "(" + octet + R"(\.){3})" + octet},
      {"ipv6", "([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|([0-9a-f]{1,4}:){1,3}(:[0-9a-f]{1,4}){1,4}"},
      {"uuid", uuid("[1-8]")}};
  for (const char* version : {"1", "3", "4", "5", "6", "7", "8"}) patterns[str("uuid{}", version)] = uuid(version);
  patterns["ipvanyaddress"] = patterns["ipv4"] + "|" + patterns["ipv6"];
  // These say how a text is used, not what it is.
  if (format == "password" || format == "binary" || format == "path" || format.ends_with("-path"))
    return Regular::kAnything;
  const auto found = patterns.find(format);
  if (found == patterns.end()) return std::nullopt;
  return containing("^(" + found->second + ")$", regular);
}

}  // namespace infer::grammar
