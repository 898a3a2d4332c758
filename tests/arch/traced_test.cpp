// OpenVINO and Core ML models as people keep them, and ones that are damaged or whose graph has been edited.
#include <nlohmann/json.hpp>

#include <filesystem>

#include "arch/folder_import.h"
#include "base/files.h"
#include "base/strings.h"
#include "tests/support/models.h"

namespace infer::test {
namespace {

using namespace std::string_literals;

constexpr const char* kXml = "openvino_model.xml";
constexpr const char* kBin = "openvino_model.bin";
constexpr const char* kProgram = "model.mlpackage/Data/com.apple.CoreML/model.mlmodel";
constexpr const char* kBlobs = "model.mlpackage/Data/com.apple.CoreML/weights/weight.bin";

class Traced : public ::testing::Test {
 protected:
  void copy(const std::string& model) const {
    std::filesystem::remove_all(path(""));
    std::filesystem::copy(fixture("packed/" + model), path(""), std::filesystem::copy_options::recursive);
  }

  std::string path(const std::string& name) const { return scratch_ / ("model/" + name); }
  void write(const std::string& name, const std::string& bytes) const { scratch_.write("model/" + name, bytes); }
  Checkpoint open(const std::string& name = "") const { return import_traced(graphs::find_graph(path(name)).value()); }

  Checkpoint edited(const std::string& model, const char* name, const std::string& from, const std::string& to) const {
    copy(model);
    write(name, replaced(read_file(path(name)), from, to));
    return open();
  }

  Checkpoint configured(const std::string& model, const char* changes) const {
    copy(model);
    Json config = read_json(path("config.json"));
    config.merge_patch(Json::parse(changes));
    write("config.json", dump_json(config));
    return open();
  }

