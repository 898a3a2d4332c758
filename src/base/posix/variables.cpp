#include "base/variables.h"

namespace infer {

void set_variable(const std::string& name, const std::string& value) { setenv(name.c_str(), value.c_str(), 1); }

std::filesystem::path user_file(const char* xdg_name, const char* usual_folder, const char* name) {
  const std::filesystem::path ours = std::filesystem::path("infer") / name;
  if (const std::filesystem::path folder = variable({xdg_name}); !folder.empty()) return folder / ours;
  const std::filesystem::path home = variable({kHomeVariable});
  return home.empty() ? home : home / usual_folder / ours;
}

}  // namespace infer
