// Which of a record's fields a batch takes as settings.
#include <gmock/gmock.h>

#include "tests/tools/program.h"

namespace infer::test {
namespace {

using ::testing::HasSubstr;

class BatchSettings : public Program {
 protected:
  Result batch(const std::string& name, std::string_view content, const std::string& flags = "") const {
    scratch_.write(name, content);
    return shell(str("infer batch -m $M/qwen3.gguf -t 1 -n 12 -s 1 -o out --overwrite -i {} {}", name, flags));
  }

  /// Expects each line of the output to have what `infer run` gives with these flags.
  void expect_answers(const std::vector<std::string>& runs) const {
    const std::vector<Json> lines = lines_of("out");
    ASSERT_EQ(lines.size(), runs.size());
    for (size_t i = 0; i < runs.size(); ++i) {
      const Json alone = json(str("infer -m $M/qwen3.gguf -t 1 -n 12 -s {} {}", i + 1, runs[i]));
      EXPECT_EQ(member(lines[i], "text"), alone["text"]) << runs[i] << "\n" << lines[i];
    }
  }
};

TEST_F(BatchSettings, UnderATemplateFieldsAreOnlyData) {
  const std::string records = R"({"city": "Cairo", "temperature": 38, "stop": "q", "seed": "sesame", "Max Tokens": 1}
{"city": "Oslo", "system": "metric", "n": 5, "lora": "x", "messages": 3, "custom_id": "a", "url": "b", "body": "c"}
{"city": "Lima", "temperature": 19, "settings": {"Temperature": 1.5, "max_tokens": 5, "system": "s"}})";
  EXPECT_THAT(batch("in.jsonl", records, "--prompt-template '{{ city }}'").err,
              HasSubstr("taken as data: temperature, stop, seed, max_tokens;"));
  expect_answers({"-p Cairo", "-p Oslo", "-p Lima --temp 1.5 -n 5 --system s"});

  batch("in.csv",
        "city,temperature,lora,settings,settings.top_k\nCairo,38,x,,\nLima,19,,\"{\"\"n_predict\"\": 5}\",1\n",
        "--prompt-template '{{ city }}'");
  expect_answers({"-p Cairo", "-p Lima -n 5 --top-k 1"});

  batch("in.jsonl", R"({"settings": {"temperature": 38}})", "--prompt-template '{{ settings.temperature }}'");
  expect_answers({"-p 38"});
}

TEST_F(BatchSettings, ColumnsMeanWhatKeysDo) {
  const Result result = batch("in.csv",
                              "prompt;System;Max Tokens;temp;ignore_eos;grammar;label\n"
                              "a;42;5.0;1,5;TRUE;;x\n"
                              "b;;; ;;;y\n"
                              "c;;;.5;False;root ::= [0-9]+;z\n");
  EXPECT_THAT(result.err, HasSubstr("taken as settings: system, max_tokens, temp, ignore_eos, grammar;"));
  expect_answers(
      {"-p a --system 42 -n 5 --temp 1.5 --ignore-eos", "-p b", "-p c --temp 0.5 --grammar 'root ::= [0-9]+'"});

  batch("in.tsv", "prompt\tgrammar\tstop\nx\troot ::= \"ab5c\"\t5\nx\troot ::= \"ab5c\"\t[\"z\", \"b\"]\n");
  EXPECT_EQ(lines_of("out").at(0)["text"], "ab");
  EXPECT_EQ(lines_of("out").at(1)["text"], "a");

  batch("in.tsv", "messages\tsettings\n[{\"role\": \"user\", \"content\": \"x\"}]\t{\"max_tokens\": 3}\n");
  expect_answers({"-p x -n 3"});
}

// The cells are what Python's repr gives.
TEST_F(BatchSettings, CellsMayHoldPythonsListsAndObjects) {
  batch("in.csv", R"csv(messages|settings|logit_bias
[{'role': 'user', 'content': "it's"}]|{'max_tokens': 3, 'ignore_eos': True, 'seed': None}|
[{'role': 'user', 'content': 'é\xa0\'"}} True\\'}]||{70: 100.0, 71: -1e-05}
)csv");
  scratch_.write("prompt", "é\u00a0'\"}} True\\");
  expect_answers({R"(-p "it's" -n 3 --ignore-eos)", "-f prompt -l 70+100"});

  for (const char* stops : {"['z', 'b']", "('z', 'b')", "('b',)"}) {
    batch("in.tsv", str("prompt\tgrammar\tstop\nx\troot ::= \"abc\"\t{}\n", stops));
    EXPECT_EQ(member(lines_of("out").at(0), "text"), "a") << stops;
  }
  EXPECT_THAT(batch("in.tsv", "prompt\tsettings\nx\t{'max_tokens': 1 + 2}\n").err, HasSubstr("json.dumps"));
}

TEST_F(BatchSettings, AColumnNamedAsARefusedKeyStopsTheRunAtOnce) {
  for (const char* name : {"best_of", "audio", "echo"}) {
    scratch_.write("in.csv", str("{},prompt\n1,a\n2,b\n", name));
    expect_error("infer batch -m $M/qwen3.gguf -i in.csv -o out", 1,
                 str("the column '{}' of in.csv names a setting that is not supported; if it is data, rename", name));
  }
  EXPECT_THAT(batch("in.csv", "a,settings.echo\nx,1\n", "--prompt-template {{a}}").err,
              HasSubstr("supported; remove it"));
  EXPECT_NE(shell("test -e out").status, 0);
  batch("in.csv", "n,prompt\n1,a\n2,b\n", "--prompt-template '{{ prompt }}'");
  expect_answers({"-p a", "-p b"});
  EXPECT_THAT(batch("in.jsonl", R"({"prompt": "a", "audio": "a.wav"})").err,
              AllOf(HasSubstr("audio is not supported; if it is data, rename"), Not(HasSubstr("taken as settings"))));
}

TEST_F(BatchSettings, AWrongSettingIsNamed) {
  batch("in.csv",
        "prompt,max_tokens,top_k,stop,settings\n"
        "x,many\n"
        "x,\"1,000\"\n"
        "x,,few\n"
        "x,,,\"['a' 'b']\"\n"
        "x,,,,5\n"
        "x,,,,{\"temprature\": 0}\n");
  std::vector<std::string> errors;
  for (const Json& line : lines_of("out")) errors.push_back(line.value("error", "none"));
  EXPECT_THAT(errors, ElementsAre(HasSubstr("line 2: max_tokens must be"), HasSubstr("line 3: max_tokens must be"),
                                  HasSubstr("line 4: top_k"),
                                  ::testing::ContainsRegex("line 5: stop is not valid JSON.*json.dumps"),
                                  HasSubstr("settings must be an object"), HasSubstr("no setting 'temprature'")));
}

}  // namespace
}  // namespace infer::test
