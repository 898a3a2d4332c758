// Command lines that were written for llama.cpp or Ollama.
#include <gmock/gmock.h>

#include <map>
#include <set>

#include "tests/tools/program.h"

namespace infer::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class ForeignFlags : public Program {
 protected:
  /// The prompt's tokens and the answer's, of a short run.
  Json tokens_of(const std::string& command) const {
    const Json result = json(command + " -n 6 -s 1 -t 1");
    return {result["prompt_tokens"], result["tokens"]};
  }

  /// Runs `script` once the server listens, with its process in $server.
  Result beside_server(const std::string& flags, const std::string& script) const {
    return shell(
        str("exec 3< <(exec infer serve {} --port 0 -t 1); server=$!; read -r url <&3 && {{ {}; }}\n"
            "status=$?; kill $server; exit $status",
            flags, script));
  }

  void publish(const std::string& repository, const std::string& file) {
    hub_.server.publish(repository, {{file, read_file(fixture("models/qwen3.gguf"))},
                                     {"other-Q4_K_M.gguf", read_file(fixture("models/qwen2.gguf"))}});
  }
};

TEST_F(ForeignFlags, EachOfLlamaCppIsKnownWithItsValues) {
  const std::string list = read_file(fixture("llama_flags.txt"));
  std::map<std::string_view, std::string> lines;
  for (const std::string_view line : split(trimmed(list), '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    // A flag that took a value too many would take this one, and leave the next word over.
    for (const std::string_view command : split(words[0], ','))
      lines[command] += str("{} --temp 0", line.substr(words[0].size()));
  }
  ASSERT_EQ(lines.size(), 2);
  for (const auto& [command, flags] : lines) {
    const Result result = shell(str("echo text >1; infer {} {}", command, flags));
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, HasSubstr("--override-kv is not supported"));
    for (const char* fault : {"unknown flag", "was not expected", "needs a value", "cannot take"})
      EXPECT_THAT(result.err, Not(HasSubstr(fault))) << command;
  }
}

TEST_F(ForeignFlags, LinesFromModelsPagesAnswer) {
  publish("Qwen/Qwen3-8B-GGUF", "Qwen3-8B-Q8_0.gguf");
  publish("ggml-org/gemma-1.1-2b-it-Q8_0-GGUF", "gemma-1.1-2b-it.Q8_0.gguf");
  shell("cp $M/qwen3.gguf model.gguf");
  for (const auto& [theirs, ours] : {
           // Qwen3's and Qwen2.5's cards.
           std::pair{
               "-hf Qwen/Qwen3-8B-GGUF:Q8_0 --jinja --color -ngl 99 -fa -sm row --temp 0.6 --top-k 20 --top-p 0.95 "
               "--min-p 0 --presence-penalty 1.5 -c 40960 -n 32768 --no-context-shift",
               "--temp 0.6 --top-k 20 --min-p 0 --presence-penalty 1.5"},
           {"-m model.gguf -co -cnv -p 'You are Qwen.' -fa -ngl 80 -n 512", "-p 'You are Qwen.'"},
           // The cards that GGUF-my-repo writes, now and earlier.
           {"--hf-repo ggml-org/gemma-1.1-2b-it-Q8_0-GGUF --hf-file gemma-1.1-2b-it.Q8_0.gguf -p Life", "-p Life"},
           {"--hf-repo ggml-org/gemma-1.1-2b-it-Q8_0-GGUF --model gemma-1.1-2b-it.Q8_0.gguf -p Life", "-p Life"},
           // TheBloke's cards.
           {"-ngl 32 -m model.gguf --color -c 2048 --temp 0.7 --repeat_penalty 1.1 -n -1 -p '{prompt}'",
            "--temp 0.7 --repeat-penalty 1.1 -p '{prompt}'"},
           // Unsloth's guides.
           {R"(--model model.gguf --threads 32 --ctx-size 16384 --n-gpu-layers 99 -ot ".ffn_.*_exps.=CPU" --seed 3407 )"
            R"(--prio 3 --temp 0.6 --min-p 0.01 --top-p 0.9 -no-cnv --prompt "user\n\nCreate a game.")",
            R"(--temp 0.6 --min-p 0.01 --top-p 0.9 --raw -p $'user\n\nCreate a game.')"},
           {"--model model.gguf --cache-type-k q4_0 --threads -1 --n-gpu-layers 99 --temp 0.6 --min_p 0.01",
            "-ctk q4_0 --temp 0.6 --min-p 0.01"},
           {"--model model.gguf --flash-attn on --temp 1.0 --top-p 0.95 --top-k 64", "--temp 1 --top-k 64"},
           // Ollama's manual.
           {"model.gguf --think 'Where should I visit?' </dev/null", "--reasoning on -p 'Where should I visit?'"},
           {"model.gguf --think=false 'Summarize this' </dev/null", "--reasoning off -p 'Summarize this'"},
           {"model.gguf --format json --verbose --keepalive 5m --nowordwrap", R"(-j '{"type": "object"}')"},
       }) {
    EXPECT_EQ(tokens_of(str("echo hi | infer run {}", theirs)),
              tokens_of(str("echo hi | infer -m model.gguf {}", ours)))
        << theirs;
  }
}

