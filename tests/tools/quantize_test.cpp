// infer quantize and infer imatrix.
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "backend/random_weights.h"
#include "formats/gguf.h"
#include "quantize/importance.h"
#include "quantize/importance_file.h"
#include "tests/support/models.h"
#include "tests/tools/program.h"

namespace infer::test {
namespace {

using ::testing::HasSubstr;

class Quantize : public Program {
 protected:
  void SetUp() override {
    std::string text;
    for (int i = 0; i < 400; ++i) text += str("The {} cats of room {} met {}. ", i * 7 % 31, i, i * i);
    scratch_.write("text.txt", text);
  }

  /// A Llama whose rows hold whole blocks of every encoding, with the tiny models' tokenizer.
  static Checkpoint wide_model(uint32_t layers, uint32_t key_heads, bool is_tied) {
    Checkpoint model{.metadata = read_gguf(fixture("models/llama-00001-of-00003.gguf")).metadata};
    for (const auto& [key, value] : {std::pair{"block_count", layers},
                                     {"embedding_length", 256},
                                     {"feed_forward_length", 256},
                                     {"attention.head_count", 4},
                                     {"attention.head_count_kv", key_heads},
                                     {"context_length", 128},
                                     {"attention.key_length", 64},
                                     {"attention.value_length", 64},
                                     {"rope.dimension_count", 64}}) {
      model.metadata.set(str("llama.{}", key), value);
    }
    const auto add = [&](const std::string& name, size_t rows, float deviation = 0.06F) {
      model.tensors.push_back(
          random_tensor(name + ".weight", {rows, 256}, Encoding::f16, deviation, model.tensors.size()));
    };
    const auto add_norm = [&](const std::string& name) {
      model.tensors.push_back(Tensor::of_floats(name + ".weight", {256}, std::vector<float>(256, 1)));
    };
    add("token_embd", 264, 0.1F);
    for (uint32_t layer = 0; layer < layers; ++layer) {
      const std::string prefix = str("blk.{}.", layer);
      for (const char* name : {"attn_norm", "ffn_norm"}) add_norm(prefix + name);
      for (const char* name : {"attn_k", "attn_v"}) add(prefix + name, 64 * key_heads);
      for (const char* name : {"attn_q", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) add(prefix + name, 256);
    }
    add_norm("output_norm");
    if (!is_tied) add("output", 264, 0.1F);
    return model;
  }

  void write_model(bool is_tied = true) const { write_gguf(wide_model(2, 1, is_tied), scratch_ / "in.gguf"); }
  std::string content(std::string_view name) const { return read_file(scratch_ / name); }

  double divergence(const std::string& arguments) const {
    EXPECT_EQ(shell("infer quantize in.gguf out.gguf " + arguments).status, 0) << arguments;
    return json("infer perplexity -m out.gguf --reference in.gguf -f text.txt -c 128 --chunks 6")["kl_mean"];
  }
};

TEST_F(Quantize, PresetsChooseTheEncodingsThatLlamaQuantizeDoes) {
  const Json cases = read_json(fixture("presets.json"));
  for (const auto& [shape, presets] : cases.items()) {
    const Checkpoint model = shape == "grouped" ? wide_model(16, 1, false) : wide_model(16, 4, true);
    write_gguf(model, scratch_ / "in.gguf");
    ASSERT_EQ(shell("infer imatrix -m in.gguf -f text.txt -c 8 --chunks 1").status, 0);
    for (const auto& [arguments, expected] : presets.items()) {
      const Json planned = json("infer quantize --dry-run in.gguf " + arguments)["tensors"];
      std::map<std::string, std::string> found;  // by kind, layer after layer
      for (const Tensor& tensor : model.tensors) {
        if (tensor.shape.size() == 2)
          found[std::string(split(tensor.name, '.').end()[-2])] += planned[tensor.name].get<std::string>() + " ";
      }
      for (const auto& [kind, runs] : expected.items()) {
        std::string spelled;
        for (const Json& run : runs) {
          for (int i = 0; i < run[1]; ++i) spelled += run[0].get<std::string>() + " ";
        }
        EXPECT_EQ(found[kind], spelled) << shape << " " << arguments << " " << kind;
      }
    }
  }
}

TEST_F(Quantize, KeepsTheMetadataAndGivesTheSameBytesOnAnyThreads) {
  write_model(false);
  for (const char* arguments :
       {"", "iq3_m", "Q3_K_M --calibrate --chunks 3", "--bpw 3.5 --calibrate text.txt --chunks 3"}) {
    const Json result = json(str("infer quantize in.gguf one.gguf {} -t 1", arguments));
    shell(str("infer quantize in.gguf three.gguf {} -t 3", arguments));
    EXPECT_TRUE(content("one.gguf") == content("three.gguf")) << arguments;
    EXPECT_EQ(result["bytes"], content("one.gguf").size());
    EXPECT_EQ(shell("infer -m one.gguf -p x -n 2").status, 0);
  }
  const Checkpoint source = read_gguf(scratch_ / "in.gguf");
  shell("infer quantize in.gguf 15 2");
  const Checkpoint result = read_gguf(scratch_ / "ggml-model-Q4_K_M.gguf");
  for (const auto& [key, value] : source.metadata.entries()) {
    EXPECT_TRUE(key == "general.file_type" || *result.metadata.find(key) == value) << key;
  }
  EXPECT_EQ(result.metadata.integer("general.file_type"), 15);
}

TEST_F(Quantize, OverridesComeBeforeThePreset) {
  write_model(false);
  const Json types = json(
      R"(infer quantize --pure --tensor-type '\.\d\.attn_v=q5_0' --tensor-type attn=F16 --output-tensor-type q8_0 )"
      "--token-embedding-type iq4_xs in.gguf out.gguf q3_k")["tensors"];
  EXPECT_EQ(types["blk.1.attn_v.weight"], "Q5_0");
  EXPECT_EQ(types["blk.1.attn_q.weight"], "F16");
  EXPECT_EQ(types["blk.1.attn_norm.weight"], "F32");
  EXPECT_EQ(types["blk.1.ffn_down.weight"], "Q3_K");
  EXPECT_EQ(types["output.weight"], "Q8_0");
  EXPECT_EQ(types["token_embd.weight"], "IQ4_XS");
  expect_error("infer quantize out.gguf again.gguf q2_k", 1, "--allow-requantize");
  EXPECT_EQ(shell("infer quantize --allow-requantize out.gguf again.gguf q2_k").status, 0);
  shell("infer quantize --pure in.gguf out.gguf iq2_xxs");
  expect_error("infer quantize out.gguf again.gguf --bpw 3", 1, "--allow-requantize");
}

TEST_F(Quantize, SaysWhatAWidthForces) {
  const Result result = shell(
      "infer quantize $M/llama-00002-of-00003.gguf out.gguf && infer quantize $M/gpt2 out.gguf && infer -m out.gguf -p "
      "x -n 1");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err,
              AllOf(HasSubstr("as Q5_0 instead of Q4_K"), HasSubstr("as F16 instead of"), HasSubstr("bits a weight")));
}

TEST_F(Quantize, KnowingTheInputsLowersTheDivergence) {
  for (const bool is_tied : {true, false}) {
    write_model(is_tied);
    shell("infer imatrix -m in.gguf -f text.txt -c 128 --chunks 16");
    const double plain = divergence("q3_k_s");
    EXPECT_LT(divergence("q3_k_s --imatrix imatrix.gguf"), plain);
    const double calibrated = divergence("q3_k_s --calibrate text.txt --chunks 16");
    EXPECT_LT(calibrated, 0.3 * plain);
    EXPECT_LT(divergence(str("--size {} --calibrate text.txt --chunks 16", content("out.gguf").size())), calibrated);
  }
}

/// IQ3_S has Q3_K's size and a little less error, and takes twice as long to decode.
TEST_F(Quantize, ABudgetPassesOverASlowEncodingThatGainsLittle) {
  write_model();
  const Json types = json("infer quantize in.gguf out.gguf --bpw 3.5 --calibrate text.txt --chunks 8")["tensors"];
  EXPECT_GT(std::count(types.begin(), types.end(), "Q3_K"), std::count(types.begin(), types.end(), "IQ3_S")) << types;
}

TEST_F(Quantize, ABudgetIsMetWithinAHundredth) {
  write_model();
  for (const int bytes : {300'000, 450'000, 700'000}) {
    const Json result = json(
        str("infer quantize --calibrate in.gguf out.gguf --size {} --chunks 2 --tensor-type 0.attn_k=q8_0", bytes));
    EXPECT_LE(content("out.gguf").size(), bytes);
    EXPECT_GE(content("out.gguf").size(), 0.99 * bytes);
    EXPECT_EQ(result["tensors"]["blk.0.attn_k.weight"], "Q8_0");
    EXPECT_GT(result["kl_mean"], 0);
    EXPECT_GT(result["top1_agreement"], 0.2);
  }
  shell("infer quantize in.gguf out.gguf --bpw 4.25 --chunks 2");
  EXPECT_THAT(json("infer inspect out.gguf")["bits_per_weight"].get<double>(),
              ::testing::DoubleNear(4.25 * 0.995, 4.25 * 0.005));

  const std::string refusal = shell("infer quantize in.gguf out.gguf --size 1kB").err;
  const size_t smallest = std::stoul(refusal.substr(refusal.find("file is ") + 8));
  expect_error(str("infer quantize in.gguf out.gguf --size {}", smallest - 1), 1, "the budget is too small");
  EXPECT_EQ(json(str("infer quantize in.gguf out.gguf --chunks 2 --size {}", smallest))["bytes"], smallest);
}

TEST_F(Quantize, OnlyRescaleChangesTheChannels) {
  write_model();
  for (const std::string_view flags :
       {"q4_0 --calibrate", "--size 600kB", "--bpw 6", "--bpw 6 --no-rescale", "--bpw 6 --rescale"}) {
    SCOPED_TRACE(flags);
    const bool rescales = flags.ends_with(" --rescale");
    const auto said = shell(str("infer quantize in.gguf out.gguf {} --chunks 2", flags));
    ASSERT_EQ(said.status, 0);
    const Checkpoint result = read_gguf(scratch_ / "out.gguf");
    EXPECT_EQ(said.out.find("adapters") != std::string::npos, rescales);
    EXPECT_EQ(result.metadata.contains("infer.rescaled"), rescales);
    for (const char* name : {"blk.0.attn_norm.weight", "blk.1.ffn_norm.weight"})
      EXPECT_EQ(tensor(result, name).decode_all() != std::vector<float>(256, 1), rescales);
  }
  expect_error("infer quantize in.gguf out.gguf --calibrate --rescale", 2, "needs --size or --bpw");
  expect_error("infer quantize in.gguf out.gguf --bpw 6 --rescale --no-rescale", 2, "only one of");
}

TEST_F(Quantize, ABudgetsFileTakesTheModelsAdapters) {
  ASSERT_EQ(shell("infer quantize $M/llama out.gguf --bpw 12 --chunks 2; cp -r $M/../adapters/llama a").status, 0);
  ASSERT_EQ(shell("infer convert $M/llama adapted.gguf --lora a --type f32").status, 0);
  const std::string measure = "infer perplexity -m out.gguf --reference adapted.gguf -f text.txt -c 64 --chunks 2";
  EXPECT_LT(json(measure + " --lora a")["kl_mean"].get<double>(), 0.1 * json(measure)["kl_mean"].get<double>());
}

TEST_F(Quantize, ReadsItsTextInTheNamedEncoding) {
  shell("sed s/cats/chèvres/g text.txt | tee utf8 | iconv -f UTF-8 -t LATIN1 > latin");
  const std::string quantize = "infer quantize $M/llama out.gguf q4_0 --chunks 2 --calibrate ";
  EXPECT_EQ(json(quantize + "latin --encoding latin1"), json(quantize + "utf8"));
  const std::string perplexity = "infer perplexity -m $M/llama -c 32 --chunks 1 -f ";
  EXPECT_EQ(json(perplexity + "latin --encoding latin1"), json(perplexity + "utf8"));
  const std::string imatrix = "infer imatrix -m $M/llama -c 32 --chunks 1 -f latin";
  EXPECT_EQ(shell(imatrix + " --encoding latin1").status, 0);
  for (const std::string& command : {quantize + "latin -q", perplexity + "latin", imatrix})
    expect_error(command, 1, "latin, line 1: the text is not UTF-8");
}

TEST_F(Quantize, ABudgetThatHoldsSixteenBitsChangesNoWeight) {
  write_model();
  const auto result = shell("infer quantize in.gguf out.gguf --size 1GB --rescale --chunks 2 --json");
  EXPECT_THAT(result.err, HasSubstr("of the 1.0 GB allowed"));
  EXPECT_EQ(Json::parse(result.out)["rescaled"], false);
  EXPECT_EQ(Json::parse(result.out)["kl_mean"], 0);
}

TEST_F(Quantize, StandardOutputGetsTheFileAlone) {
  write_model();
  shell("infer quantize in.gguf out.gguf; infer quantize in.gguf - | cat > piped.gguf");
  EXPECT_TRUE(content("piped.gguf") == content("out.gguf"));
}

TEST_F(Quantize, StoppingTheMeasurementKeepsTheFinishedFile) {
  write_model();
  const auto result = shell(
      "set -m; infer quantize in.gguf out.gguf q8_0 -t 1 --calibrate text.txt & "
      "until [ -e out.gguf ]; do kill -0 $! || break; done; kill -INT $!; wait $!");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.out, HasSubstr("bits per weight"));
}

TEST_F(Quantize, ImportanceIsWhatLlamaImatrixMeasures) {
  ASSERT_EQ(
      shell(str("infer imatrix -m $M/llama-00001-of-00003.gguf -f {} -c 64 --chunks 3", fixture("jinja_cases.txt")))
          .status,
      0);
  const Importance ours = read_importance(scratch_ / "imatrix.gguf");
  for (const char* name : {"imatrix.gguf", "imatrix.dat"}) {
    const Importance theirs = read_importance(fixture(name));
    EXPECT_EQ(theirs.mean_squares.size(), 14);
    EXPECT_EQ(theirs.chunks, 3);
    for (const auto& [matrix, squares] : theirs.mean_squares) {
      EXPECT_LT(largest_difference(ours.mean_squares.at(matrix), squares), 0.01 * std::ranges::max(squares)) << matrix;
    }
  }
}

TEST_F(Quantize, BadInputIsOneLineAndHarmsNothing) {
  write_model();
  Checkpoint damaged = wide_model(2, 1, true);
  std::vector<float> weights = tensor(damaged, "blk.1.ffn_up.weight").decode_all();
  weights.back() = NAN;
  tensor(damaged, "blk.1.ffn_up.weight") = Tensor::of_floats("blk.1.ffn_up.weight", {256, 256}, weights);
  write_gguf(damaged, scratch_ / "nan.gguf");
  shell(str("echo earlier > out.gguf; ln -s in.gguf link.gguf; echo few > few.txt; head -c 900 {} > cut.dat",
            fixture("imatrix.dat")));
  const std::string before = shell("sha256sum *").out;

  for (const char* arguments : {"", "f32", "--calibrate"})
    expect_error(str("infer quantize nan.gguf out.gguf {}", arguments), 1,
                 "blk.1.ffn_up.weight has a weight that is NaN");
  const std::string command = "infer quantize in.gguf out.gguf ";
  expect_error(command + "Q9_K", 2, "there is no type 'Q9_K'");
  expect_error(command + "--imatrix " + fixture("imatrix.gguf"), 1, "belongs to another model");
  expect_error(command + "--imatrix cut.dat", 1, "cut off");
  expect_error(command + "--imatrix in.gguf", 1, "not an importance matrix");
  expect_error(command + "--calibrate few.txt", 1, "needs at least 256");
  expect_error(command + "--calibrate wiki.train.raw", 1, "cannot open");
  expect_error(command + "iq1_s", 2, "cannot be written");
  expect_error(command + "--tensor-type nowhere=q8_0", 2, "matches no matrix");
  expect_error(command + "--tensor-type '(=q8_0'", 2, "not a regular expression");
  expect_error(command + "--output-tensor-type iq1_s", 2, "cannot be written");
  expect_error(command + "q8_0 --size 1MB", 2, "only one of");
  expect_error("ulimit -f 100; " + command, 1, "cannot write");
  expect_error("infer quantize in.gguf link.gguf", 2, "also an input");
  expect_error("infer quantize in.gguf no/out.gguf --calibrate", 1, "cannot write");
  expect_error("infer imatrix -m in.gguf -f text.txt -o text.txt", 2, "also an input");
  for (const auto& [signal, status] : {std::pair{"INT", 130}, {"KILL", 137}}) {
    const char* is_writing = "ls -l /proc/$!/fd | grep -q 'deleted\\|partial'";
    EXPECT_EQ(
        shell(str("set -m; {} iq2_m -t 1 --calibrate text.txt --work-folder '{}' & until {}; do kill -0 $! || break; "
                  "done; kill -{} $!; wait $!",
                  command, logs_.path(), is_writing, signal))
            .status,
        status);
  }
  EXPECT_EQ(shell("sha256sum *").out, before);
}

}  // namespace
}  // namespace infer::test
