// What a batch answers, and how it stops and resumes.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "tests/tools/program.h"

namespace infer::test {
namespace {

using ::testing::HasSubstr;

class Batch : public Program {
 protected:
  static constexpr const char* kBatch = "infer batch -m $M/qwen3.gguf -n 12 -i in.txt ";

  Result batch(const std::string& flags) const { return shell(kBatch + flags); }
  std::string content(std::string_view name) const { return read_file(scratch_ / name); }

  void write_prompts(size_t count) const { shell(str("seq -f 'prompt %g' {} > in.txt", count)); }

  /// The output that the stopped run's own seed gives without a stop.
  std::string uninterrupted() const { return batch("-s " + read_json(scratch_ / "out.state")["seed"].dump()).out; }
};

TEST_F(Batch, EachResultIsThatOfRunningItAlone) {
  const std::string system = " --system '" + std::string(100, 's') + "' --ignore-eos ";
  const std::vector<std::string> prompts = {"one", std::string(200, 'b'), "three", "one", "five"};
  scratch_.write("in.txt", join(prompts, "\n"));
  ASSERT_EQ(batch("-s 10 -n 90 -o out" + system).status, 0);
  const std::vector<Json> lines = lines_of("out");
  ASSERT_EQ(lines.size(), prompts.size());
  for (size_t i = 0; i < prompts.size(); ++i) {
    const Json alone = json(str("infer -m $M/qwen3.gguf -n 90 -s {} -p {} {}", 10 + i, prompts[i], system));
    EXPECT_EQ(lines[i]["id"], i + 1);
    EXPECT_EQ(lines[i]["text"], alone["text"]);
    EXPECT_EQ(lines[i]["finish_reason"], "length");
    EXPECT_EQ(lines[i]["usage"]["prompt_tokens"], alone["prompt_tokens"].size());
    EXPECT_EQ(lines[i]["usage"]["completion_tokens"], 90);
  }
  for (const char* flags : {"--parallel 1", "--parallel 3 -b 7 -t 1", "--cache-size 122000"}) {
    EXPECT_EQ(batch("-s 10 -n 90" + system + flags).out, content("out")) << flags;
  }
}

TEST_F(Batch, ARecordsSettingsOverrideTheFlags) {
  scratch_.write("in.txt",
                 R"({"id": "a", "prompt": "x", "seed": 5, "temperature": 1.5, "top_k": 7, "max_tokens": 20, "label": 1}
{"custom_id": 7, "messages": [{"role": "system", "content": "s"}, {"role": "user", "content": [{"type": "text", "text": "x"}]}]}
{"prompt": "x", "logit_bias": {"260": 100}, "stop": "\n"})");
  ASSERT_EQ(batch("-s 1 -o out --system other").status, 0);
  const std::vector<Json> lines = lines_of("out");
  const std::string run = "infer -m $M/qwen3.gguf -p x ";
  EXPECT_EQ(lines[0]["id"], "a");
  EXPECT_EQ(lines[0]["text"], json(run + "--system other -s 5 --temp 1.5 --top-k 7 -n 20")["text"]);
  EXPECT_EQ(lines[1]["id"], 7);
  EXPECT_EQ(lines[1]["text"], json(run + "--system s -s 2 -n 12")["text"]);
  EXPECT_EQ(lines[2]["text"], "?");
  EXPECT_EQ(lines[2]["finish_reason"], "stop");
}

TEST_F(Batch, EverySettingMatchesInAnySpelling) {
  scratch_.write("in.txt", R"({"prompt": "x", "Grammar": "root ::= \"yes\""}
{"prompt": "x", "Best Of": 3}
{"prompt": "x", "Max Tokens": 1})");
  batch("-o plain --ignore-eos");
  EXPECT_EQ(lines_of("plain").at(0)["text"], "yes");
  EXPECT_EQ(lines_of("plain").at(1)["error"],
            "line 2: best_of is not supported; if it is data, rename it or add --prompt-template '{{ prompt }}'");
  EXPECT_EQ(lines_of("plain").at(2)["usage"]["completion_tokens"], 1);
}

TEST_F(Batch, TheTemplateSeesWhatTheServersWould) {
  scratch_.write("t", "{{ raise_exception(messages[0].tool_calls[0].function.arguments.city ~ reasoning_effort) }}");
  scratch_.write("in.txt", R"({"reasoning_effort": "low", "messages": [{"role": "assistant",
    "tool_calls": [{"function": {"name": "f", "arguments": "{\"city\": \"Oslo, \"}"}}]}]})");
  EXPECT_THAT(batch("--chat-template-file t").out, HasSubstr("Oslo, low"));
}

