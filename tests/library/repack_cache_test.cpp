// A packed folder's second start.
#include "library/repack_cache.h"

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "library/opening.h"
#include "tests/support/models.h"

namespace infer::test {
namespace {

namespace fs = std::filesystem;

class Repacked : public ::testing::Test {
 protected:
  std::string copied(const std::string& model) const {
    fs::copy(fixture("packed/" + model), scratch_ / model);
    return scratch_ / model;
  }

  RepackCache cache(uint64_t size = RepackCache::kUsualSize) {
    return RepackCache(scratch_ / "cache", size,
                       [this](std::string_view, uint64_t done, uint64_t total) { writes_ += done == total ? 1 : 0; });
  }

  Scratch scratch_;
  size_t writes_ = 0;
};

TEST_F(Repacked, TheSecondStartMapsWhatTheFirstComputed) {
  for (const char* model : {"mlx-mixed", "exl2-mixed", "bnb-nf4", "trtllm-awq", "genai-int4"}) {
    SCOPED_TRACE(model);
    const std::string folder = copied(model);
    writes_ = 0;
    cache().open(folder);
    const Checkpoint kept = cache().open(folder + "/");
    EXPECT_EQ(writes_, 1);
    const Checkpoint own = open_checkpoint(folder);
    EXPECT_EQ(kept.metadata.entries(), own.metadata.entries());
    EXPECT_EQ(std::tie(kept.format, kept.packing, kept.files), std::tie(own.format, own.packing, own.files));
    ASSERT_EQ(kept.tensors.size(), own.tensors.size());
    for (const Tensor& right : own.tensors) {
      const Tensor& found = tensor(kept, right.name);
      EXPECT_EQ(found.shape, right.shape);
      EXPECT_EQ(found.packed_bytes(), right.packed_bytes());
      EXPECT_EQ(found.decode_all(), right.decode_all()) << right.name;
      EXPECT_NE(file_of(found.parts ? found.parts->front().weights.view : found.view), nullptr);
    }
  }
}

TEST_F(Repacked, AChangeToTheFolderCounts) {
  const std::string folder = copied("mlx-4");
  const auto first_gain = [&] { return tensor(cache().open(folder), "output_norm.weight").decode_all()[0]; };
  const float before = first_gain();
  scratch_.write("mlx-4/answers.jsonl", "{}");
  first_gain();
  EXPECT_EQ(writes_, 1);

  scratch_.write("mlx-4/generation_config.json", R"({"temperature": 0.25})");
  EXPECT_EQ(cache().open(folder).metadata.number("general.sampling.temp"), 0.25);

  const Checkpoint own = open_checkpoint(folder);
  const std::shared_ptr<const std::byte> gain = tensor(own, "output_norm.weight").view;
  std::string bytes = read_file(own.files[0]);
  bytes[gain.get() - file_of(gain)->bytes().data() + 1] ^= '\x80';
  const fs::file_time_type written = fs::last_write_time(own.files[0]);
  fs::last_write_time(scratch_.write("mlx-4/model.safetensors", bytes), written);
  EXPECT_EQ(first_gain(), -before);
  EXPECT_EQ(cache().list().size(), 1);
}

TEST_F(Repacked, WarningsAreRepeated) {
  const std::string folder = copied("mlx-4");
  scratch_.write("mlx-4/generation_config.json", R"({"temperature": "hot"})");
  cache().open(folder);
  std::vector<std::string> warnings;
  const log::WarningRecorder recorder(warnings);
  cache().open(folder);
  EXPECT_EQ(writes_, 1);
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_NE(warnings[0].find("sampling settings"), std::string::npos);
}

TEST_F(Repacked, AFileThatIsCutOffIsWrittenAgain) {
  const std::string folder = copied("gptq-4");
  const Checkpoint running = cache().open(folder);
  const CacheFolder::File file = cache().list().at(0);
  fs::resize_file(file.path, file.bytes / 2);
  EXPECT_REFUSED(running.watch.check(), "was written to while in use");
  cache().open(folder);
  EXPECT_EQ(cache().list().at(0).bytes, file.bytes);
}

TEST_F(Repacked, AFileWithAWrongShapeIsWrittenAgain) {
  const std::string folder = copied("mlx-4");
  const Shape shape = cache().open(folder).tensors[0].shape;
  const fs::path file = cache().list()[0].path;
  std::string content = read_file(file);
  content[content.find(R"("shape":[)") + 9] = '9';
  scratch_.write(file.lexically_relative(scratch_.path()).string(), content);
  EXPECT_EQ(cache().open(folder).tensors[0].shape, shape);
  EXPECT_EQ(writes_, 2);
}

TEST_F(Repacked, ModelsOpenWithoutIt) {
  const std::string folder = copied("gptq-4");
  EXPECT_EQ(cache(1000).open(folder).format, "gptq");
  EXPECT_EQ(RepackCache(scratch_.write("file", "") + "/cache").open(folder).format, "gptq");
  cache().open(fixture("models/llama"));
  cache().open(fixture("models/qwen3.gguf"));
  EXPECT_TRUE(cache().list().empty());
}

TEST_F(Repacked, OldFilesAndThoseOfRemovedModelsMakeRoom) {
  cache().open(copied("gptq-4"));
  const Checkpoint running = cache().open(scratch_ / "gptq-4");
  const CacheFolder::File first = cache().list().at(0);
  cache(first.bytes).open(copied("gptq-2"));
  ASSERT_EQ(cache().list().size(), 1);
  EXPECT_FALSE(fs::exists(first.path));
  EXPECT_NO_THROW(running.watch.check());

  cache().open(scratch_ / "gptq-4");
  fs::remove_all(scratch_ / "gptq-4");
  EXPECT_EQ(cache().remove_orphans(), first.bytes);
  EXPECT_EQ(cache().list().size(), 1);
}

}  // namespace
}  // namespace infer::test
