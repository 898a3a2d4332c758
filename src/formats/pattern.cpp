#include "formats/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"

namespace infer {

Pattern::Pattern(std::string source) : source_(std::move(source)) {
  const std::string limited = "(*LIMIT_MATCH=10000)" + source_;
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(limited.data()), limited.size(), 0, &error, &offset, nullptr);
  if (code == nullptr) throw Error("{} is not a regular expression", quote(source_));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
}

bool Pattern::is_in(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free);
  const int result = pcre2_match(static_cast<const pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                 text.size(), 0, 0, match.get(), nullptr);
  if (result < 0 && result != PCRE2_ERROR_NOMATCH)
    throw Error("the pattern {} takes too long to match", quote(source_));
  return result >= 0;
}

}  // namespace infer
