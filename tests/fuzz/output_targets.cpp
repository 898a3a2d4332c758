// An input is what a model or its template wrote, or a file that an earlier run or Ollama left.
#include <nlohmann/json.hpp>

#include <filesystem>

#include "base/strings.h"
#include "hub/hub.h"
#include "tests/chat/published.h"
#include "tests/chat/speaking.h"
#include "tests/fuzz/targets.h"
#include "tests/support/testing.h"
#include "text/markdown.h"
#include "text/word_wrapper.h"
#include "tools/batch/journal.h"
#include "tools/chat/conversation.h"

namespace infer::test {
namespace {

/// The first byte chooses a dialect, and the second a vocabulary, a format and where the prompt ended.
/// What a grammar admits must be read as calls with JSON objects.
void read_answer(const std::string& input) {
  constexpr std::array kNames = {"qwen3",  "qwen3-coder", "llama3.1", "gpt-oss",
                                 "gemma4", "lfm2",        "glm-4.7",  "mistral-v11"};
  if (input.size() < 2) return;
  const auto choice = static_cast<uint8_t>(input[1]);
  const std::pair key(kNames[static_cast<uint8_t>(input[0]) % kNames.size()], static_cast<Markers>(choice % 3));
  static std::map<std::pair<const char*, Markers>,
                  std::pair<std::unique_ptr<Speaking>, std::unique_ptr<chat::AnswerGrammar>>>
      models;
  auto& [model, rules] = models[key];
  if (!model) {
    model = std::make_unique<Speaking>(builtin(key.first), key.second);
    rules = std::make_unique<chat::AnswerGrammar>(model->grammar());
  }
  const std::string written = input.substr(2);
  const chat::Opening opening = {static_cast<chat::Opening::Place>(choice / 3 % 4)};
  const bool has_format = choice > 'z';
  const ChatMessage message =
      model->parsed(written, rules->functions, opening,
                    has_format ? AnswerFormat::Kind::grammar : AnswerFormat::Kind::free, choice > 200);
  if (::testing::Test::HasFailure()) std::abort();
  if (!has_format && key.second != Markers::text && model->refused(written, *rules, opening).empty()) {
    for (const ToolCall& call : message.calls()) {
      if (!Json::accept(call.arguments)) std::abort();
    }
  }
  WordWrapper(8).push(MarkdownStyler().push(message.text()));
}

FuzzTarget answers() {
  return {
      {"00<think>a</think>b<tool_call>\n{\"name\": \"get_tide\", \"arguments\": {\"harbour\": \"a\"}}\n</tool_call>",
       "11<tool_call><function=get_tide_table><parameter=days>\n[1]\n</parameter></function></tool_call>",
       R"(20{"name": "get_tide_table", "parameters": {}})",
       "30<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b",
       "30<|channel|>commentary to=functions.get_tide_table<|message|>{}",
       "40<|channel>thought\na<channel|><|tool_call>call:get_tide_table{days:[{k:<|\"|>a<|\"|>}]}<tool_call|>",
       "52<|tool_call_start|>[get_tide(harbour='a', hours=1), get_tide_table()]<|tool_call_end|>",
       "61<tool_call>get_tide<arg_key>harbour</arg_key><arg_value>a</arg_value></tool_call>",
       "70[TOOL_CALLS]get_tide_table[CALL_ID]a[ARGS]{}", "02# A\n- *b* **c** `d`\n```\ne\n```\n"},
      read_answer};
}

/// The dialect is derived from what the template writes.
FuzzTarget dialects() {
  FuzzTarget target = {.run = [](const std::string& source) {
    const Speaking model(source, Markers::text);
    if (model.renderer.syntax().dialect.calls) model.grammar();
  }};
  for (const std::string_view name : builtin_template_names()) target.seeds.push_back(builtin(name));
  return target;
}

/// The first byte says which kind of file the rest is.
void read_stored(const std::string& input) {
  static const Scratch scratch;
  static const Json job = read_json(fixture("batch-1/out.jsonl.state"))["job"];
  const std::string content = input.substr(input.empty() ? 0 : 1);
  if (input.starts_with('c')) {
    cli::Conversation::load(scratch.write("chat.json", content)).messages(0);
  } else if (input.starts_with('s')) {
    scratch.write("out.state", content);
    const cli::Journal journal(scratch.write("out", "{}\n"), job, {}, false);
  } else if (input.starts_with('m')) {
    std::filesystem::copy(fixture("ollama/blobs"), scratch / "blobs",
                          std::filesystem::copy_options::skip_existing | std::filesystem::copy_options::recursive);
    const ScopedVariable store("OLLAMA_MODELS", scratch.path().c_str());
    const ScopedVariable cache("INFER_OLLAMA_CACHE", (scratch / "pulled").c_str());
    scratch.write("manifests/a/b/c/d", content);
    hub::resolve("ollama:a/b/c:d");
    hub::preset_of("ollama:a/b/c:d");
  }
}

FuzzTarget stored_files() {
  return {{R"(c{"version":1,"messages":[{"role":"system","content":"a"},{"role":"user","content":"b"}],)"
           R"("dropped":[{"role":"assistant","content":[{"type":"text","text":"c"}]}]})",
           "s" + read_file(fixture("batch-1/out.jsonl.state")),
           "m" + read_file(fixture("ollama/manifests/hf.co/acme/Tiny/Q4"))},
          read_stored};
}

}  // namespace

FuzzTargets output_targets() { return {{"answers", answers}, {"dialects", dialects}, {"stored", stored_files}}; }

}  // namespace infer::test
