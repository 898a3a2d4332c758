#include "base/sockets.h"

#include "base/windows/win32.h"
// This needs the one above.
#include <ws2tcpip.h>

namespace infer {

bool wait_until_ready(Socket socket, Direction direction, int milliseconds) {
  WSAPOLLFD wanted = {static_cast<SOCKET>(socket), static_cast<SHORT>(direction == Direction::in ? POLLIN : POLLOUT)};
  return WSAPoll(&wanted, 1, milliseconds) > 0;
}

void shut_down(Socket socket) { shutdown(socket, SD_BOTH); }

// Here SO_REUSEADDR would let two programs listen on one port.
void prepare_to_listen(Socket socket) {
  const BOOL yes = TRUE;
  setsockopt(socket, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, reinterpret_cast<const char*>(&yes), sizeof yes);
}

bool is_ip4_address(const std::string& text) {
  in_addr address{};
  return inet_pton(AF_INET, text.c_str(), &address) == 1;
}

bool is_ip6_address(const std::string& text) {
  in6_addr address{};
  return inet_pton(AF_INET6, text.c_str(), &address) == 1;
}

}  // namespace infer