TEST_F(ForeignFlags, HfAlwaysNamesARepository) {
  for (const char* repository : {"unsloth/Q-GGUF", "u/m.gguf"}) publish(repository, "Q-Q2_K.gguf");
  hub_.server.publish("unsloth/draft", {{"d.gguf", read_file(fixture("models/qwen3.gguf"))}});
  shell("mkdir -p unsloth/Q-GGUF; cp $M/qwen3.gguf unsloth/Q-GGUF");
  const Json qwen2 = tokens_of("infer run $M/qwen2.gguf hello");
  const Json qwen3 = tokens_of("infer run $M/qwen3.gguf hello");
  ASSERT_NE(qwen2, qwen3);
  for (const char* model : {"-hf unsloth/Q-GGUF", "-hf u/m.gguf"})
    EXPECT_EQ(tokens_of(str("infer run {} hello", model)), qwen2) << model;
  for (const char* model : {"-hf unsloth/Q-GGUF:Q2_K", "-hf unsloth/Q-GGUF -hff Q-Q2_K.gguf", "unsloth/Q-GGUF"})
    EXPECT_EQ(tokens_of(str("infer run {} hello", model)), qwen3) << model;
  EXPECT_EQ(shell("infer run $M/qwen3.gguf -hfd unsloth/draft hello -n 1 -t 1").status, 0);
  expect_error("infer run $M/qwen3.gguf -hf u/m.gguf", 2, "was not expected");
}

TEST_F(ForeignFlags, LinesFromModelsPagesServe) {
  publish("org/model-GGUF", "model-Q8_0.gguf");
  for (const char* flags :
       {"--ctx-size 0 --jinja -ub 2048 -b 2048", "--n-cpu-moe 12 -c 32768 --jinja --no-mmap",
        "-c 0 -fa --jinja --reasoning-format none", "--jinja --reasoning-format deepseek -ngl 99 -fa -sm row -np -1",
        R"(--spec-type draft-mtp --spec-draft-n-max 2 --chat-template-kwargs '{"enable_thinking":false}')",
        "--alias qwen --cache-ram 4096 --flash-attn --parallel 4 --cont-batching --reasoning on"}) {
    const Result result = beside_server(str("-hf org/model-GGUF:Q8_0 {}", flags), "echo $url");
    EXPECT_TRUE(result.out.starts_with("http://127.0.0.1:")) << flags << result.err;
  }
}

TEST_F(ForeignFlags, TuningAndNeutralValuesChangeNothing) {
  const std::string start = "infer run $M/qwen3.gguf -q ";
  const Json plain = tokens_of(start + "hi");
  for (const char* flags :
       {"-fa", "-fa off", "--flash-attn=1", "-cnv -st --no-warmup --no-display-prompt", "-ub 8 -np 4", "-ngl all",
        "-ngl auto -dev none", "-ngl -1 -c 0 -n -2", "--reasoning-budget -1", "--rope-freq-base 0.0 --rope-scale 1",
        "--in-prefix ''", "-lm mlock", "--hidethinking=false", "--moe-cache-cpu-share 0.5", "--spec-type none",
        "--penalize-nl", "--no-penalize-nl", "-gqa 8 -eps 1e-5"}) {
    EXPECT_EQ(tokens_of(str("{}{} hi", start, flags)), plain) << flags;
  }
  EXPECT_EQ(shell("infer bench $M/qwen3.gguf -t 1 -p 1 -n 0 -r 1 -fa 1 -mmp 0 -ub 64").status, 0);
}

