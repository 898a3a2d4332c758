// MiroThinker names an MCP server in each call. Its template fails on earlier calls, so it shows none.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void mirothinker(const Evidence& evidence, Dialect& dialect) {
  if (dialect.calls || !evidence.mentions("<use_mcp_tool>")) return;
  const auto head = [](const std::string& server) {
    return "<use_mcp_tool>\n<server_name>" + server + "</server_name>\n<tool_name>{name}</tool_name>\n<arguments>\n";
  };
  dialect.calls = {.first = {head("generic-extras"), head("{id}")}, .last = {"\n</arguments>\n</use_mcp_tool>"}};
}

}  // namespace infer::chat::dialects
