#include <cmath>
#include <cstring>

#include "infer/model.h"
#include "tests/tools/program.h"

namespace infer::test {
namespace {

class Run : public Program {
 protected:
  std::string prompt_of(const std::string& command) const {
    return prompt_in(json(command + " -m $M/qwen3.gguf -n 0"));
  }

  static std::string prompt_in(const Json& result) {
    const Model model(fixture("models/qwen3.gguf"));
    std::string text;
    for (const Token token : result["prompt_tokens"]) text += model.piece(token);
    return text;
  }

  static std::string chat(const std::string& text) {
    return "<|im_start|>user\n" + text + "<|im_end|>\n<|im_start|>assistant\n";
  }
};

TEST_F(Run, PrintsOnlyTheAnswerOnStdout) {
  const Result result = shell("infer -m $M/qwen3.gguf -p hi -n 3 --logit-bias 258+1000 --seed 5");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, " the the the\n");
  EXPECT_NE(result.err.find("cut off at 3 tokens"), std::string::npos);
  EXPECT_NE(result.err.find("seed 5"), std::string::npos);
  EXPECT_EQ(result.err.find('\x1b'), std::string::npos);
  EXPECT_EQ(shell("infer run -q -m $M/qwen3 -p hi -n 3").err, "");
}

TEST_F(Run, APromptInTheChatFormatIsToldOfTheFlagForIt) {
  const std::string run = "infer -m $M/qwen3.gguf -n 0 -p ";
  EXPECT_NE(shell(run + "'<|im_start|>user'").err.find("add -no-cnv"), std::string::npos);
  for (const char* rest : {"'<|im_start|>user' -no-cnv", "'What is <|im_start|>?'"})
    EXPECT_EQ(shell(run + rest).err.find("-no-cnv"), std::string::npos) << rest;
}

TEST_F(Run, TheReportedSeedRepeatsTheAnswer) {
  const std::string command = "infer -m $M/qwen3.gguf -p hi -n 30 --ignore-eos";
  const Json first = json(command);
  for (const char* key : {"load_s", "prefill_tokens_per_s", "decode_tokens_per_s"})
    EXPECT_GT(first["timings"].at(key), 0);
  EXPECT_EQ(first["finish_reason"], "length");
  EXPECT_EQ(json(command + " -s " + first["seed"].dump())["text"], first["text"]);
  EXPECT_NE(json(command)["tokens"], first["tokens"]);
}

TEST_F(Run, TheLastSeedCounts) {
  const std::string command = "infer -m $M/qwen2 -p x -n 1 ";
  EXPECT_EQ(json(command + "-s -1 -s 5")["seed"], 5);
  EXPECT_NE(json(command + "-s 5 -s -1")["seed"], 5);
}

TEST_F(Run, AnAnswerOfOneStepHasNoRate) {
  const Result result = shell(R"(infer -m $M/qwen2 -p x --grammar 'root ::= "yes"' --json)");
  EXPECT_TRUE(parse_json(result.out, "stdout")["timings"]["decode_tokens_per_s"].is_number());
  EXPECT_EQ(result.err.find("inf/s"), std::string::npos) << result.err;
  EXPECT_NE(shell("infer -m $M/qwen2 -p x -n 1").err.find("answer: 1 token; seed"), std::string::npos);
}

TEST_F(Run, EverySamplingFlagChangesTheAnswer) {
  const std::string command = "infer -m $M/qwen3.gguf -p hi -n 100 --ignore-eos -s 1 --repeat-penalty 1.1 ";
  const Json plain = json(command)["tokens"];
  for (const char* flag : {"--temp 0.2", "--top-k 3", "--top-p 0.4", "--min-p 0.6", "--repeat-penalty 3", "--seed 2",
                           "--repeat-last-n 0", "--presence-penalty 2", "--frequency-penalty 2", "-l 7+4"}) {
    EXPECT_NE(json(command + flag)["tokens"], plain) << flag;
  }
  EXPECT_EQ(json(command + "-t 3 -b 2")["tokens"], plain);
}

TEST_F(Run, TakesThePromptFromFlagsFilesAndPipes) {
  scratch_.write("unix.txt", "one\ntwo\n");
  scratch_.write("windows.txt", "\xef\xbb\xbfone\r\ntwo\r\n");
  EXPECT_EQ(prompt_of("infer -f unix.txt"), chat("one\ntwo"));
  EXPECT_EQ(prompt_of("infer -f windows.txt"), chat("one\ntwo"));
  EXPECT_EQ(prompt_of("echo piped | infer"), chat("piped"));
  EXPECT_EQ(prompt_of("echo piped | infer -p first -f -"), chat("first\n\npiped"));
  EXPECT_EQ(prompt_of("infer -no-cnv -f unix.txt"), "one\ntwo\n");
  EXPECT_EQ(prompt_of("infer -p -sys"), chat("-sys"));
  EXPECT_EQ(prompt_of("infer -p first <unix.txt"), chat("first"));
  EXPECT_NE(shell("infer -m $M/qwen3.gguf -n 0 -p first <unix.txt").err.find("-f -"), std::string::npos);
}

TEST_F(Run, PipedTextJoinsTheWordsAfterTheModel) {
  scratch_.write("file", "one\n");
  const std::string run = "infer run $M/qwen3.gguf -n 0 ";
  // Ollama's RunHandler puts all of stdin before the words, and joins them with spaces.
  for (const auto& [words, text] : {std::pair{"'Why is it?'", "Why is it?"},
                                    {"why is it", "why is it"},
                                    {"sum up <file", "one\n sum up"},
                                    {"alone <&-", "alone"},
                                    {"'under nohup' 0>/dev/null", "under nohup"},
                                    {"<file", "one"},
                                    {"-p first <file", "first"},
                                    {"first -f file", "first\n\none"},
                                    {"first -f - <file", "first\n\none"},
                                    {"'- an item' '[a,b]' -5", "- an item [a,b] -5"}}) {
    EXPECT_EQ(prompt_in(json(run + words)), chat(text)) << words;
  }
  EXPECT_EQ(prompt_in(json("(sleep 0.2; printf late) | " + run + "text")), chat("late text"));
  EXPECT_EQ(prompt_in(parse_json(shell(run + "--json -- --temp").out, "stdout")), chat("--temp"));
}

TEST_F(Run, ThinkingThatATemplateAlwaysOpensCanBeClosedOrHidden) {
  scratch_.write("t.jinja", "{{ messages[0].content }}<think>\n\n");
  EXPECT_EQ(prompt_of("infer -p x --chat-template-file t.jinja --reasoning off"), "x<think>\n</think>\n\n");
  EXPECT_EQ(prompt_of("infer -p x --chat-template-file t.jinja --reasoning on"), "x<think>\n");
  const std::string thinks = "infer run $M/qwen3.gguf x -n 2 -l 258+1000 --chat-template-file t.jinja ";
  const Result shown = shell(thinks);
  EXPECT_EQ(shown.out, "");
  EXPECT_TRUE(shown.err.starts_with("<think>\nthe the\n")) << shown.err;
  const Result hidden = shell(thinks + "--hidethinking");
  EXPECT_FALSE(contains(hidden.out + hidden.err, "the the"));
  EXPECT_EQ(shell(thinks + "--hidethinking --reasoning off").out, "the the\n");
}

TEST_F(Run, LeavesBackslashesAloneUnlessAsked) {
  EXPECT_EQ(prompt_of(R"(infer --raw -p '2 \times 3')"), R"(2 \times 3)");
  EXPECT_EQ(prompt_of(R"(infer --raw -e -p '\t\x41\\n\q\')"), "\tA\\n\\q\\");
}

TEST_F(Run, EscapesApplyToStopStrings) {
  EXPECT_EQ(json(R"(infer -m $M/qwen3.gguf -p x -n 3 -l 260+1000 -e -r '\n')")["text"], "?");
}

TEST_F(Run, ChatFlagsReachTheTemplate) {
  EXPECT_EQ(prompt_of("infer -p x -sys '[a,b]'"), "<|im_start|>system\n[a,b]<|im_end|>\n" + chat("x"));
  EXPECT_EQ(prompt_of("infer -p x --reasoning off"), chat("x") + "!");
  scratch_.write("own.jinja", "{{ greeting }} {{ messages[0].content }}{{ eos_token }}");
  EXPECT_EQ(prompt_of(R"(infer -p x --chat-template-file own.jinja --chat-template-kwargs '{"greeting": "hi"}')"),
            "hi x<|im_end|>");
}

TEST_F(Run, LogprobsAgreeWithTheSavedLogits) {
  const Json result = json("infer -m $M/gpt2.gguf -p abc -n 2 --temp 0 --logprobs 3 --save-logits out.npy");
  const std::string file = read_file(scratch_ / "out.npy");
  EXPECT_NE(file.find("'shape': (4, 264)"), std::string::npos);
  ASSERT_EQ(file.size(), 128 + 4 * 264 * sizeof(float));
  float last[264];
  std::memcpy(last, file.data() + file.size() - sizeof last, sizeof last);
  double sum = 0;
  for (const float logit : last) sum += std::exp(logit);
  const Json& second = result["logprobs"][1];
  EXPECT_NEAR(second["logprob"], last[result["tokens"][1].get<int>()] - std::log(sum), 1e-5);
  EXPECT_EQ(second["top_logprobs"].size(), 3);
  EXPECT_EQ(second["top_logprobs"][0]["id"], result["tokens"][1]);
}

TEST_F(Run, SpeculationChangesNeitherTokensNorLogprobs) {
  const std::string command = "infer -m $M/qwen2.gguf -p hi -n 100 --ignore-eos --temp 0 --logprobs 2 ";
  const Json plain = json(command + "--speculate off");
  EXPECT_EQ(json(command)["logprobs"], plain["logprobs"]);
  EXPECT_EQ(json(command + "-md $M/gpt2.gguf")["logprobs"], plain["logprobs"]);
  EXPECT_NE(shell(command + "--json -v").err.find("draft tokens were accepted"), std::string::npos);
}

TEST_F(Run, SavedLogitsNeverReplaceAnInput) {
  shell("cp -r $M/qwen2 $M/llama-* .; echo hi >text");
  for (const char* flags :
       {"-m qwen2 -p hi --save-logits qwen2/model.safetensors",
        "-m llama-00001-of-00003.gguf -p hi --save-logits llama-00002-of-00003.gguf",
        "-m $M/qwen2 -md qwen2 -p hi --save-logits qwen2/config.json", "-m qwen2 -f text --save-logits text",
        "-m qwen2 --save-logits text <text", "-m qwen2 -p hi --chat-template-file text --save-logits text"}) {
    expect_error(str("infer -n 0 {}", flags), 2, "also an input");
  }
}

TEST_F(Run, EndsQuietlyOnAClosedPipeAndWith130OnAnInterrupt) {
  const std::string endless = "infer -q -m $M/qwen3.gguf -p hi -c 1000000 -l 258+1000 --save-logits out.npy";
  const Result closed = shell("set -o pipefail; " + endless + " | head -c 4; echo \" $?\"; ls");
  EXPECT_EQ(closed.out, " the 0\n");
  EXPECT_EQ(closed.err, "");
  const Result stopped =
      shell(endless +
            " >text & until [ -s text ]; do kill -0 $! || break; sleep 0.01; done; kill -INT $!; wait $!; echo $?; ls");
  EXPECT_EQ(stopped.out, "130\ntext\n");
}

TEST_F(Run, TheCacheIsNotAllocatedInAdvance) {
  // This context would take 4 GB.
  EXPECT_EQ(shell("ulimit -v 1000000; infer -m $M/qwen3.gguf -t 1 -p hi -n 2 -c 16000000 --cache-size 8GB").status, 0);
}

TEST_F(Run, WrongUsageExitsWith2) {
  expect_error("infer", 2, "--help");
  expect_error("infer rnu", 2, "'rnu'");
  expect_error("infer -p hi", 2, "-m");
  const std::string start = "infer -m $M/qwen3.gguf -p hi ";
  for (const char* wrong : {"--bogus", "-xyz 99", "--cache-type q9", "-n x", "-n -3", "-t -2", "--temp -1", "--top-p 2",
                            "--temp 1x", "--device tpu", "--logit-bias 3", "--logit-bias 999+1", "--cache-size lots",
                            "--stop ''", "--raw -sys x", "--logprobs 2", "--chat-template-kwargs '['", "-n", "stray"}) {
    expect_error(start + wrong, 2, "");
  }
  expect_error("infer -m $M/qwen3.gguf -p ''", 2, "empty");
}

TEST_F(Run, FailedWorkExitsWith1) {
  expect_error("infer -m absent.gguf -p hi", 1, "absent.gguf");
  expect_error("head -c 50000 $M/qwen3.gguf >cut.gguf; infer -m cut.gguf -p hi", 1, "bytes and has 50000");
  expect_error("echo hello >text.gguf; infer -m text.gguf -p hi", 1, "not a GGUF file");
  expect_error("sed s/gpt-2/gpt-9/ $M/qwen3.gguf >pre.gguf; infer -m pre.gguf -p hi", 1, "'gpt-9'");
  expect_error("mkdir empty; infer -m empty -p hi", 1, "config.json");
  expect_error("infer -m $M/gpt2.gguf -p abcdef -c 4", 1, "6 tokens, but the context holds 4");
  expect_error("infer -m $M/gpt2.gguf -p hi -sys x", 1, "--chat-template-file");
  expect_error("infer -m $M/gpt2.gguf -f absent.txt", 1, "absent.txt");
  expect_error("infer -m $M/gpt2.gguf -p hi -l 258+1000 >/dev/full", 1, "No space");
}

}  // namespace
}  // namespace infer::test
