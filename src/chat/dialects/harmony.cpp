// gpt-oss's Harmony. An answer is a run of messages, each with a header that names its channel and its recipient.
#include "chat/dialect.h"

namespace infer::chat::dialects {

void harmony(const Evidence& evidence, Dialect& dialect) {
  if (!evidence.has("<|channel|>") || !evidence.has("<|message|>")) return;
  const std::string next_message = "<|end|><|start|>assistant";
  dialect = {.thinking = {{"<|channel|>analysis<|message|>", next_message}},
             .text_open = {"<|channel|>final<|message|>", "<|channel|>final <|constrain|>json<|message|>",
                           "<|channel|>commentary<|message|>", "<|channel|>{any}<|message|>",
                           "<|channel|>{any}<|constrain|>{any}<|message|>"},
             .text_close = {next_message, "<|end|>"},
             .needs_text_open = true,
             .repeats_sections = true,
             .calls = Dialect::Calls{.last = {""}}};
  // The model names the recipient after the channel, and its template before it.
  const std::string recipient = " to=functions.{name}";
  const auto add_header = [&](const std::string& channel, const std::string& format) {
    dialect.calls->leading.push_back("<|channel|>" + channel + recipient + format + "<|message|>");
    dialect.calls->leading.push_back(recipient + "<|channel|>" + channel + format + "<|message|>");
  };
  for (const char* format : {" <|constrain|>json", " json", ""}) add_header("commentary", format);
  for (const char* format : {"{any}", "{any}<|constrain|>{any}"}) add_header("{any}", format);
}

}  // namespace infer::chat::dialects
