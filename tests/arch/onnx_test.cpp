// ONNX files that are damaged, or whose graph has been edited.
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <filesystem>

#include "arch/folder_import.h"
#include "base/files.h"
#include "tests/support/models.h"

namespace infer::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

class Onnx : public ::testing::Test {
 protected:
  void copy(const std::string& model) const {
    fs::remove_all(folder_);
    fs::copy(fixture("packed/" + model), folder_);
  }

  Checkpoint open() const { return import_onnx(*graphs::find_graph(folder_)); }

  /// With each `from` replaced by a text of its length.
  Checkpoint edited(const std::string& model, const std::string& from, const std::string& to) const {
    copy(model);
    std::string bytes = read_file(folder_ + "/model.onnx");
    for (size_t at = 0; (at = bytes.find(from, at)) != std::string::npos; at += to.size())
      bytes.replace(at, from.size(), to);
    scratch_.write("model/model.onnx", bytes);
    return open();
  }

  /// With further tensors of bytes, which all lie at the start of the external data.
  Checkpoint with_tensors(int count, const std::vector<int64_t>& shape) const {
    copy("genai-int4");
    std::string bytes = read_file(folder_ + "/model.onnx");
    protozero::pbf_writer model(bytes);
    for (int i = 0; i < count; ++i) {
      protozero::pbf_writer graph(model, 7);
      protozero::pbf_writer tensor(graph, 5);
      tensor.add_packed_int64(1, shape.begin(), shape.end());
      tensor.add_int32(2, 2);
      tensor.add_string(8, str("more{}", i));
      protozero::pbf_writer external(tensor, 13);
      external.add_string(1, "location");
      external.add_string(2, "model.onnx.data");
    }
    scratch_.write("model/model.onnx", bytes);
    return open();
  }

  const Scratch scratch_;
  const std::string folder_ = scratch_ / "model";
};

TEST_F(Onnx, TheRotaryBaseComesFromTheGraph) {
  for (const char* model : {"genai-scaled", "optimum-scaled"}) {
    copy(model);
    EXPECT_EQ(open().metadata.number("llama.rope.freq_base"), 500) << model;
  }
  copy("genai-int4");
  EXPECT_EQ(open().metadata.number("llama.rope.freq_base"), 10000);
  EXPECT_EQ(std::ranges::count(open().tensors, "rope_freqs.weight", &Tensor::name), 0);
}

TEST_F(Onnx, AGraphThatIsNotExactlyTheFamilyIsRefused) {
  EXPECT_REFUSED(edited("genai-int4", "\x22\x07Sigmoid", "\x22\x07Softmax"), "is not the usual feed-forward gate");
  EXPECT_REFUSED(edited("genai-int4", "do_rotary\x18\x01", "do_rotary\x18\x00"s), "is not the usual attention");
  EXPECT_REFUSED(edited("genai-int4", "softcap\x15\0\0\0\0"s, "softcap\x15\0\0\0\x42"s), "is not the usual attention");
  EXPECT_REFUSED(edited("genai-int4", "scale\x15\xf3\x04\x35\x3e", "scale\x15\xf3\x04\x35\x3f"), "scale of attention");
  EXPECT_REFUSED(edited("genai-int4", "com.microsoft", "com.elsewhere"), "model.onnx is not a Llama");
  EXPECT_REFUSED(edited("optimum-scaled", "\x22\x03Neg",
                        "\x22\x03"
                        "Abs"),
                 "is not the usual rotation");
  EXPECT_REFUSED(edited("optimum-scaled",
                        "\x22\x03"
                        "And",
                        "\x22\x03Xor"),
                 "is not the usual causal mask");
  EXPECT_REFUSED(edited("optimum-scaled", "\x22\x04Sqrt", "\x22\x04Relu"), "is not the usual RMS norm");
}

TEST_F(Onnx, ExternalDataStaysInTheFolder) {
  scratch_.write("el.onnx.data", read_file(fixture("packed/genai-int4/model.onnx.data")));
  EXPECT_REFUSED(edited("genai-int4", "model.onnx.data", "../el.onnx.data"),
                 "'../el.onnx.data' lies outside its folder");
  EXPECT_REFUSED(edited("genai-int4", "model.onnx.data", "/odel.onnx.data"), "lies outside its folder");
  copy("genai-int4");
  fs::remove(folder_ + "/model.onnx.data");
  EXPECT_REFUSED(open(), "model.onnx.data: No such file");
  fs::create_symlink("../el.onnx.data", folder_ + "/model.onnx.data");
  EXPECT_REFUSED(open(), "lies outside its folder");
  // As in the hub's cache, where both are links into one folder.
  fs::rename(folder_ + "/model.onnx", scratch_ / "graph");
  fs::create_symlink("../graph", folder_ + "/model.onnx");
  EXPECT_EQ(open().format, "onnx");
}

TEST_F(Onnx, AxesAndSharedDataAreBounded) {
  const auto all = static_cast<int64_t>(fs::file_size(fixture("packed/genai-int4/model.onnx.data")));
  EXPECT_EQ(with_tensors(2, {all}).format, "onnx");
  EXPECT_REFUSED(with_tensors(100, {all}), "over 8 times the bytes");
  EXPECT_REFUSED(with_tensors(1, std::vector<int64_t>(9, 1)), "more than 8 axes");
}

TEST_F(Onnx, CutOffFilesAreNamed) {
  for (const char* name : {"model.onnx", "model.onnx.data"}) {
    copy("genai-int4");
    const fs::path path = fs::path(folder_) / name;
    fs::resize_file(path, fs::file_size(path) / 2);
    EXPECT_REFUSED(open(), name + " is damaged"s);
  }
  scratch_.write("model/model.onnx", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_REFUSED(open(), "git lfs pull");
}

}  // namespace
}  // namespace infer::test
