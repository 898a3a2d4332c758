// Files as people save them give the same results as clean ones.
#include <gmock/gmock.h>

#include "tests/tools/program.h"

namespace infer::test {
namespace {

using ::testing::HasSubstr;

class PromptFiles : public Program {
 protected:
  Result batch(const std::string& name, std::string_view content, const std::string& flags = "") const {
    scratch_.write(name, content);
    return shell(str("infer batch -m $M/qwen3.gguf -n 16 --ignore-eos -s 1 -i {} {}", name, flags));
  }

  /// What these prompts give as clean JSONL.
  std::string answers(const std::vector<std::string>& prompts) const {
    std::string lines;
    for (const std::string& prompt : prompts) lines += dump_json({{"prompt", prompt}}) + "\n";
    const Result result = batch("clean.jsonl", lines);
    EXPECT_EQ(result.status, 0);
    return result.out;
  }

  Result piped(const std::string& source, const std::string& flags = "") const {
    return shell(str("{} | infer batch -m $M/qwen3.gguf -n 16 --ignore-eos -s 1 {}", source, flags));
  }

  /// The same in every encoding, and from a pipe.
  void expect_read_as(const std::string& expected, const std::string& name, std::string_view content,
                      const std::string& flags = "") const {
    SCOPED_TRACE(content);
    EXPECT_EQ(batch(name, content, flags).out, expected);
    for (const char* filter :
         {"cat", R"((printf '\xef\xbb\xbf'; sed 's/$/\r/'))", "iconv -f UTF-8 -t UTF-16", R"(tr '\n' '\r')"}) {
      EXPECT_EQ(piped(str("< {} {}", name, filter[0] == '(' ? str("bash -c \"{}\"", filter) : filter), flags).out,
                expected)
          << filter;
    }
  }
};

TEST_F(PromptFiles, PlainText) {
  const std::string expected = answers({"Fix the prompt, please", "{café}, \"x\"", "[1] three"});
  expect_read_as(expected, "in.txt", "\nFix the prompt, please\n \n{café}, \"x\"\n[1] three");
  expect_read_as(answers({"Q: a, text", "Q: b"}), "in.txt", "a, text\nb\n", "--prompt-template 'Q: {{ text }}'");
  EXPECT_EQ(batch("in.csv", "prompt\n", "--input-format text").out, answers({"prompt"}));
}

TEST_F(PromptFiles, Json) {
  const std::string expected = answers({"a \"]}\\", "é\nb"});
  for (const char* content :
       {R"({"prompt": "a \"]}\\"})"
        "\n\n"
        R"({"Prompt": "é\nb", "seed": null})",
        R"([{"prompt": "a \"]}\\"},{"prompt": "é\nb"}])",
        "[\n  {\n    \"prompt\": \"a \\\"]}\\\\\"\n  },\n  \"é\\nb\"\n]\n",
        "{\n  \"prompt\": \"a \\\"]}\\\\\",\n  \"x\": {\n  }\n}\n{\n  \"prompt\": \"é\\nb\"\n}\n"}) {
    expect_read_as(expected, "in.json", content);
  }
  expect_read_as(answers({"3: x"}), "in.jsonl", R"({"temperature": 3, "Text": "x"})",
                 "--prompt-template '{{ temperature }}: {{ text }}'");
  EXPECT_THAT(batch("in.json", "// exported\n[{\"prompt\": \"a\"}, {\"prompt\": \"b\", \"score\": NaN}]").out,
              AllOf(HasSubstr("line 1: JSON has no comments"), HasSubstr(R"({"id":2,"text")"), HasSubstr("no NaN")));
  EXPECT_THAT(batch("in.json", R"([{"prompt": "a"},)").out, HasSubstr("may be cut off"));
  EXPECT_THAT(batch("in.json", "[\n{\"prompt\": \"a},\n{\"prompt\": \"b\"}]").out,
              AllOf(HasSubstr("line 2: "), HasSubstr(R"({"id":2,"text")")));
}

