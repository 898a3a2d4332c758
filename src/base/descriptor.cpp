#include "base/descriptor.h"

#include <cerrno>

#include "base/signals.h"

namespace infer {

bool Descriptor::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const std::optional<size_t> count = write_some(bytes);
    if (!count && (errno != EINTR || *interrupt_flag())) return false;
    bytes.remove_prefix(count.value_or(0));
  }
  return true;
}

}  // namespace infer
