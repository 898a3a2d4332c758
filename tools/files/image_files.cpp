#include "tools/files/image_files.h"

#include <filesystem>

#include "base/files.h"
#include "base/strings.h"
#include "chat/pictures.h"
#include "media/image.h"

namespace infer::cli {

Image read_image(const std::string& path, const Model& model) {
  if (std::error_code absent; contains(path, "://") && !std::filesystem::exists(path, absent))
    throw Error("the image {} is an address; download it, and give the file", quote(path));
  try {
    chat::require_sight(*internals(model));
    Image image = {read_file(path)};
    media::decode(image.bytes);  // so that any damage is found while its name is known
    return image;
  } catch (const UsageError& error) {
    throw Error("{}: {}", printable(path), error.what());
  }
}

}  // namespace infer::cli