// Each of these would take hours if its lines were read again for every record.
TEST_F(PromptFiles, TangledFilesAreReadOnce) {
  const auto repeated = [](std::string_view text) {
    std::string all;
    for (int i = 0; i < 500'000; ++i) all += text;
    return all;
  };
  EXPECT_EQ(batch("in.json", "{\"prompt\": \"a\"" + repeated("\n") + "}").out, answers({"a"}));
  const std::string errors = batch("in.csv", "prompt,note\n" + repeated("x\",\"y\n")).out;
  EXPECT_THAT(errors, HasSubstr("line 2: a quote is opened"));
  EXPECT_LT(std::ranges::count(errors, '\n'), 10);
  EXPECT_THAT(batch("in.csv", "prompt,note\n" + repeated("a,")).out, HasSubstr("the row has 65536 cells"));
}

TEST_F(PromptFiles, WhatPythonWritesIsReadAsPythonReadsIt) {
  for (const Json& table : read_json(fixture("tables.json"))) {
    const std::string text = table["text"];
    SCOPED_TRACE(text);
    const Result expected = batch("clean.json", dump_json(table["records"]), "-n 4");
    ASSERT_EQ(expected.status, 0);
    const std::string flags = str("-n 4 {}", table["flags"].get<std::string>());
    EXPECT_EQ(batch(table["name"], text, flags).out, expected.out);
    EXPECT_EQ(piped(str("cat {}", table["name"].get<std::string>()), flags).out, expected.out);
  }
  const Result tabs = batch("in.tsv", "row\tprompt\n1\t\"a\n2\tb\"\n3\tc\n");
  EXPECT_EQ(tabs.out, answers({"a\n2\tb", "c"}));
  EXPECT_THAT(tabs.err, HasSubstr("lines 2 to 3 of in.tsv are one row"));
  EXPECT_THAT(batch("in.csv", "prompt\n\"\"\nb\n").out, AllOf(HasSubstr("is empty"), HasSubstr(R"({"id":2,"text")")));
  for (const char* row : {"a\\, b,1", "a\\\nb,1", R"(say \"a\",1)", R"("say \"a\"",1)"})
    EXPECT_THAT(batch("in.csv", str("prompt,row\n{}\n", row)).err, ::testing::ContainsRegex("line 2: .*--escapechar"));
}

TEST_F(PromptFiles, Tables) {
  const std::string expected = answers({"Classify: a, \"b\"; c (5)", "Classify: é (6)"});
  const std::string flags = "--prompt-template 'Classify: {{ text }} ({{ star_rating }})'";
  for (const char* content :
       {"text,star rating\n\"a, \"\"b\"\"; c\",5\n\"é\",6\n", "sep=;\nTEXT;Star Rating\n\"a, \"\"b\"\"; c\";5\n;\né;6",
        "Reviews, March,,\n\nn, Text, star_rating,\n1, \"a, \"\"b\"\"; c\" , 5,\nn, Text, star_rating,\n2, é , 6\n",
        "text\tstar-rating\na, \"b\"; c\t5\né\t6\n"}) {
    expect_read_as(expected, "in.csv", content, flags);
  }
  expect_read_as(answers({"a, b", "\"Hi,\" she said", "c"}), "in.csv", "Prompt\na, b\n\"Hi,\" she said\n\"c\"\n");
  expect_read_as(answers({"a"}), "in.csv", "Prompt\nprompt,degrees\na,30\n", "--input-format csv");
  EXPECT_EQ(batch("in.csv", "# Exported: today\nPrompts,\nrow,prompt\n1,a\n").out, answers({"a"}));
  EXPECT_THAT(batch("in.tsv", "ID\tprompt\nx7\ta\n\tb\n").out,
              AllOf(HasSubstr(R"({"id":"x7")"), HasSubstr(R"({"id":2)")));
}

TEST_F(PromptFiles, AGuessLosesNoPrompt) {
  for (const std::vector<std::string>& lines :
       {std::vector<std::string>{"A poem", "Sort: cat,prompt,dog", "Count, slowly, now"},
        {"A poem", "Sort:,prompt", "A colour, please"},
        {R"(["a","b"] is a list. Explain)", "More"}}) {
    EXPECT_EQ(batch("in.txt", join(lines, "\n")).out, answers(lines));
  }
  expect_read_as(answers({"good", "bad"}), "in", "name, prompt\nx, good\ny, bad\n");
  expect_read_as(answers({"\"Open", "b"}), "in.tsv", "row\tprompt\n1\t\"Open\n2\tb\n");
  EXPECT_EQ(batch("in.tsv", "row\tprompt\n1\t\"Open\n2\t15\"\n", "--quotechar ''").out, answers({"\"Open", "15\""}));
  expect_read_as(answers({"a", "b"}), "in.csv", "row,prompt\n1,a\n\ufeffrow,prompt\n2,b\n");
  expect_read_as(answers({"a", "b"}), "in.json", "{\"n\": 1,\n \"prompt\": \"a\"}\n\ufeff{\"prompt\": \"b\"}");
  expect_read_as(answers({"a"}), "in.json", R"({"text": "a", "system": "Linux", "n": 5})",
                 "--prompt-template {{text}}");
  expect_error("printf 'id,review\\n1,good\\n' | infer batch -m $M/qwen3.gguf --prompt-template {{text}}", 1,
               "--input-format text");
}

TEST_F(PromptFiles, AGuessThatCouldDropAPromptIsRefused) {
  for (const auto& [name, content] : {std::pair{"in.txt", "A poem\nA song\nid,prompt\n1,a\n"},
                                      {"in.txt", "A poem\n{\"prompt\": \"a\"}\n"},
                                      {"in.txt", "prompt\nA poem\n"},
                                      {"in", "Prompt\n"},
                                      {"in.txt", "Sort: cat,prompt,dog\nCount, slowly, now\n"},
                                      {"in.txt", "Compare input, prompt, output\nCount, slowly, now\n"},
                                      {"in.txt", "quick, prompt, fast\nslow, late, tardy\n"},
                                      {"in.csv", "Write a poem\nTell a joke\nid,prompt\n1,Sing\n"},
                                      {"in.csv", "Report,\n,\nWrite a poem\nid,prompt\n1,Sing\n"},
                                      {"in.csv", "1,Write a poem,\nid,prompt,note\n2,Sing,x\n"},
                                      {"in.csv", "A poem\nprompt\nA song\n"},
                                      {"in.csv", "1,A poem\nid,prompt\n2,A song\n"}}) {
    scratch_.write(name, content);
    expect_error(str("infer batch -m $M/qwen3.gguf -o out -i {}", name), 1, "--input-format text");
    EXPECT_EQ(std::ranges::count(batch(name, content, "--input-format text -n 1").out, '\n'),
              std::ranges::count(std::string_view(content), '\n'));
  }
  EXPECT_NE(shell("test -e out").status, 0);
  EXPECT_THAT(batch("in.txt", "{\"a\": 1} is what?\n").out, HasSubstr("--input-format text"));
}

TEST_F(PromptFiles, AListForATemplateLosesNoItem) {
  const std::string flags = "--prompt-template 'Q: {{ text }}'";
  for (const auto& [name, content] : {std::pair{"in.txt", "call, text, email\nfax, post, visit\n"},
                                      {"in.txt", "call,text,email\nfax,post,visit\n"},
                                      {"in", "call, text, email\nfax, post, visit\n"},
                                      {"in", "text\nphoto\nvideo\n"}}) {
    scratch_.write(name, content);
    expect_error(str("infer batch -m $M/qwen3.gguf {} -i {}", flags, name), 1, "--input-format text");
  }
  expect_error("cat in | infer batch -m $M/qwen3.gguf " + flags, 1, "--input-format text");
  const std::string expected = answers({"Q: It was very good"});
  for (const char* content : {"text\nIt was very good\n", "stars,text\n5,It was very good\n"})
    expect_read_as(expected, "in", content, flags);
  for (const char* content : {"stars\ttext\n5\tIt was very good\n", "user_id, text\n5, It was very good\n"})
    EXPECT_EQ(batch("in.txt", content, flags).out, expected);
}

TEST_F(PromptFiles, TitlesAreToldFromPrompts) {
  const std::string expected = answers({"a b"});
  for (const char* titles : {"Cairo report,\n,\n", "Cairo report\nMarch\n\n", "# Source: Cairo\n"})
    EXPECT_EQ(batch("in.csv", str("{}prompt,row\na b,1\n", titles)).out, expected) << titles;
  const std::string flags = "--prompt-template '{{ city }} {{ country }}'";
  const char* content = "Write a poem\nTell a joke\ncity,country\na,b\n";
  EXPECT_EQ(batch("in.csv", content, flags).out, expected);
  EXPECT_EQ(batch("in.txt", content, flags + " --input-format csv").out, expected);
  expect_error("infer batch -m $M/qwen3.gguf -i in.txt " + flags, 1, "--input-format csv");
}

TEST_F(PromptFiles, ATemplateMayHaveOptionalFields) {
  const std::string expected = answers({"ax", "b", "c"});
  const char* records = R"([{"text": "a", "note": "x"}, {"text": "b"}, {"text": "c", "note": null}])";
  for (const char* rest :
       {"{% if note is defined %}{{ note }}{% endif %}", "{% if note is not none %}{{ note }}{% endif %}",
        "{% if not note %}{% else %}{{ note }}{% endif %}", R"({{ note or "" }})", R"({{ note | default("") }})",
        "{{ note if note and note | length }}", R"({% set note = note or "" %}{{ note }})"}) {
    EXPECT_EQ(batch("in.json", records, str("--prompt-template '{{{{ text }}}}{}'", rest)).out, expected) << rest;
  }
  for (const char* rest : {"{{ note }}", "{% if note %}{% endif %}{{ note }}", R"({{ "" or note }})",
                           "{{ note | upper }}", "{% if note is undefined or text %}{{ note }}{% endif %}"}) {
    EXPECT_THAT(batch("in.json", records, str("--prompt-template '{{{{ text }}}}{}'", rest)).err,
                AllOf(HasSubstr("has no 'note'"), HasSubstr("2 of 3 records failed")))
        << rest;
  }
  const std::string flags = R"(--prompt-template '{{ text }}{{ note | default("!") }}')";
  EXPECT_EQ(batch("in.csv", "text,note\na,x\nb,\nc\n", flags).out, answers({"ax", "b!", "c!"}));
  EXPECT_EQ(batch("in.csv", "text\na\n", flags).out, answers({"a!"}));
  EXPECT_EQ(batch("in.txt", "a\n", flags).out, answers({"a!"}));
}

TEST_F(PromptFiles, APipesTimingChangesNothing) {
  const std::string first = answers({"A poem"});
  for (const auto& [rest, cause] : {std::pair{R"(id,prompt\n1,a\n)", "line 2 of stdin looks like a table's header"},
                                    {R"(a\0b\0\n)", "stdin is binary"}}) {
    for (const char* pause : {":", "for _ in {1..3000}; do [[ -s out ]] && break; sleep 0.01; done"}) {
      shell(str(R"(rm -f out; printf 'A poem\n{}' > in)", rest));
      const Result result =
          piped(pause[0] == ':' ? "cat in" : str("{{ head -1 in; {}; tail -n +2 in; }}", pause), "-o out");
      EXPECT_EQ(result.status, 1);
      EXPECT_THAT(result.err, HasSubstr(cause));
      EXPECT_EQ(read_file(scratch_ / "out"), first);
    }
  }
}

TEST_F(PromptFiles, LongNumbersStayExact) {
  const std::string records = R"({"id": 123456789012345678901234567890, "prompt": "a \" 99999999999999999999999"}
{"id": 18446744073709551615, "prompt": 1e30}
{"custom_id": -9223372036854775809, "body": {"prompt": "a"}})";
  batch("in.jsonl", records, "-o out");
  EXPECT_THAT(read_file(scratch_ / "out"), AllOf(HasSubstr(R"({"id":123456789012345678901234567890,"text")"),
                                                 HasSubstr(R"({"id":18446744073709551615,"error")"),
                                                 HasSubstr(R"("custom_id":-9223372036854775809,)")));
  EXPECT_THAT(batch("in.jsonl", records, "-o out").err, HasSubstr("3 from before"));
  EXPECT_THAT(batch("in.jsonl", R"({"x": [true, 1.5], "ID" : 9007199254740993.0, "temp": 0.5, "prompt": "a"})").out,
              HasSubstr(R"({"id":9007199254740993.0,"text")"));
  EXPECT_THAT(batch("in.csv", "id,prompt\n00123456789012345678901,a\n").out, HasSubstr(R"("00123456789012345678901")"));
  EXPECT_EQ(batch("in.jsonl", R"({"order": 123456789012345678901234567890})", "--prompt-template {{order}}").out,
            answers({"123456789012345678901234567890"}));
}