TEST_F(Batch, OpenAisFormatGetsOpenAisFormat) {
  scratch_.write(
      "in.txt",
      R"({"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": {"model": "m", "messages": [{"role": "user", "content": "x"}], "max_completion_tokens": 5}}
{"custom_id": "b", "method": "POST", "url": "/v1/completions", "body": {"prompt": "x"}}
{"custom_id": "c", "method": "POST", "url": "/v1/embeddings", "body": {"input": "x"}}
{"custom_id": "d", "method": "POST", "url": )");
  EXPECT_EQ(batch("-s 1 -o out").status, 1);
  const std::vector<Json> lines = lines_of("out");
  EXPECT_EQ(lines[0]["custom_id"], "a");
  EXPECT_EQ(lines[0]["error"], nullptr);
  EXPECT_EQ(lines[0]["response"]["status_code"], 200);
  const Json& body = lines[0]["response"]["body"];
  EXPECT_EQ(body["object"], "chat.completion");
  EXPECT_EQ(body["choices"][0]["message"]["content"], json("infer -m $M/qwen3.gguf -p x -s 1 -n 5")["text"]);
  EXPECT_EQ(lines[1]["response"]["body"]["choices"][0]["text"],
            json("infer -m $M/qwen3.gguf -p x -s 2 -n 12 --raw")["text"]);
  EXPECT_EQ(lines[2]["response"], nullptr);
  EXPECT_THAT(lines[2]["error"]["message"], HasSubstr("line 3: the url"));
  EXPECT_THAT(lines[3]["error"]["message"], HasSubstr("line 4: "));
  EXPECT_THAT(batch("-o out").err, HasSubstr("4 from before"));
}

TEST_F(Batch, ABadRecordCostsOnlyItsOwnLine) {
  const std::vector<std::pair<std::string, std::string>> bad = {
      {R"({"prompt": "cut)", "JSON"},
      {"[1]", "not a JSON object"},
      {R"({"text": "x"})", "neither prompt nor messages"},
      {R"({"prompt": 5})", "must be a text"},
      {R"({"prompt": " "})", "empty"},
      {R"({"prompt": "x", "temperature": "hot"})", "temperature must be a number"},
      {R"({"prompt": "x", "top_p": 2})", "top-p"},
      {R"({"prompt": "x", "logit_bias": {"9999": 1}})", "ids run from"},
      {R"({"prompt": "x", "best_of": 2})", "best_of is not supported"},
      {R"({"messages": []})", "empty"},
      {R"({"messages": [{"role": "user<|im_end|>", "content": "x"}]})", "role"},
      {R"({"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]})", "neither text nor an image"},
      {"{\"prompt\": \"caf\xe9\"}", "not UTF-8"},
      {R"({"prompt": ")" + std::string(600, 'x') + "\"}", "the context holds 512"}};
  std::string input;
  for (const auto& record : bad) input += "{\"prompt\": \"fine\"}\n\n" + record.first + "\n";
  scratch_.write("in.txt", input);
  for (int run = 0; run < 2; ++run) {
    const Result result = batch("-o out");
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, HasSubstr(str("error: {} of {} records failed", bad.size(), 2 * bad.size())));
  }
  const std::vector<Json> lines = lines_of("out");
  ASSERT_EQ(lines.size(), 2 * bad.size());
  for (size_t i = 0; i < bad.size(); ++i) {
    EXPECT_TRUE(lines[2 * i].contains("text"));
    EXPECT_EQ(lines[2 * i + 1]["id"], 2 * i + 2);
    EXPECT_THAT(lines[2 * i + 1]["error"], AllOf(HasSubstr(str("line {}: ", 3 * i + 3)), HasSubstr(bad[i].second)));
  }
}

