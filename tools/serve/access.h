// Who may use the server.
#pragma once

#include <string>
#include <vector>

#include "tools/serve/http.h"

namespace infer::cli {

struct Access {
  std::vector<std::string> keys;
  std::vector<std::string> hosts;    ///< names beside localhost; "*" is any
  std::vector<std::string> origins;  ///< "*" is any
  bool is_exposed = false;           ///< beyond this machine

  /// A web page can send a request to any address, and can point its own name at this one. Both are refused.
  /// An allowed origin gets the headers that let it read the response.
  void check_sender(Exchange& exchange) const;
  void check_key(Exchange& exchange) const;
};

}  // namespace infer::cli