TEST_F(PromptFiles, AnEncodingIsNamedOrTheLineIs) {
  const std::string expected = answers({"a", "€ café"});
  for (const auto& [name, content] : {std::pair{"in.txt", "a\n\x80 caf\xe9\n"},
                                      {"in.csv", "prompt\na\n\x80 caf\xe9\n"},
                                      {"in.jsonl", "\"a\"\n\"\x80 caf\xe9\"\n"}}) {
    EXPECT_EQ(batch(name, content, "--encoding cp1252").out, expected);
    EXPECT_THAT(batch(name, content).out, ::testing::ContainsRegex("line [23]: the text is not UTF-8.*--encoding"));
  }
  EXPECT_THAT(batch("in.txt", "a\x95\nb\n", "--encoding cp932").out,
              AllOf(HasSubstr("line 1: the text is not cp932"), HasSubstr(R"({"id":2,"text")")));
  for (const auto& [encoding, content] : {std::pair{"utf-8-sig", "\ufeffé"},
                                          {"utf_8_sig", "é"},
                                          {"utf_8", "é"},
                                          {"latin_1", "\xe9"},
                                          {"mac_roman", "\x8e"}})
    EXPECT_EQ(batch("in.txt", content, str("--encoding {}", encoding)).out, answers({"é"})) << encoding;
  expect_error("infer batch -m $M/qwen3.gguf -i in.txt --encoding klingon", 2, "no encoding 'klingon'");
}

