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
  bool has_one_user = false;         ///< so all keys are known as the empty one
  bool is_exposed = false;           ///< beyond this machine

  /// A web page can send a request to any address, and can point its own name at this one. Both are refused, but for
  /// the server's own page. An allowed origin gets the headers that let it read the response.
  void check_sender(Exchange& exchange) const;
  /// Gives the API key that the request brings, in either header and whether or not the server asks for one. It may be
  /// empty. Throws a Refusal if it is not among the keys.
  std::string identify(Exchange& exchange) const;
};

/// SHA-256. Comparing these takes a time that says nothing about the texts.
std::string digest_of(std::string_view text);

/// 128 bits that nobody can guess, in hexadecimal.
std::string random_digits();

}  // namespace infer::cli