  const Scratch scratch_;
};

TEST_F(Traced, AnyOfItsUsualPathsOpensAModel) {
  copy("openvino-nf4");
  for (const char* name : {"", kXml, kBin}) EXPECT_EQ(open(name).format, "openvino") << name;
  copy("coreml-gemma3");
  for (const char* name : {"", "model.mlpackage", "model.mlpackage/", "model.mlpackage/.", kProgram})
    EXPECT_EQ(open(name).format, "coreml") << name;
  std::filesystem::rename(path("config.json"), path("model.mlpackage/config.json"));
  for (const char* name : {"", "model.mlpackage"}) EXPECT_EQ(open(name).format, "coreml") << name;
  std::filesystem::copy(path("model.mlpackage"), path("Other.mlpackage"), std::filesystem::copy_options::recursive);
  EXPECT_REFUSED(open(), "several Core ML packages; give the one to run");
  EXPECT_EQ(open("Other.mlpackage").metadata.text("general.name"), "Other");
}

TEST_F(Traced, APackagesFilesMayBeLinksAsInTheHubsCache) {
  copy("coreml-gemma3");
  std::filesystem::create_directory(scratch_ / "blobs");
  for (const std::filesystem::path name : {"model.mlpackage/Manifest.json", kProgram, kBlobs}) {
    const std::string blob = scratch_ / ("blobs" / name.filename()).string();
    std::filesystem::rename(path(name), blob);
    std::filesystem::create_symlink(blob, path(name));
  }
  EXPECT_EQ(open().format, "coreml");
}

TEST_F(Traced, XmlThatWindowsHasSavedGivesTheSameModel) {
  copy("openvino-nf4");
  const uint64_t parameters = open().parameters();
  const std::string lines = replaced(read_file(path(kXml)), "\n", "\r\n");
  std::string wide = "\xff\xfe";
  for (const char letter : lines) wide += {letter, '\0'};
  for (const std::string& text : {"\xef\xbb\xbf" + lines, wide}) {
    write(kXml, text);
    EXPECT_EQ(open().parameters(), parameters);
  }
}

TEST_F(Traced, AnOpenVinoGraphThatIsNotExactlyTheFamilyIsRefused) {
  const std::vector<std::array<std::string, 3>> cases = {
      {R"(type="Swish")", R"(type="Relu")", "feed-forward gate"},
      {R"(type="Swish" version="opset)", R"(type="Swish" version="extension)", "feed-forward gate"},
      {R"(type="Sqrt")", R"(type="Abs")", "RMS norm"},
      {R"(type="Cos")", R"(type="Tan")", "rotation"},
      {R"(type="LessEqual")", R"(type="Equal")", "causal attention"},
      {R"(causal="false")", R"(causal="true")", "attention"},
      {R"(transpose_b="true")", R"(transpose_b="false")", "product"},
      {R"(type="Subtract")", R"(type="Add")", "weights"},
      {R"(element_type="u4")", R"(element_type="u2")", "weights"},
      {R"(names="logits")", R"(names="last_hidden_state")", "product"}};
  for (const auto& each : cases)
    EXPECT_REFUSED(edited("openvino-int4-qwen3", kXml, each[0], each[1]), "is not the usual " + each[2]);
}

TEST_F(Traced, SoIsACoreMlProgram) {
  const std::vector<std::array<std::string, 3>> cases = {{"\x04silu", "\x04relu", "feed-forward gate"},
                                                         {"\x05rsqrt", "\x05round", "RMS norm"},
                                                         {"\x03sin", "\x03tan", "rotation"},
                                                         {"\x07softmax", "\x07sigmoid", "attention"},
                                                         {"\x0bwrite_state", "\x0bwrite_stuff", "rotation"},
                                                         {"shift_scale", "shift_other", "weights"}};
  for (const auto& each : cases)
    EXPECT_REFUSED(edited("coreml-int4-scaled", kProgram, each[0], each[1]), "is not the usual " + each[2]);
  write(kProgram, "\x08\x04\xa2\x1f\0"s);  // a neural network without layers
  EXPECT_REFUSED(open(), "not an ML program");
}

TEST_F(Traced, TheConfigOfAnotherModelIsRefused) {
  const std::vector<std::array<const char*, 2>> cases = {
      {R"({"num_hidden_layers": 3, "layer_types": null})", "disagree on the num_hidden_layers"},
      {R"({"rms_norm_eps": 1e-5})", "disagree on the rms_norm_eps"},
      {R"({"query_pre_attn_scalar": 16})", "disagree on the scale of attention"},
      {R"({"final_logit_softcapping": 30})", "disagree on the final_logit_softcapping"},
      {R"({"rope_parameters": {"rope_theta": 12000}})", "disagree on the RoPE"},
      {R"({"model_type": "granite"})", "model_type"}};
  for (const char* model : {"openvino-int4-gemma2", "coreml-palette6-gemma2"}) {
    for (const auto& each : cases) EXPECT_REFUSED(configured(model, each[0]), each[1]);
  }
  for (const char* model : {"openvino-2024", "coreml-2024-int8"})  // whose angles are in tables
    EXPECT_REFUSED(configured(model, R"({"rope_theta": 12000})"), "disagree on the RoPE");
  for (const char* model : {"coreml-2024-int4", "coreml-2024-palette4"})  // where those are compressed
    EXPECT_REFUSED(configured(model, R"({"rope_theta": 50000})"), "disagree on the RoPE");
  EXPECT_REFUSED(configured("coreml-int8-qwen3", R"({"model_type": "gemma2"})"), "disagree on the model_type");
  EXPECT_REFUSED(configured("coreml-int4-scaled", R"({"rope_parameters": {"rope_type": "default"}})"),
                 "disagree on the RoPE");
  std::filesystem::remove(path("config.json"));
  EXPECT_REFUSED(open(), "needs the config.json and the tokenizer's files");
}

TEST_F(Traced, DamagedFilesAreNamed) {
  const std::vector<std::array<const char*, 2>> files = {
      {"openvino-gemma3", kXml}, {"openvino-gemma3", kBin}, {"coreml-gemma3", kProgram}, {"coreml-gemma3", kBlobs}};
  for (const auto& each : files) {
    copy(each[0]);
    const std::string whole = read_file(path(each[1]));
    const std::string name = std::filesystem::path(each[1]).filename();
    write(each[1], whole.substr(0, whole.size() / 2));
    EXPECT_REFUSED(open(), name + " is damaged");
    write(each[1], whole.substr(0, whole.size() / 2 + 5).append(whole.size() - whole.size() / 2 - 5, '\0'));
    EXPECT_REFUSED(open(), name + " is ");
    write(each[1], "version https://git-lfs.github.com/spec/v1\n");
    EXPECT_REFUSED(open(), "git lfs pull");
  }
}

TEST_F(Traced, APackageNamesOnlyItsOwnFiles) {
  EXPECT_REFUSED(edited("coreml-gemma3", kProgram, "/weights/weight.bin", "/../../../../ht.bin"),
                 "lies outside its folder");
  EXPECT_REFUSED(edited("coreml-gemma3", kProgram, "@model_path/", "/model_path/"), "is not of its package");
  EXPECT_REFUSED(edited("coreml-gemma3", "model.mlpackage/Manifest.json", "com.apple.CoreML/model", "../../model"),
                 "lies outside its folder");
}

TEST_F(Traced, SizesAreBounded) {
  copy("openvino-nf4");
  std::string tags;
  for (size_t i = 0; i < 2 << 20; ++i) tags += "<a/>";
  write(kXml, "<net>" + tags + "</net>");
  EXPECT_REFUSED(open(), "which is the limit");
  EXPECT_REFUSED(edited("openvino-nf4", kXml, "<dim>264</dim>", "<dim>4611686018427387904</dim>"),
                 "fewer bytes than its shape needs");
  copy("coreml-gemma3");
  write(kProgram, std::string(5 << 20, '\x08'));
  EXPECT_REFUSED(open(), "which is the limit");
}

}  // namespace
}  // namespace infer::test