TEST_F(ForeignFlags, ThoseWithAMeaningGetIt) {
  shell(
      "printf 'Be brief.\\r\\n' >system; echo '{{ reasoning_effort }}:{{ messages[0].content }}' >own.jinja\n"
      "cp $M/../adapters/qwen3.gguf a.gguf; cp a.gguf b,c.gguf");
  const std::string start = "infer -m $M/qwen3.gguf -p hi ";
  const Json plain = tokens_of(start);
  for (const auto& [theirs, ours] : {std::pair{"-sysf system", "--system 'Be brief.'"},
                                     {"--reasoning-budget 0", "--reasoning off"},
                                     {"-rea off", "--reasoning off"},
                                     {"--think=high --chat-template-file own.jinja", "--raw -p high:hi"},
                                     {"--lora-scaled a.gguf 8", "--lora a.gguf:8"},
                                     {"--lora-scaled a.gguf:8,a.gguf:-2", "--lora a.gguf:8 --lora a.gguf:-2"},
                                     {"--lora b,c.gguf:8", "--lora a.gguf:8"},
                                     {R"(-no-cnv --no-escape -p 'a\tb')", R"(--raw -p 'a\tb')"}}) {
    const Json found = tokens_of(start + theirs);
    EXPECT_EQ(found, tokens_of(start + ours)) << theirs;
    EXPECT_NE(found, plain) << theirs;
  }
  EXPECT_EQ(shell(start + "-n 1 --log-disable").err, "");
  publish("org/tiny", "tiny-Q8_0.gguf");
  expect_error("infer -hf org/tiny --offline -p hi", 1, "HF_HUB_OFFLINE");
  EXPECT_TRUE(hub_.server.take_requests().empty());
}

TEST_F(ForeignFlags, TheCacheIsAtLeastAsExactAsAsked) {
  const auto logits = [&](const char* flags) {
    return shell(str("infer -m $M/qwen3.gguf -p hi -n 0 -t 1 --save-logits out.npy {} && cksum out.npy", flags));
  };
  std::set<std::string> all;
  for (const auto& [theirs, ours] : {std::pair{"-ctk q4_1 -ctv q5_1", "--cache-type q8_0"},
                                     {"-ctk q5_0", "--cache-type q8_0 -ctv auto"},
                                     {"-ctv q5_0 --cache-type q4_0", "-ctk q4_0 -ctv q8_0"},
                                     {"--cache-type-k q8_0 --cache-type-v bf16", "-ctk q8_0 -ctv f32"}}) {
    const Result result = logits(theirs);
    EXPECT_EQ(result.out, logits(ours).out) << theirs;
    EXPECT_THAT(result.err, HasSubstr("warning: "));
    all.insert(result.out);
  }
  EXPECT_EQ(all.size(), 4);
}

TEST_F(ForeignFlags, ExpertsAreChosenByCountOrPattern) {
  for (const auto& [flags, layers] : {std::pair{"--n-cpu-moe 1", "0"},
                                      {"-ncmoe 99", "0, 1"},
                                      {"-ot '.ffn_.*_exps.=CPU'", "0, 1"},
                                      {R"(-ot '\.(1|[0-9][0-9])\.ffn_(up|down)_exps.=CPU')", "1"},
                                      {R"(-ot 'blk\.0\.=CUDA0,exps=CPU')", "1"},
                                      {"-ot shexp=CPU", ""}}) {
    EXPECT_THAT(shell(str("infer run $M/qwen3moe hi -n 0 -t 1 -v {}", flags)).err,
                HasSubstr(str("the experts of the layers [{}] stay on the CPU", layers)));
  }
}

