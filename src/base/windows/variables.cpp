#include "base/variables.h"

namespace infer {

void set_variable(const std::string& name, const std::string& value) { _putenv_s(name.c_str(), value.c_str()); }

std::filesystem::path user_file(const char* xdg_name, const char* /*usual_folder*/, const char* name) {
  const std::filesystem::path folder = variable({xdg_name, "LOCALAPPDATA"});
  return folder.empty() ? folder : folder / "infer" / name;
}

}  // namespace infer