TEST_F(PromptFiles, AWorkbookIsToBeSavedAsCsv) {
  shell(
      R"(printf 'PK\3\4\24\0\0\0' > zip; printf '\xd0\xcf\x11\xe0\xa1\xb1' > ole; echo '<html>' > a.XLS; mkdir a.numbers)");
  for (const char* arguments :
       {"batch -i zip", "batch --encoding cp1252 < ole", "batch -i a.XLS", "batch -i a.numbers", "run -f zip"})
    expect_error(str("infer {} -m $M/qwen3.gguf", arguments), 1, "save it as CSV");
}

TEST_F(PromptFiles, ABrokenRecordInAnArrayCostsOneLine) {
  for (const char* broken :
       {R"({"prompt":"b",)", "{\n  \"prompt\": \"raw\nline\"\n},", "{\n  \"prompt\": \"a \" b\"\n},"}) {
    batch("in.json", str("[\n{{\"prompt\":\"a\"}},\n{}\n{{\"prompt\":\"c\"}}\n]\n", broken), "-o out --overwrite");
    std::vector<bool> failed;
    for (const Json& line : lines_of("out")) failed.push_back(line.contains("error"));
    EXPECT_THAT(failed, ::testing::ElementsAre(false, true, false)) << broken;
  }
}

TEST_F(PromptFiles, ABadRowIsNamed) {
  EXPECT_EQ(
      batch("in.csv", "id,prompt\n1,a, b\n2\n3,\"open\n4,\"fine\nfine\"\n5,caf\xe9\n6,\n7,fine\n", "-o out").status, 1);
  std::vector<std::string> errors;
  for (const Json& line : lines_of("out")) errors.push_back(line.value("error", "none"));
  EXPECT_THAT(
      errors,
      ElementsAre(HasSubstr("line 2: the row has 3 cells, but the header has 2; put a cell that holds ',' in quotes"),
                  HasSubstr("line 3: the row has 1"), HasSubstr("line 4: a quote is opened"), "none",
                  HasSubstr("line 7: the text is not UTF-8"), HasSubstr("line 8: the prompt is empty"), "none"));
}

