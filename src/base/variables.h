// The process's environment variables, of which an empty one counts as not set, and the folders that they name.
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

void set_variable(const std::string& name, const std::string& value);

#ifdef _WIN32
constexpr const char* kHomeVariable = "USERPROFILE";
#else
constexpr const char* kHomeVariable = "HOME";
#endif

/// Our file in the folder that an XDG variable names, or else in the usual one: under HOME, or on Windows LOCALAPPDATA.
/// Empty if neither is set.
std::filesystem::path user_file(const char* xdg_name, const char* usual_folder, const char* name);

}  // namespace infer
