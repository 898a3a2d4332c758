#include "tools/files/mmproj_output.h"

#include <filesystem>

#include "base/log.h"
#include "base/signals.h"
#include "formats/gguf.h"
#include "library/facts.h"
#include "library/tower_file.h"
#include "quantize/mmproj.h"
#include "tools/files/outputs.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {

MmprojOutput::MmprojOutput(const Model& model, const std::string& output, std::string_view type)
    : path_(mmproj_name_for(output)) {
  namespace fs = std::filesystem;
  std::error_code absent;
  if (!model.can_see()) {
    if (fs::exists(path_, absent)) log::warning("{} stays, and will be taken for the new file's vision tower", path_);
    return;
  }
  if (output == kStdout || (fs::exists(output, absent) && !fs::is_regular_file(output, absent))) {
    log::warning("the vision tower is left out, since it needs a file of its own");
    return;
  }
  if (std::ranges::any_of(tower_of(model)->files,
                          [&](const std::string& own) { return fs::equivalent(own, path_, absent); }))
    return;
  if (fs::exists(path_, absent) && !fs::exists(output, absent))
    throw Error("{} exists, and the vision tower would replace it; remove it, or choose another name", path_);
  refuse_to_replace(path_, kGgufFile);
  file_ = mmproj_of(model, type);
}

void MmprojOutput::write() const {
  if (!file_) return;
  const DeferredInterrupt deferred;
  ProgressBar bar(ProgressBar::Unit::bytes);
  write_gguf(*file_, path_, bar.callback());
  log::info("wrote {}: the vision tower, of {}", path_, human_bytes(file_->tensor_bytes()));
}

}  // namespace infer::cli