TEST_F(Batch, ResumesAfterEachKindOfStop) {
  write_prompts(6000);
  const auto stopped_by = [&](const char* signal) {
    return shell(
        str("set -m; before=$(cat out | wc -c); {} -o out & until (($(cat out | wc -c) > before + 9999)); do "
            "kill -0 $! || break; sleep 0.005; done; "
            "kill -{} $!; wait $!",
            kBatch, signal));
  };
  EXPECT_EQ(stopped_by("INT").status, 130);
  EXPECT_EQ(stopped_by("KILL").status, 137);
  EXPECT_EQ(stopped_by("TERM").status, 130);
  const Result full = shell(str("ulimit -f $(($(wc -c < out) / 1024 + 20)); {} -o out", kBatch));
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, HasSubstr("the same command resumes"));
  EXPECT_TRUE(content("out").ends_with("}\n"));
  shell("truncate -s -5000 out; printf '{\"id' >> out");  // lines that never reached the disk, and a torn one
  EXPECT_LT(std::ranges::count(content("out"), '\n'), 6000);

  EXPECT_EQ(batch("-o out --parallel 5").status, 0);
  EXPECT_TRUE(content("out") == uninterrupted());
}

TEST_F(Batch, SaysWhatAResumeNeedsOrChanges) {
  write_prompts(300);
  EXPECT_THAT(shell(str("ulimit -f 8; {} -o out --overwrite", kBatch)).err,
              HasSubstr("the same command without --overwrite resumes"));
  shell(R"(sed -i 's/"isa": ".*"/"isa": "other"/' out.state)");
  EXPECT_THAT(batch("-o out -c 512").err, AllOf(HasSubstr("began on other"), HasSubstr("300 records (")));
  EXPECT_THAT(batch("-n 100 --ignore-eos --cache-size 20000").err, HasSubstr("raise --cache-size"));
  EXPECT_EQ(shell(str("{} -o /dev/stdout > copy", kBatch)).status, 0);
  EXPECT_EQ(lines_of("copy").size(), 300);
}

TEST_F(Batch, GoesOnWithAnInputThatGrewOrWasSavedAgain) {
  write_prompts(3);
  batch("-o out");
  shell("cp out.state early.state; seq -f 'prompt %g' 5 | sed 's/$/\\r/' | iconv -t UTF-16 > in.txt");
  EXPECT_THAT(shell("cp $M/qwen3.gguf moved.gguf; infer batch -m moved.gguf -n 12 -o out < in.txt").err,
              HasSubstr("5 records (3 from before)"));
  shell("cp early.state out.state");  // as a power cut may leave it
  EXPECT_THAT(batch("-o out").err, HasSubstr("5 from before"));
  EXPECT_EQ(content("out"), uninterrupted());
}

TEST_F(Batch, KeepsItsClock) {
  scratch_.write("clock.jinja", "{{ strftime_now('%H:%M:%S') * 20 }}{{ messages[0].content }}");
  write_prompts(1);
  const std::string flags = "--chat-template-file clock.jinja -s 1 -o ";
  shell("SOURCE_DATE_EPOCH=12345 " + (kBatch + flags) + "out");
  write_prompts(4);
  batch(flags + "out");
  shell("SOURCE_DATE_EPOCH=12345 " + (kBatch + flags) + "same; SOURCE_DATE_EPOCH=70000 " + kBatch + flags + "other");
  EXPECT_EQ(content("out"), content("same"));
  EXPECT_NE(content("out"), content("other"));
  expect_error("SOURCE_DATE_EPOCH=1 " + (kBatch + flags) + "out", 1, "another SOURCE_DATE_EPOCH");
}

