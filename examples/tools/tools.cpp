// Holds a conversation in which the model may look up the tide. Usage: tools MODEL QUESTION
#include <infer/chat.h>

#include <iostream>

int main(int count, char** arguments) try {
  if (count != 3) throw std::invalid_argument("give a model and a question");
  infer::Chat chat{infer::Model(arguments[1])};
  infer::ChatRequest request{.messages = {{infer::Role::user, {infer::Text{arguments[2]}}}},
                             .tools = {{"get_tide", "The tide's height at a harbour",
                                        R"({"properties": {"harbour": {"type": "string"}}, "required": ["harbour"]})"}},
                             .sampling = {.temperature = 0}};
  for (int round = 0; round < 4 && request.messages.back().role != infer::Role::assistant; ++round) {
    const infer::ChatMessage answer = request.messages.emplace_back(chat.answer(request).message);
    if (!answer.text().empty()) std::cout << answer.text() << '\n';
    for (const infer::ToolCall& call : answer.calls()) {
      std::cout << call.name << ' ' << call.arguments << '\n';
      request.messages.push_back({infer::Role::tool, {infer::ToolResult{call.id, "4.2 m"}}});
    }
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
