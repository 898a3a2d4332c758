#include "tools/serve/refusal.h"

#include "api/request_size.h"
#include "base/memory.h"

namespace infer::cli {
namespace {

template <class... Kinds>
bool is_among(const std::exception& error) {
  return (... || (dynamic_cast<const Kinds*>(&error) != nullptr));
}

}  // namespace

Refusal refusal_for(const std::exception& error) {
  if (is_among<std::bad_alloc, OutOfMemory>(error))
    return {503, "there is not enough memory for this request; shorten it, or try again later", kLackOfMemory};
  if (is_among<api::TooLarge>(error)) return {413, error.what()};
  return {is_among<Error, UsageError>(error) ? 400 : 500, error.what()};
}

}  // namespace infer::cli