TEST_F(ForeignFlags, AllFaultsComeInOneLine) {
  expect_error(
      "infer run x --modle y --rope-scaling yarn --zzz --rope-scale 4 --yarn-orig-ctx 32768 -n many -ub "
      "--control-vector v.gguf -n many",
      2,
      "error: unknown flags '--modle' (did you mean --model?), '--zzz'; see `infer run --help`; "
      "--rope-scaling, --rope-scale '4', --yarn-orig-ctx '32768' are not supported (the model's own RoPE "
      "settings always apply); --control-vector is not supported (there are no control vectors); "
      "-ub needs a value; -n takes a whole number, not 'many'\n");
  for (const auto& [typed, cause] :
       {std::pair{"serve x --ssl-key-file k --ssl-cert-file c", "there is no TLS"},
        {"run x --reasoning-budget-message Now", "--reasoning-budget-message 'Now' is not"},
        {"run x --shard y.gguf", "--shard is not supported"},
        {"run x -o out", "-o is not supported (the result goes to stdout)"},
        {"run x --audio cat.wav", "--audio is not supported"},
        {"run x --think=maybe", "--think cannot take 'maybe'"},
        {"run x -ub many", "-ub cannot take 'many'"},
        {"run x -ot exps", "takes PATTERN=DEVICE"},
        {"run x -ot '(=CPU'", "is not a regular expression"},
        {"run x -ctk q9", "the cache type 'q9' is not supported"},
        {"run -hff x.gguf", "--hf-file needs its repository"},
        {"inspect x --jinja", "unknown flag '--jinja'"}}) {
    expect_error(str("infer {}", typed), 2, cause);
  }
}

TEST_F(ForeignFlags, WhatIsLeftUndoneIsSaid) {
  const std::string start = "infer run $M/qwen3.gguf hi -n 0 -t 1 ";
  EXPECT_THAT(shell(start + "-ot token_embd=CPU").err, HasSubstr("-ot 'token_embd=CPU' is ignored"));
  EXPECT_THAT(shell(start + "-ot exps=CPU -mg 0 -fa").err, Not(HasSubstr("warning")));
}

TEST_F(ForeignFlags, TheHelpLeavesThemOut) {
  const std::string help = shell("infer run --help").out;
  EXPECT_THAT(help, HasSubstr("--n-cpu-moe"));
  for (const char* flag : {"--jinja", "--single-turn", "--override-tensor"}) EXPECT_THAT(help, Not(HasSubstr(flag)));
}

TEST_F(ForeignFlags, NoMmapAndMlockKeepTheLogits) {
  for (const char* model : {"$M/qwen3.gguf --lora $M/../adapters/qwen3", "$M/llama", "$M/gpt_oss_mxfp4",
                            "$M/../packed/exl2-mixed", "$M/../packed/gptq-ordered-v1"}) {
    const Result result = shell(str(R"(run() {{ infer run {} --raw hi -n 1 -t 1 -s 1 --save-logits "$@"; }}
        run plain && run copied --no-mmap && run locked --mlock && cmp plain copied && cmp plain locked)",
                                    model));
    EXPECT_EQ(result.status, 0) << model << result.err;
  }
}

TEST_F(ForeignFlags, NoMmapLetsGoOfTheFile) {
  for (const char* model : {"$M/qwen3.gguf", "$M/llama"}) {
    const char* count_maps = "grep -c fixtures/models /proc/$server/maps";
    EXPECT_GT(std::stoi(beside_server(model, count_maps).out), 0);
    EXPECT_EQ(beside_server(str("{} --no-mmap", model), count_maps).out, "0\n");
  }
}

TEST_F(ForeignFlags, MlockLocksAllWeightsOrSaysWhyNot) {
  const auto locked_bytes = [&](const std::string& flags) {
    return 1024 * std::stoi(beside_server(flags, "awk '/VmLck/ { print $2 }' /proc/$server/status").out);
  };
  EXPECT_EQ(locked_bytes("$M/qwen3.gguf"), 0);
  for (const char* model : {"$M/qwen3.gguf", "$M/llama"}) {
    const int weights = json(str("infer inspect {}", model))["bytes"];
    for (const char* flags : {"--mlock", "--mlock --no-mmap"})
      EXPECT_GE(locked_bytes(str("{} {}", model, flags)), weights) << model << flags;
  }
  const Result limited = shell(
      "ulimit -l 0; ((EUID == 0)) && without_privilege='setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock'\n"
      "$without_privilege infer run $M/qwen3.gguf hi -n 1 -t 1 --mlock");
  EXPECT_EQ(limited.status, 0);
  EXPECT_THAT(limited.err, HasSubstr("raise `ulimit -l`"));
}

TEST_F(ForeignFlags, ACommentInAKeyFileIsNoKey) {
  expect_error("echo '# our keys' >keys; infer serve $M/qwen3.gguf --api-key-file keys", 1, "holds no key");
}

}  // namespace
}  // namespace infer::test
