// What a server needs of its sockets beside Asio.
#pragma once

#include <cstdint>
#include <string>

namespace infer {

using Socket = intptr_t;
constexpr Socket kNoSocket = -1;

enum class Direction { in, out };

/// Whether reading or writing would not wait, after waiting up to this long for that.
bool wait_until_ready(Socket socket, Direction direction, int milliseconds);
/// Ends whatever another thread waits for on it.
void shut_down(Socket socket);
/// Before it is bound. Its port may then be one that was just given up, but never one that another program listens
/// on, and other programs do not inherit it.
void prepare_to_listen(Socket socket);

bool is_ip4_address(const std::string& text);
bool is_ip6_address(const std::string& text);

}  // namespace infer
