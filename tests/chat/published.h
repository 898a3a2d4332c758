// Every chat template at hand: the publishers' in the test data, the built-in ones and the tests' own.
#pragma once

#include <filesystem>
#include <map>

#include "base/files.h"
#include "chat/builtin_templates.h"
#include "tests/chat/own_templates.h"
#include "tests/support/testing.h"

namespace infer::test {

/// Their sources by name. Without the test data there are none of the publishers'.
inline const std::map<std::string, std::string>& all_templates() {
  static const std::map<std::string, std::string> kAll = [] {
    std::map<std::string, std::string> all = {{"inkling-form", kInklingForm}, {"muse-form", kMuseForm}};
    for (const std::string_view name : builtin_template_names())
      all.emplace(name, find_builtin_template(name)->source());
    if (const std::optional<std::string> folder = test_data("chat-templates")) {
      for (const std::filesystem::path& path : std::filesystem::directory_iterator(*folder)) {
        if (path.extension() == ".jinja") all.emplace(path.stem(), read_file(path));
      }
    }
    return all;
  }();
  return kAll;
}

inline std::string builtin(std::string_view name) { return find_builtin_template(name)->source(); }

}  // namespace infer::test
