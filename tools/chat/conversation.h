// A chat's messages, and the file that keeps them.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace infer::cli {

struct Conversation {
  /// A user's message and all that follow it before the next one. They stay JSON, so that a file keeps keys that
  /// we do not know.
  using Turn = std::vector<Json>;

  std::optional<std::string> system;
  std::vector<Turn> turns;
  size_t dropped = 0;  ///< the first turns, which the model no longer sees

  /// The system message, and the turns from `first` on.
  Json messages(size_t first) const;

  /// Writes the file whole or not at all. Refuses to replace a file that is not a saved chat.
  void save(const std::string& path, const std::string& model) const;
  /// Also takes a bare list of messages, or any object with `messages`.
  static Conversation load(const std::string& path);
};

}  // namespace infer::cli
