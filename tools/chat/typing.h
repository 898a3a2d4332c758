// How a message is typed over several lines: each but the last ends with a backslash, or all stand between """.
#pragma once

#include <string_view>

namespace infer::cli {

constexpr std::string_view kPrompt = "> ";
constexpr std::string_view kIndent = "  ";
constexpr std::string_view kBlockQuotes = R"(""")";

/// Whether what was typed asks for another line.
inline bool goes_on(std::string_view typed) {
  if (!typed.starts_with(kBlockQuotes)) return typed.ends_with('\\');
  return typed.find(kBlockQuotes, kBlockQuotes.size()) == std::string_view::npos;
}

/// Drops the quotes around a block, with the line ends next to them.
inline std::string_view without_block_quotes(std::string_view typed) {
  const size_t quotes = kBlockQuotes.size();
  if (typed.size() < 2 * quotes || !typed.starts_with(kBlockQuotes) || !typed.ends_with(kBlockQuotes)) return typed;
  typed = typed.substr(quotes, typed.size() - 2 * quotes);
  if (typed.starts_with('\n')) typed.remove_prefix(1);
  if (typed.ends_with('\n')) typed.remove_suffix(1);
  return typed;
}

}  // namespace infer::cli
