#include "tools/serve/http_client.h"

#include <boost/asio/ip/tcp.hpp>
#include <iterator>

#include "base/error.h"
#include "base/strings.h"

namespace infer::cli {

// With HTTP/1.0, the body is all that comes before the connection is closed.
HttpReply http_get(const std::string& host, int port, const std::string& path, const std::string& key) {
  boost::asio::ip::tcp::iostream stream;
  stream.expires_after(std::chrono::seconds(10));
  stream.connect(host, std::to_string(port));
  stream << str("GET {} HTTP/1.0\r\nAuthorization: Bearer {}\r\n\r\n", path, printable(key)) << std::flush;
  std::string version;
  int status = 0;
  if (!(stream >> version >> status) || !version.starts_with("HTTP/"))
    throw Error("no server answers at {}, port {}; start one with `infer serve`, or give its --host and --port",
                quote(host), port);
  const std::string rest(std::istreambuf_iterator<char>(stream), {});
  return {status, std::string(after(rest, "\r\n\r\n"))};
}

}  // namespace infer::cli