TEST_F(PromptFiles, AnAmbiguousFileIsRefusedWithItsCause) {
  const std::string command = "infer batch -m $M/qwen3.gguf -i ";
  expect_error("printf 'a,b\\n1,2\\n' > in.csv; " + command + "in.csv", 1,
               "no header with the column prompt; it starts with 'a,b'");
  expect_error("printf 'prompt,PROMPT\\n' > in.csv; " + command + "in.csv", 1, "two columns named 'prompt'");
  expect_error("echo hello | iconv -t UTF-16LE | " + command + "-", 1, "UTF-16 without a byte-order mark");
  expect_error(R"(printf '```csv\nprompt,row\na,1\n```\n' | )" + command + "-", 1, "Markdown code fence");
  expect_error("echo | " + command + "-", 1, "stdin has no prompts");
  expect_error("echo x | " + command + "- --prompt-template '{{ a }}{{ b }}'", 1, "the columns a, b");
}

TEST_F(PromptFiles, AHugeRecordIsPassedOver) {
  const Result result =
      shell("{ head -c 70000000 /dev/zero | tr '\\0' x; printf '\\nfine\\n'; } | infer batch -m $M/qwen3.gguf -n 1");
  EXPECT_THAT(result.out, AllOf(HasSubstr("line 1: the record is longer than"), HasSubstr(R"({"id":2,"text")")));
}

