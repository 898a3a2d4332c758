// Which route answers a request, and in which protocol.
#pragma once

#include "tools/serve/call.h"

namespace infer::cli {

/// Answers any failure too, in the form of the route's protocol.
void handle(Services& services, Exchange& exchange);

}  // namespace infer::cli
