#include "tools/flags/key_flags.h"

#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"
#include "base/variables.h"

namespace infer::cli {

KeyFlags::KeyFlags(Flags& flags, const std::string& help) {
  flags.add("--api-key KEY", keys_, help);
  flags.add("--api-key-file FILE", file_, "The same, with a key in each line; # starts a comment line");
}

std::vector<std::string> KeyFlags::all() const {
  std::vector<std::string> keys = keys_;
  if (const std::string key = variable({"INFER_API_KEY"}); !key.empty()) keys.push_back(key);
  if (std::ranges::count(keys, "") > 0) throw UsageError("the API key is empty");
  if (!file_) return keys;
  const size_t earlier = keys.size();
  std::string text = read_text_file(*file_);
  std::ranges::replace(text, '\r', '\n');
  for (const std::string_view line : split(text, '\n')) {
    if (!trimmed(line).empty() && !trimmed(line).starts_with('#')) keys.emplace_back(trimmed(line));
  }
  if (keys.size() == earlier) throw Error("{} holds no key", *file_);
  return keys;
}

}  // namespace infer::cli
