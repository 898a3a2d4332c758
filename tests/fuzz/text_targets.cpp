// An input is the whole of a template, a grammar, a schema, a file of prompts or a data set.
#include <nlohmann/json.hpp>

#include "api/openai/response.h"
#include "base/error.h"
#include "infer/engine.h"
#include "jinja/template.h"
#include "sample/grammar/gbnf.h"
#include "sample/grammar/matcher.h"
#include "sample/schema/schema.h"
#include "tests/fuzz/targets.h"
#include "tests/support/testing.h"
#include "tools/batch/requests.h"
#include "tools/quantize/calibration_records.h"

namespace infer::test {
namespace {

FuzzTarget templates() {
  const Json file = read_json(fixture("jinja_cases.json"));
  FuzzTarget target;
  for (const Json& each : file["cases"]) target.seeds.push_back(each["template"]);
  target.run = [variables = file["variables"]](const std::string& input) {
    jinja::Template(input, "the template")
        .render(variables, {.literal = {"word", "people", "schema"},
                            .trusted = {"people", "name"},
                            .now = 0,
                            .limits = {100'000, 10'000'000},
                            .is_lenient = input.size() % 2 == 0});
  };
  return target;
}

/// Follows the rules for a few tokens, each of which is a byte.
void follow(const std::function<grammar::Sequence(grammar::Grammar&)>& add) {
  constexpr uint32_t kEnd = 256;
  static std::array<char, kEnd> bytes;
  static const auto trie = [] {
    std::vector<std::string_view> pieces(kEnd + 1);
    for (uint32_t i = 0; i < kEnd; ++i) pieces[i] = {&(bytes[i] = static_cast<char>(i)), 1};
    return std::make_shared<grammar::TokenTrie>(std::move(pieces), grammar::Ranges(kEnd, kEnd));
  }();
  grammar::Grammar rules;
  const grammar::Rule root = rules.rule_of({add(rules)});
  rules.finish();
  if (rules.rule(root).starts.empty()) return;
  grammar::Matcher matcher(std::make_shared<grammar::Language>(std::move(rules), trie), root);
  for (uint32_t step = 0; step < 12; ++step) {
    matcher.forced_text();
    const grammar::Mask& mask = matcher.mask();
    std::vector<uint32_t> allowed;
    for (uint32_t token = 0; token < kEnd; ++token) {
      if ((mask[token / 64] >> token % 64 & 1) != 0) allowed.push_back(token);
    }
    if (allowed.empty()) return;
    matcher.advance(allowed[step * 7 % allowed.size()]);
  }
}

FuzzTarget grammars() {
  return {{"root ::= item (\",\" ws item)* | \"no\" # none\nws ::= | \" \"\nitem ::= [^,\\x00-\\x20] . \"\\u00e9\"? "
           "[a-c]{1,2}\n",
           "root ::= <a> !<[1]>* <[1]> sum\nsum ::= [0-9]+ | \"(\" sum ([-+] sum){1,} \")\"\n"},
          [](const std::string& input) {
            follow([&](grammar::Grammar& rules) {
              return grammar::add_gbnf(input, {257, [](std::string_view /*name*/) { return 'a'; }}, rules);
            });
          }};
}

FuzzTarget schemas() {
  return {
      {R"({"properties":{"a":{"type":["null","boolean"]},"b":{"enum":[1,"x",[]]}},"required":["b"],"maxProperties":3})",
       R"({"patternProperties":{"^x":{"const":1.5}},"propertyNames":{"maxLength":2},"additionalProperties":false})",
       R"({"prefixItems":[{"const":1}],"items":{"format":"date"},"minItems":1,"maxItems":4})",
       R"({"items":{"enum":[1,2,3]},"uniqueItems":true})",
       R"({"type":"integer","minimum":-12,"exclusiveMaximum":345,"multipleOf":3})",
       R"({"type":"number","exclusiveMinimum":-1.5e2,"maximum":0.25})",
       R"({"type":"string","pattern":"^(?!ab)(?:[a-f\\d]{2,3}|\\u00e9+?\\.)*$","minLength":2,"maxLength":9})",
       R"({"$defs":{"a":{"anyOf":[{"type":"null"},{"items":{"$ref":"#/$defs/a"}}]}},"allOf":[{"$ref":"#/$defs/a"}]})",
       R"({"oneOf":[{"type":"string"},{"type":"integer"}],"not":{}})"},
      [](const std::string& input) {
        follow([&](grammar::Grammar& rules) { return grammar::add_schema(parse_json(input, "the schema"), rules); });
      }};
}

void read_batch(const std::string& input) {
  static const Scratch scratch;
  const cli::PromptMaker prompts(input.ends_with("!") ? std::optional("{{ a }} and {{ b_c }}") : std::nullopt);
  TextReader reader(scratch.write("in", input), TextReader::Form::prose);
  const cli::Records records = cli::read_records(reader, {.fields = prompts.fields()});
  while (const std::optional<cli::Record> record = records()) {
    cli::OutputLines lines;
    if (input.size() % 2 == 0) lines.table.emplace().make_room_for(*record, prompts.fields());
    const cli::Label label(*record, 0, lines.table);
    std::string line;
    try {
      const cli::Generator& own = generator();
      const auto [request, options] =
          prompts.request_for(*record, label, {}, {own.model, own.request, own.adapters, own.uses_template});
      const PreparedRequest prepared = generator().chat.prepare(request);
      line = lines.result(label, api::CompletionWriter(generator().model, options, {}, std::span(&prepared, 1)).plain(),
                          0);
    } catch (const Error& error) {
      line = lines.error(label, error.what());
    } catch (const UsageError& error) {
      line = lines.error(label, error.what());
    }
    if (lines.first_length(line, false) != line.size()) std::abort();
  }
}

FuzzTarget batches() {
  return {{"a,B c\n1,two!", "one\r\n\ntwo\n", "id,prompt,seed\n1,\"a,\"\"b\nc\",5\n", "sep=;\nPrompt;x\na;b\n",
           "prompt\tid\na\t1\n", "Title\nprompt,stop,top_p,settings\n\"a\r\nb\",[],\"0,5\",\"{\"\"seed\"\":1}\"\n",
           std::string(R"({"id":123456789012345678901234,"a":-1e3,"b_c":"\"","settings":{"seed":1}})") + "\n!",
           std::string("\xff\xfe"
                       "a\0\n\0",
                       6),
           R"([{"prompt":"a"},"b"])",
           R"({"id":1,"prompt":"a","max_tokens":3,"stop":["x"],"temperature":0.5,"seed":1,"logit_bias":{"5":1}})",
           R"({"messages":[{"role":"user","content":[{"type":"text","text":"a"}]}],"chat_template_kwargs":{"a":1}})",
           R"({"custom_id":"a","method":"POST","url":"/v1/completions","body":{"prompt":[1,2],"top_p":0.5}})",
           R"({"prompt":"a","response_format":{"type":"json_schema","json_schema":{"schema":{"const":1}}},"lora":[]})"},
          read_batch};
}

/// The first byte chooses the file's name.
void read_examples(const std::string& input) {
  static const Scratch scratch;
  constexpr std::array kNames = {"in", "in.csv", "in.jsonl"};
  if (input.empty()) return;
  TextReader reader(scratch.write(kNames[static_cast<uint8_t>(input[0]) % kNames.size()], input.substr(1)),
                    TextReader::Form::prose);
  for (const cli::Record& record : cli::read_data_set(reader, {}).value_or(std::vector<cli::Record>())) {
    if (!cli::example_in(record)) cli::plain_text_in(record.fields);
  }
}

FuzzTarget data_sets() {
  return {{"0prompt,answer\na,b\n", "1messages,tools\n\"[{'role': 'user', 'content': None}]\",[]\n", "0A text.\n",
           R"(2{"conversations":[{"from":"human","value":"a"}],"system":"b"})",
           R"(2[{"instruction":"a","input":"b","output":"c"},{"text":["d"]}])",
           R"(2{"prompt":[{"role":"user","content":[{"type":"image"}]}],"completion":[{"role":"assistant"}]})",
           R"(2{"custom_id":"a","method":"POST","url":"/v1/completions","body":{"prompt":"a"}})"},
          read_examples};
}

}  // namespace

cli::Generator& generator() {
  static cli::Generator shared = [] {
    const Scratch scratch;
    const std::string with_tools =
        scratch.write("chat.jinja", "<tool_call>{{ tools | tojson }}{{ messages | tojson }}");
    cli::Flags flags("batch", "",
                     std::vector<std::string>{"--chat-template-file", with_tools, "-q", "-t", "1", "-m",
                                              fixture("models/qwen3.gguf")});
    cli::GenerationFlags generation(flags);
    if (flags.parse("")) generation.prepare();
    return generation.open();
  }();
  return shared;
}

FuzzTargets text_targets() {
  return {
      {"jinja", templates}, {"grammar", grammars}, {"schema", schemas}, {"batch", batches}, {"data_sets", data_sets}};
}

}  // namespace infer::test
