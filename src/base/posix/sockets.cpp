#include "base/sockets.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

namespace infer {

bool wait_until_ready(Socket socket, Direction direction, int milliseconds) {
  pollfd wanted = {static_cast<int>(socket), static_cast<short>(direction == Direction::in ? POLLIN : POLLOUT), 0};
  return poll(&wanted, 1, milliseconds) > 0;
}

void shut_down(Socket socket) { shutdown(static_cast<int>(socket), SHUT_RDWR); }

void prepare_to_listen(Socket socket) {
  const int yes = 1;
  setsockopt(static_cast<int>(socket), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  fcntl(static_cast<int>(socket), F_SETFD, FD_CLOEXEC);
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