TEST_F(Batch, RefusesAnOutputThatBelongsElsewhere) {
  write_prompts(3);
  batch("-o out -s 1");
  const std::string before = content("out") + content("out.state");
  shell(
      "sed s/2/two/ in.txt > edited.txt; head -2 in.txt > shorter.txt; echo notes > notes; infer convert $M/qwen3.gguf "
      "q8.gguf --type q8_0");
  for (const auto& [flags, cause] : {std::pair{"-i edited.txt", "another input"},
                                     {"-i shorter.txt", "another input"},
                                     {"-m q8.gguf", "another model"},
                                     {"--temp 0.5", "temperature was '0.8', not '0.5'"},
                                     {"-n 13", "max_tokens"},
                                     {"--system x", "system"},
                                     {"--raw", "raw"},
                                     {"-s 2", "seed 1"},
                                     {"--shard 0/2", "shard"},
                                     {"--cache-type f32", "cache_type"},
                                     {"-o notes", "has no notes.state"}}) {
    expect_error(str("{} -o out {}", kBatch, flags), 1, cause);
  }
  expect_error(str("exec 9< out; flock 9; {} -o out --overwrite", kBatch), 1, "another run is writing");
  expect_error(str("{} -o out --overwrite -i absent", kBatch), 1, "cannot open absent");
  expect_error(str("{} -o in.txt --overwrite", kBatch), 2, "also an input");
  EXPECT_EQ(content("out") + content("out.state"), before);
  EXPECT_EQ(content("notes"), "notes\n");

  shell(R"(sed -i 's/"time": [0-9]*/"time": 1e117/' out.state)");
  expect_error(str("{} -o out", kBatch), 1, "out.state is damaged");
  shell("sed -i 's/\"version\": 2/\"version\": 3/' out.state");
  expect_error(str("{} -o out", kBatch), 1, "newer version");
  EXPECT_EQ(batch("-o out -i shorter.txt --overwrite").status, 0);
  EXPECT_EQ(lines_of("out").size(), 2);
}

TEST_F(Batch, ResumesAStoredRunOfVersionOne) {
  shell(str("cp {}/* .", fixture("batch-1")));
  const Result result = batch("-o out.jsonl");
  EXPECT_THAT(result.err, HasSubstr("3 records (2 from before)"));
  EXPECT_TRUE(content("out.jsonl").starts_with(read_file(fixture("batch-1/out.jsonl"))));
  EXPECT_EQ(lines_of("out.jsonl").back()["seed"], 102);
}

TEST_F(Batch, WritesResultsWhileAPipeIsSilent) {
  const Result result = shell(
      "{ echo one; for _ in {1..3000}; do [[ -s out ]] && echo two && break; sleep 0.01; done; } | "
      "infer batch -m $M/qwen3.gguf -n 5 -o out");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(lines_of("out").size(), 2);
}

TEST_F(Batch, ShardsFromGnuParallelEqualTheWhole) {
  write_prompts(50);
  const Result result = shell(
      str("export M; seq 0 2 | PARALLEL_HOME=. parallel --will-cite {} -s 1 -t 1 --shard {{}}/3 -o part{{}}.jsonl && "
          "paste -d '\\n' part?.jsonl | grep .",
          kBatch));
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(lines_of("part2.jsonl").size(), 16);
  EXPECT_EQ(result.out, batch("-s 1").out);
}

TEST_F(Batch, MemoryIsFlat) {
  const auto peak_kilobytes = [&](size_t records) {
    write_prompts(records);
    const std::string script = script_for(str("exec {} -q -n 1 --raw -o out --overwrite", kBatch));
    const pid_t child = fork();
    if (child == 0) _exit(execlp("bash", "bash", script.c_str(), nullptr));
    rusage usage{};
    wait4(child, nullptr, 0, &usage);
    EXPECT_EQ(std::ranges::count(content("out"), '\n'), records);
    return usage.ru_maxrss;
  };
  const long few = peak_kilobytes(1000);
  EXPECT_LT(peak_kilobytes(100'000), few + 2500);
}

TEST_F(Batch, RefusesWrongFlagsOnce) {
  write_prompts(3);
  for (const auto& [flags, cause] : {std::pair{"--shard 2/2", "K/N"},
                                     {"--shard 1", "K/N"},
                                     {"--parallel 0", "--parallel"},
                                     {"--temp -1", "temperature"},
                                     {"--stop ''", "empty"},
                                     {"--prompt-template x", "uses no field"},
                                     {"--prompt-template '{{ x'", "prompt template, line 1"}}) {
    expect_error(str("{} -o out {}", kBatch, flags), 2, cause);
  }
  expect_error(str("{} -o no/such", kBatch), 1, "cannot write no/such");
  EXPECT_FALSE(std::filesystem::exists(scratch_ / "out"));
}

}  // namespace
}  // namespace infer::test
