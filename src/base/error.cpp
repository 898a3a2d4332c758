#include "base/error.h"

#include <cerrno>

namespace infer {

std::error_code last_error_code() {
  // Windows has errors that errno cannot name. They are kept as their negatives.
  return errno < 0 ? std::error_code(-errno, std::system_category()) : std::error_code(errno, std::generic_category());
}

bool lacked_room() {
#ifdef EDQUOT
  if (errno == EDQUOT) return true;
#endif
  return errno == ENOSPC || errno == EFBIG;
}

}  // namespace infer
