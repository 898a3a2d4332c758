// The process's environment variables, of which an empty one counts as not set.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace infer {

/// The first of these that is set, or nothing.
inline std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

/// Our file in the folder that an XDG variable names, or else in the usual one under HOME. Empty if neither is set.
inline std::filesystem::path user_file(const char* xdg_name, const char* usual_folder, const char* name) {
  const std::filesystem::path ours = std::filesystem::path("infer") / name;
  if (const std::filesystem::path folder = variable({xdg_name}); !folder.empty()) return folder / ours;
  const std::filesystem::path home = variable({"HOME"});
  return home.empty() ? home : home / usual_folder / ours;
}

}  // namespace infer
