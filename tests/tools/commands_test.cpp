#include <set>

#include "tests/tools/program.h"
#include "tests/tools/pseudo_terminal.h"

namespace infer::test {
namespace {

using Commands = Program;

TEST_F(Commands, EachHasHelpWithAnExample) {
  for (const std::string name :
       {"run", "chat", "batch", "serve", "pull", "list", "rm", "inspect", "convert", "quantize", "imatrix", "tokenize",
        "template", "perplexity", "bench", "devices", "selftest"}) {
    EXPECT_NE(shell("infer --help").out.find("  " + name + " "), std::string::npos);
    const Result help = shell("infer " + name + " --help");
    EXPECT_EQ(help.status, 0);
    EXPECT_NE(help.out.find("Example:\n  infer "), std::string::npos) << name;
  }
}

TEST_F(Commands, ASlipGetsASuggestion) {
  for (const auto& [typed, advice] :
       {std::pair{"caht", "no command 'caht'; did you mean chat?"},
        {"quantise", "did you mean quantize?"},
        {"server", "did you mean serve?"},
        {"Inspect", "did you mean inspect?"},
        {"-m x hello there", "'hello' was not expected; a model goes after -m, and a text after -p"},
        {"serve x y", "'y' was not expected; see `infer serve --help`"},
        {"list x", "'x' was not expected; see `infer list --help`"},
        {"run x -p hello there", "'there' was not expected; put the whole text after -p, in quotes"},
        {"inspect -m x", "`infer inspect` takes its model without -m"},
        {"-m x chat", "the command goes before the flags: infer chat"},
        {"quantize a b.gguf --type q8_0", "takes IN OUT.gguf [TYPE], without --type"},
        {"quantize a b.gguf --chunks 3", "--chunks does nothing without --calibrate"},
        {"selftest --isa avx", "--isa takes one of"},
        {"-m x -p y --stop", "--stop needs a value: --stop TEXT"},
        {"-m x -p y -j $M/qwen2/config.json", "give a file to --json-schema-file"},
        {"-m x -p y --grammar $M/qwen2/config.json", "give a file to --grammar-file"},
        {"convert x ''", "the output's name is empty"},
        {"convert x Q8_0", "Q8_0 is a type"},
        {"version", "did you mean --version?"},
        {"--versoin", "did you mean --version?"},
        {"-version", "did you mean --version?"},
        {"frobnicate", "see `infer --help`"},
        {"--modle x", "unknown flag '--modle'; did you mean --model?"},
        {"-model x", "did you mean --model?"},
        {"--topk=4", "'--topk'; did you mean --top-k?"},
        {"--ngl 4", "did you mean -ngl?"},
        {"inspect x --tensor", "did you mean --tensors?"},
        {"inspect x -z", "unknown flag '-z'; see `infer inspect --help`"},
        {"list --frobnicate", "see `infer list --help`"}}) {
    expect_error(str("infer {}", typed), 2, advice);
  }
  EXPECT_EQ(json("infer -m $M/qwen2.gguf --prompt=--x -n2 --ignore-eos --seed=5")["tokens"].size(), 2);
}

TEST_F(Commands, TheModelMayBeTheFirstWord) {
  shell(R"(seq 100 >text; echo '[{"role": "user", "content": "a"}]' >chat.json)");
  for (const auto& [command, flags] : {std::pair{"", "-p hi -n 4 -s 1"},
                                       {"run", "-p hi -n 4 -s 1"},
                                       {"chat", "-n 4 -s 1 <<<hi"},
                                       {"batch", "-n 4 -s 1 <<<hi"},
                                       {"tokenize", "-p hi"},
                                       {"template", "--messages chat.json"},
                                       {"perplexity", "-f text -c 16 --chunks 1"}}) {
    const Result with_flag = shell(str("infer {} -m $M/qwen3.gguf {}", command, flags));
    EXPECT_NE(with_flag.out, "") << with_flag.err;
    EXPECT_EQ(shell(str("infer {} $M/qwen3.gguf {}", command, flags)).out, with_flag.out) << command;
  }
}

TEST_F(Commands, OllamasNamesWork) {
  EXPECT_EQ(json("infer ls"), json("infer list"));
  EXPECT_EQ(json("infer show $M/qwen3.gguf")["architecture"], "qwen3");
}

TEST_F(Commands, NoModelDrivesTheTerminal) {
  const std::string escapes = "infer -m $M/qwen2.gguf -p x -n 3 -l 215+100";  // the token of the byte 0x1b
  EXPECT_EQ(shell(escapes).out, "\x1b\x1b\x1b\n");
  scratch_.write("title.jinja", "a\x1b]0;title\a\u009b2Jb");
  PseudoTerminal terminal(script_for(escapes + R"( -q; echo '{"messages": []}' >in.json
      infer template --messages in.json --chat-template-file title.jinja; echo end)"));
  EXPECT_EQ(terminal.wait_for("end"), "\ufffd\ufffd\ufffd\r\na\ufffd]0;title\ufffd\ufffd2Jbend");
}

TEST_F(Commands, ABatchCannotDriveATerminalThatIsItsOutputFile) {
  PseudoTerminal terminal(  // the token is the byte DEL, which JSON leaves as it is
      script_for("echo x | infer batch -m $M/qwen3.gguf -n 2 -l 221+1000 -q -o /dev/stdout --input-format text"));
  EXPECT_EQ(terminal.wait_for("finish_reason"), "{\"id\":1,\"text\":\"\ufffd\ufffd\",\"finish_reason");
}

TEST_F(Commands, NoFileIsWrittenToATerminal) {
  for (const char* command : {"convert $M/qwen2.gguf /dev/stdout", "quantize $M/qwen2.gguf - q8_0",
                              "-m $M/qwen2.gguf -p x -n 1 --save-logits /dev/tty"}) {
    PseudoTerminal terminal(script_for(str("infer {}", command)));
    terminal.wait_for("is a terminal");
    EXPECT_EQ(terminal.wait_for_exit(), 2);
  }
}

TEST_F(Commands, AModelLargerThanMemoryGetsAWarning) {
  const auto with_available = [&](int kibibytes, const char* command) {
    scratch_.write("meminfo", str("MemAvailable: {} kB\n", kibibytes));
    return shell(str(R"(unshare -rm sh -c "mount --bind meminfo /proc/meminfo && infer {}")", command));
  };
  const char* run = "-m $M/qwen3.gguf -p x -n 1 --cache-size 1MB";  // 95 kB of weights
  const Result roomy = with_available(1000, run);
  if (roomy.err.starts_with("unshare:") || roomy.err.starts_with("mount:")) GTEST_SKIP() << roomy.err;
  EXPECT_EQ(roomy.err.find("available"), std::string::npos);

  const auto expect_warning = [&](int kibibytes, const char* command, const char* text) {
    const Result result = with_available(kibibytes, command);
    EXPECT_EQ(result.status, 0);
    EXPECT_NE(result.err.find(text), std::string::npos) << result.err;
  };
  shell("seq 1000 >text");
  expect_warning(130, run, "of memory with its cache and buffers, but only 133 kB is available");
  expect_warning(500, "-m $M/mixtral -p x -n 1", "kB of experts are read from the disk as needed");
  EXPECT_EQ(parse_json(with_available(130, "inspect $M/qwen3.gguf --json").out, "facts")["memory"]["fits"], false);
  expect_warning(1000, "-m $M/qwen3.gguf -md $M/qwen3.gguf -p x -n 1 --cache-size 1MB", "with its draft needs");
  expect_warning(130, "perplexity -m $M/qwen3.gguf --reference $M/qwen3.gguf -f text -c 16 --cache-size 1MB",
                 "with its reference needs");
  expect_warning(130, "quantize $M/qwen3.gguf --bpw 12 --calibrate text --chunks 2 --dry-run", "calibrating needs");
}

TEST_F(Commands, TokenizeNeedsNoWeights) {
  const Json result = json("mkdir v; cp $M/qwen2/tok* v; infer tokenize -m v -p 'in the<|im_end|>'");
  EXPECT_EQ(result["tokens"], Json({259, 258, 263}));
  EXPECT_EQ(result["pieces"], Json({"in", " the", "<|im_end|>"}));
  EXPECT_EQ(json("infer tokenize -m $M/qwen2.gguf -p '<|im_end|>' --no-parse-special")["tokens"].size(), 10);
  EXPECT_EQ(json(R"(printf '\xe6\xad' | infer tokenize -m v)")["tokens"].size(), 2);
}

TEST_F(Commands, TemplatePrintsExactly) {
  scratch_.write("chat.json", R"({"messages": [{"role": "user", "content": "é"}], "eos_token": "$"})");
  scratch_.write("own.jinja", "{{ bos_token }}{{ messages | tojson }}{{ eos_token }}{{ strftime_now('%Y-%m-%d') }}");
  EXPECT_EQ(shell("infer template -m $M/qwen2 --messages chat.json").out, "<|im_start|>user\né<|im_end|>\n");
  EXPECT_EQ(
      shell("SOURCE_DATE_EPOCH=86400 infer template -m $M/qwen2 --chat-template-file own.jinja --messages chat.json")
          .out,
      R"(<|endoftext|>[{"role": "user", "content": "é"}]$1970-01-02)");
  expect_error("echo '{{ raise_exception(\"no\") }}' >t; infer template --chat-template-file t --messages chat.json", 1,
               "no");
  EXPECT_EQ(shell(R"(echo '[{"role": "user", "content": "a"}]' | infer template -m $M/qwen2 --messages -)").out,
            "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n");
  expect_error("echo 5 | infer template -m $M/qwen2 --messages -", 1, "JSON object");
  expect_error("infer template --messages chat.json", 2, "--chat-template-file");
}

TEST_F(Commands, InspectCountsTheWeights) {
  const Json facts = json("infer inspect $M/llama --tensors");
  const Json theirs = read_json(fixture("models/llama/model.safetensors.index.json"))["metadata"];
  EXPECT_EQ(facts["format"], "safetensors");
  EXPECT_EQ(facts["architecture"], "llama");
  EXPECT_EQ(facts["parameters"], theirs.at("total_parameters"));
  EXPECT_EQ(facts["bytes"], theirs.at("total_size"));
  EXPECT_EQ(facts["bits_per_weight"], 16);
  EXPECT_EQ(facts["context_length"], 512);
  EXPECT_EQ(facts["tensors"].size(), 29);
  EXPECT_NE(shell("infer inspect $M/gpt2.gguf").out.find("memory needed"), std::string::npos);
  EXPECT_NE(shell("infer inspect $M/qwen4exp").out.find("stays on disk"), std::string::npos);
  EXPECT_EQ(facts["memory"]["fits"], true);
  // Two layers have 4 experts each, with three matrices of 32 by 32 in BF16.
  EXPECT_EQ(json("infer inspect $M/mixtral")["memory"]["expert_bytes"], 2 * 4 * 3 * 32 * 32 * 2);
  EXPECT_NE(shell("infer inspect $M/cases.gguf").out.find("'none' is not supported"), std::string::npos);
}

TEST_F(Commands, ConvertKeepsTheAnswerAndNeverHarmsItsInput) {
  ASSERT_EQ(shell("cp -r $M/llama in; infer convert in out.gguf --type F32").status, 0);
  EXPECT_EQ(json("infer inspect out.gguf")["bits_per_weight"], 32);
  EXPECT_EQ(json("infer -m out.gguf -p hi -n 20 -s 1")["tokens"], json("infer -m in -p hi -n 20 -s 1")["tokens"]);
  expect_error("infer convert out.gguf ./out.gguf", 2, "also an input");
  expect_error("infer convert in in/tokenizer.json", 2, "also an input");
  expect_error("infer convert in x.gguf --type q4", 2, "'q4'");
  expect_error("cp out.gguf before; ulimit -f 20; infer convert in out.gguf", 1, "cannot write out.gguf");
  EXPECT_EQ(shell("cmp before out.gguf && ls").out, "before\nin\nout.gguf\n");
}

TEST_F(Commands, NoOutputReplacesAFileOfAnotherKind) {
  shell("seq 2000 | tee text notes out.state > before");
  for (const char* command : {"convert $M/qwen2 notes", "quantize $M/qwen2 notes q8_0", "convert $M/qwen2 - >> notes",
                              "imatrix -m $M/qwen2 -f text -o notes", "-m $M/qwen2 -p x --save-logits notes",
                              "batch -m $M/qwen2 -i text -o out"}) {
    expect_error(str("infer {}", command), 2, "exists and is not a");
  }
  EXPECT_EQ(shell("cmp before notes && cmp before out.state").status, 0);
  for (const char* command : {"convert $M/qwen2 model", "-m $M/qwen2 -p x -n 1 --save-logits logits"})
    EXPECT_EQ(shell(str("infer {0} && infer {0}", command)).status, 0) << command;
}

TEST_F(Commands, AnOnnxFileInASubfolderIsAnInputToo) {
  shell(str("cp -r {} in; mkdir in/onnx; mv in/model.onnx* in/onnx; echo x > text", fixture("packed/optimum-qwen3")));
  expect_error("infer batch -m in -i text -o in/onnx/model.onnx --overwrite", 2, "also an input");
}

TEST_F(Commands, SoAreTheFilesOfACoreMlPackage) {
  shell(str("cp -r {} in; echo x > text", fixture("packed/coreml-gemma3")));
  expect_error("infer batch -m in -i text -o in/model.mlpackage/Data/com.apple.CoreML/weights/weight.bin --overwrite",
               2, "also an input");
}

TEST_F(Commands, EveryNameOfStdoutGetsTheFileAlone) {
  shell("seq 2000 > text");
  for (const char* command : {"convert $M/qwen2", "imatrix -m $M/qwen2 -f text -c 32 --chunks 1 -o",
                              "quantize $M/qwen2 --pure --calibrate text --chunks 2"}) {
    for (const char* output : {"- | cat > found", "/dev/fd/1 | cat > found", "- > found"}) {
      const Result result =
          shell(str("infer {0} named.gguf && infer {0} {1} && cmp named.gguf found", command, output));
      EXPECT_EQ(result.status, 0) << command << output << result.err;
    }
  }
  expect_error("infer -m $M/qwen2 -p x --save-logits -", 2, "needs a file");
}

TEST_F(Commands, RunningOutOfMemoryIsOneLine) {
  if (shell("ulimit -v 200000; infer --version").status != 0) GTEST_SKIP() << "a sanitizer needs more address space";
  shell(R"({ printf '{"messages": [], "x": ['; yes '{},' | head -n 4000000; echo '0]}'; } > big.json; echo 1 > t)");
  for (int megabytes = 200; megabytes <= 400; megabytes += 50) {
    const Result result =
        shell(str("ulimit -v {}000; infer template --chat-template-file t --messages big.json", megabytes));
    EXPECT_EQ(result.err, result.status == 0 ? "" : "error: out of memory\n") << megabytes;
  }
}

TEST_F(Commands, PerplexityScoresTheSecondHalfOfEachChunk) {
  scratch_.write("text", "abcdefgh12345678xyz");
  const auto logprob = [&](const std::string& before, char next) {
    const Json id = json(str("infer tokenize -m $M/gpt2.gguf -p {}", next))["tokens"][0];
    const Json forced = json(str("infer -m $M/gpt2.gguf -p {} -n 1 --logprobs 0 -l {}+1000", before, id.dump()));
    return forced["logprobs"][0]["logprob"].get<double>();
  };
  const double sum = logprob("abcde", 'f') + logprob("abcdef", 'g') + logprob("abcdefg", 'h');
  const std::string command = "infer perplexity -m $M/gpt2.gguf -f text -c 8";
  EXPECT_NEAR(json(command + " --chunks 1")["perplexity"], std::exp(-sum / 3), 1e-3);

  const Json same = json(command + " --reference $M/gpt2");
  EXPECT_EQ(same["tokens"], 6);
  EXPECT_EQ(same["kl_mean"], 0);
  EXPECT_EQ(same["top1_agreement"], 1);
  const std::string widened =
      "infer convert $M/qwen3 wide.gguf --type f32 -q; infer perplexity -m wide.gguf -f text -c 8";
  EXPECT_LT(json(widened + " --reference $M/qwen3")["kl_mean"], 1e-6) << "the BF16 reference must not be rounded";
  EXPECT_GT(json(command + " --reference $M/gpt2 --reference-cache-type q4_0")["kl_mean"], 1e-6);
  const Json other = json(command + " --reference $M/qwen2");
  EXPECT_GT(other["kl_mean"], 0.1);
  EXPECT_GT(other["kl_p99"], other["kl_mean"]);
  expect_error("infer perplexity -m $M/qwen2 -f text", 1, "19 tokens, but a chunk needs 512");
}

TEST_F(Commands, BenchRunsEachCombination) {
  const Json rows = json("infer bench -m $M/qwen3.gguf -p 8,0,16 -n 4 -d 0,70 -r 2");
  std::string tests;
  for (const Json& row : rows) {
    tests += str("{}/{}/{} ", row["n_prompt"].dump(), row["n_gen"].dump(), row["n_depth"].dump());
    EXPECT_GT(row.at("avg_ts"), 0);
    EXPECT_GE(row.at("stddev_ts"), 0);
    EXPECT_GT(row.at("gb_per_s"), 0);
    EXPECT_EQ(row.at("backend"), "cpu");
  }
  EXPECT_EQ(tests, "8/0/0 16/0/0 0/4/0 8/0/70 16/0/70 0/4/70 ");
  expect_error("infer bench -m $M/qwen3.gguf -p 8,x", 2, "'x'");
}

TEST_F(Commands, BenchProfilesEachOp) {
  const Json ops = json("infer bench -m $M/qwen3.gguf -p 0 -n 4 -d 300 -r 1 --profile")[0]["profile"];
  std::set<std::string> names;
  for (const Json& op : ops) {
    names.insert(op["op"].get<std::string>());
    EXPECT_GT(op.at("ms"), 0);
  }
  EXPECT_EQ(names,
            (std::set<std::string>{"attention", "attn_output F16", "attn_q F16, attn_k F16, attn_v F16", "ffn_down F16",
                                   "ffn_gate F16, ffn_up F16", "norm", "output F16", "rope", "row copies"}));
}

TEST_F(Commands, DevicesNamesTheInstructionSetInUse) {
  const Json cpu = json("infer devices")[0];
  EXPECT_EQ(json("infer bench -m $M/qwen3.gguf -p 1 -n 0")[0]["isa"], cpu["isa"]);
  const std::string foreign = cpu["isa"].get<std::string>().starts_with("avx") ? "neon" : "avx2";
  expect_error("infer -m $M/qwen3.gguf -p hi --isa " + foreign, 1, "this CPU lacks");
}

TEST_F(Commands, APulledModelIsListedAndRunsOffline) {
  hub_.server.publish("org/tiny", {{"tiny-Q4_K_M.gguf", read_file(fixture("models/qwen3.gguf"))}});
  expect_error("HF_HUB_OFFLINE=1 infer -m org/tiny -p hi", 1, "HF_HUB_OFFLINE");
  EXPECT_EQ(json("infer list")["models"].size(), 0);
  const Result pulled = shell("infer pull org/tiny");
  EXPECT_TRUE(pulled.out.ends_with("/tiny-Q4_K_M.gguf\n")) << pulled.err;
  EXPECT_NE(pulled.err.find("102 kB"), std::string::npos);
  EXPECT_NE(shell("infer list").out.find("org/tiny:Q4_K_M"), std::string::npos);
  hub_.server.take_requests();
  EXPECT_EQ(shell("infer -hf org/tiny -p hi -n 1").status, 0);
  EXPECT_TRUE(hub_.server.take_requests().empty());
}

}  // namespace
}  // namespace infer::test
