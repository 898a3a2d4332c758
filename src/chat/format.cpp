#include "chat/format.h"

#include "base/error.h"

namespace infer {

std::string ChatFormat::source_for(const std::string& given, bool has_tools) const {
  if (const BuiltinTemplate* builtin = builtin_for(given)) return builtin->source();
  if (!given.empty()) return given;
  if (has_tools && tool_source) return *tool_source;
  if (!source) throw Error("{}", why_none);
  return *source;
}

}  // namespace infer
