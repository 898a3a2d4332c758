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

  /// The same in every encoding, and from a pipe.
  void expect_read_as(const std::string& expected, const std::string& name, std::string_view content,
                      const std::string& flags = "") const {
    SCOPED_TRACE(content);
    EXPECT_EQ(batch(name, content, flags).out, expected);
    for (const char* filter :
         {"cat", R"((printf '\xef\xbb\xbf'; sed 's/$/\r/'))", "iconv -f UTF-8 -t UTF-16", R"(tr '\n' '\r')"}) {
      EXPECT_EQ(shell(str("< {} {} | infer batch -m $M/qwen3.gguf -n 16 --ignore-eos -s 1 {}", name,
                          filter[0] == '(' ? str("bash -c \"{}\"", filter) : filter, flags))
                    .out,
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

TEST_F(PromptFiles, Tables) {
  const std::string expected = answers({"Classify: a, \"b\"; c (5)", "Classify: é\nd (6)"});
  for (const char* content :
       {"text,star rating\n\"a, \"\"b\"\"; c\",5\n\"é\nd\",6\n",
        "sep=;\nTEXT;Star Rating\n\"a, \"\"b\"\"; c\";5\n;\n\"é\nd\";6",
        "Reviews, March,,\n\nn,Text,star_rating,\n1, \"a, \"\"b\"\"; c\" , 5,\nn,Text,star_rating,\n2,\"é\nd\",6\n",
        "text\tstar-rating\na, \"b\"; c\t5\n\"é\nd\"\t6\n"}) {
    expect_read_as(expected, "in.csv", content, "--prompt-template 'Classify: {{ text }} ({{ star_rating }})'");
  }
  expect_read_as(answers({"a, b", "\"Hi,\" she said", "c\nd"}), "in.csv", "Prompt\na, b\n\"Hi,\" she said\n\"c\nd\"\n");
  expect_read_as(answers({"a"}), "in.csv", "Prompt\nprompt,temperature\na,30\n");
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
  expect_read_as(answers({"\"Open", "b", "15\"", "d"}), "in.tsv", "n\tprompt\n1\t\"Open\n2\tb\n3\t15\"\n4\td\n");
  expect_read_as(answers({"a", "b"}), "in.csv", "n,prompt\n1,a\n\ufeffn,prompt\n2,b\n");
  expect_read_as(answers({"a", "b"}), "in.json", "{\"n\": 1,\n \"prompt\": \"a\"}\n\ufeff{\"prompt\": \"b\"}");
  expect_read_as(answers({"a"}), "in.json", R"({"text": "a", "system": "Linux", "n": 5})",
                 "--prompt-template {{text}}");
  expect_error("printf 'id,review\\n1,good\\n' | infer batch -m $M/qwen3.gguf --prompt-template {{text}}", 1,
               "--input-format text");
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
                             R"(printf 'é\r\nb\r\n' | iconv -f UTF-8 -t UTF-16)"}) {
    EXPECT_EQ(json(str("{} > in; {}", making, run))["prompt_tokens"], expected) << making;
  }
  EXPECT_THAT(shell("printf 'caf\\xe9' > in; " + run).err, HasSubstr("warning: in is not UTF-8"));
  expect_error("echo hello | iconv -t UTF-16BE > in; " + run, 1, "UTF-16 without a byte-order mark");
}

}  // namespace
}  // namespace infer::test
