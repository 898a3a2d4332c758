#include "tools/serve/page.h"

#include <algorithm>
#include <array>

namespace infer::cli {
namespace {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

constexpr auto kPageFiles = std::to_array<PageFile>({
#include "page.inc"
});

/// The page shows a model's output as text. Should that ever fail, the browser still runs and loads nothing else.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const char* type_of(std::string_view name) {
  return name.ends_with(".html")  ? "text/html; charset=utf-8"
         : name.ends_with(".css") ? "text/css; charset=utf-8"
         : name.ends_with(".svg") ? "image/svg+xml"
                                  : "text/javascript; charset=utf-8";
}

}  // namespace

void send_page_file(Call& call) {
  const std::string_view name = call.name.empty() ? std::string_view("index.html") : call.name;
  const auto file = std::ranges::find(kPageFiles, name, &PageFile::name);
  if (file == kPageFiles.end()) throw api::Refusal{404, "the page has no such file"};
  call.exchange.set_header("Content-Security-Policy", kPolicy);
  call.exchange.set_header("X-Content-Type-Options", "nosniff");
  call.exchange.set_header("Cache-Control", "no-cache");
  call.exchange.respond(200, type_of(name), file->text);
}

}  // namespace infer::cli