TEST_F(PromptFiles, ARecordOfTooManyValuesIsPassedOver) {
  const Result result = shell(R"({ printf '{"prompt": "a", "x": ['; yes '0,' | head -n 1048576 | tr -d '\n'
      printf '0]}\n"fine"\n'; } | infer batch -m $M/qwen3.gguf -n 1)");
  EXPECT_THAT(result.out, AllOf(HasSubstr("more than 1048576 keys and values"), HasSubstr(R"({"id":2,"text")")));
}

TEST_F(PromptFiles, RunReadsThemToo) {
  const std::string run = "infer -m $M/qwen3.gguf -n 0 -f in";
  const Json expected = json("printf 'é\\nb\\n' > in; " + run)["prompt_tokens"];
  for (const char* making : {R"(printf '\xef\xbb\xbfé\r\nb')", R"(printf 'é\rb\r\r \r')",
                             R"(printf 'é\r\nb\r\n' | iconv -f UTF-8 -t UTF-16)", R"(printf 'é\nb€' | head -c 6)"}) {
    EXPECT_EQ(json(str("{} > in; {}", making, run))["prompt_tokens"], expected) << making;
  }
  expect_error(R"(printf 'b\r\n\xe9' > in; )" + run, 1, "in, line 2: the text is not UTF-8");
  expect_error("echo hello | iconv -t UTF-16BE > in; " + run, 1, "UTF-16 without a byte-order mark");
}

TEST_F(PromptFiles, RunAndTokenizeTakeAnEncoding) {
  shell(R"(printf 'é\r\nb' > utf8; printf '\xe9\r\nb' > latin)");
  for (const auto& [command, key] : {std::pair{"run -n 0", "prompt_tokens"}, {"tokenize", "tokens"}}) {
    const std::string start = str("infer {} -m $M/qwen3.gguf ", command);
    const Json expected = json(start + "-f utf8")[key];
    for (const char* source : {"-f latin", "< latin"})
      EXPECT_EQ(json(start + source + " --encoding latin1")[key], expected) << command << source;
    EXPECT_THAT(shell(start + "-f latin").err, ::testing::ContainsRegex("latin, line 1: .*--encoding"));
  }
}

TEST_F(PromptFiles, ChatAndTemplateTakeAnEncoding) {
  shell(R"(printf '/file utf8\né\n/save chat\n' > script; printf 'café' > utf8; printf 'caf\xe9' > latin)");
  const std::string chat = "infer chat -m $M/qwen3.gguf -n 1 ";
  shell("sed s/utf8/latin/ script | iconv -f UTF-8 -t LATIN1 | " + chat + "--encoding latin1");
  EXPECT_EQ(read_json(scratch_ / "chat")["messages"][0]["content"], "é\n\nFile: latin\n\ncafé");
  expect_error(chat + "< latin", 1, "stdin, line 1: the text is not UTF-8");

  scratch_.write("messages", "[{\"role\": \"user\", \"content\": \"caf\xe9\"}]");
  const std::string render = "infer template -m $M/qwen3.gguf --messages messages ";
  EXPECT_THAT(shell(render + "--encoding latin1").out, HasSubstr("café"));
  expect_error(render, 1, "--encoding");
}

TEST_F(PromptFiles, ASystemFileTakesTheEncoding) {
  scratch_.write("latin", "caf\xe9\r\n");
  const std::string run = "infer -m $M/qwen3.gguf -p a -n 1 ";
  EXPECT_EQ(json(run + "--system-file latin --encoding latin1")["prompt_tokens"],
            json(run + "--system café")["prompt_tokens"]);
  expect_error(run + "--system-file latin", 1, "--encoding");
}

TEST_F(PromptFiles, ATemplateOrGrammarInAnotherEncodingIsRefused) {
  scratch_.write("latin", "root ::=\n\"caf\xe9\"");
  for (const char* flag : {"--chat-template-file", "--grammar-file", "--json-schema-file"})
    expect_error(str("infer -m $M/qwen3.gguf -p a {} latin", flag), 1, "latin, line 2: the text is not UTF-8");
}

}  // namespace
}  // namespace infer::test
