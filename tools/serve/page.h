// The chat page. Its files are in page/, and are built into the program.
#pragma once

#include "tools/serve/call.h"

namespace infer::cli {

/// The one that the call names, or else the page itself.
void send_page_file(Call& call);

}  // namespace infer::cli
