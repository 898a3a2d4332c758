// What keeps requests from harming each other, and from a model whose file changes.
#include <filesystem>
#include <fstream>

#include "base/files.h"
#include "engine/loaded_model.h"
#include "formats/gguf.h"
#include "library/opening.h"
#include "library/residence.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

Request salted(const std::string& salt) {
  return {.prompt = std::vector<Token>(150, 7), .max_tokens = 3, .ignore_eos = true, .cache_salt = salt};
}

/// Submits them together, and gives how many tokens each found in the cache.
std::vector<size_t> reuse_of(Engine& engine, const std::vector<std::string>& salts) {
  std::map<uint64_t, size_t> reused;
  for (const std::string& salt : salts) engine.submit(salted(salt));
  while (!engine.idle()) {
    for (const Update& update : engine.step()) reused[update.request] = update.reused_tokens;
  }
  std::vector<size_t> counts;
  counts.reserve(reused.size());
  for (const auto& [id, count] : reused) counts.push_back(count);
  return counts;
}

TEST(CacheSalt, KeepsPrefixesApart) {
  using Counts = std::vector<size_t>;
  for (const char* family : {"models/qwen3.gguf", "models/gemma3", "models/qwen35"}) {
    Engine engine(Model(fixture(family)), {.batch_size = 32});
    EXPECT_EQ(reuse_of(engine, {"a", "b", ""}), (Counts{0, 0, 0})) << family;
    EXPECT_EQ(reuse_of(engine, {"c"}), Counts{0}) << family;
    EXPECT_EQ(reuse_of(engine, {"c"}), Counts{149}) << family;
  }
}

TEST(LackOfMemory, FailsOneRequestAlone) {
  const Model model(fixture("models/qwen3.gguf"));
  Request greedy = salted("");
  greedy.on_logits = [](size_t position, std::span<const float> /*logits*/) {
    if (position == 150) throw std::bad_alloc();
  };
  Engine engine(model);
  const uint64_t failing = engine.submit(greedy);
  engine.submit(salted("other"));
  std::vector<Token> tokens;
  Update last{};
  while (!engine.idle()) {
    for (const Update& update : engine.step()) {
      if (update.request == failing) last = update;
      if (update.request != failing) tokens.push_back(update.token.value());
    }
  }
  EXPECT_TRUE(last.lacked_memory && last.finish && last.error.starts_with("there is not enough memory"));
  EXPECT_EQ(tokens, run_alone(model, salted("")).tokens);
}

class ModelFile : public ::testing::Test {
 protected:
  ModelFile() {
    engine_.submit(salted(""));
    engine_.step();
  }

  /// Of the same size, with other weights.
  std::string other() const { return bytes_.substr(0, 20'000) + std::string(bytes_.size() - 20'000, '\1'); }

  std::string aged(const std::string& path) const {
    std::filesystem::last_write_time(path, long_ago_);
    return path;
  }

  Scratch scratch_;
  std::filesystem::file_time_type long_ago_ = std::filesystem::last_write_time(scratch_.path()) - std::chrono::hours(1);
  std::string bytes_ = read_file(fixture("models/qwen3.gguf"));
  std::string path_ = aged(scratch_.write("model.gguf", bytes_));
  Engine engine_{Model(path_)};
};

TEST_F(ModelFile, ThatIsCopiedOverGivesNoMoreTokens) {
  std::ofstream(path_) << other();
  EXPECT_REFUSED(engine_.step(), "model.gguf was written to while in use");
  engine_.submit(salted(""));
  EXPECT_REFUSED(engine_.step(), "model.gguf was written to while in use");
}

TEST_F(ModelFile, ThatIsCopiedOverWithItsOwnTimeIsNoticed) {
  const auto mark = [&] { return std::filesystem::last_write_time(scratch_.write("mark", "")); };
  for (const auto start = mark(); mark() == start;) continue;  // file times advance in ticks
  std::ofstream(path_) << other();
  aged(path_);
  EXPECT_REFUSED(engine_.step(), "was written to");
}

TEST_F(ModelFile, ThatIsWrittenUnderAnotherNameIsNoticed) {
  std::filesystem::rename(path_, scratch_ / "moved");
  std::ofstream(scratch_ / "moved") << other();
  EXPECT_REFUSED(engine_.step(), "was written to");
}

TEST_F(ModelFile, ThatIsShortenedIsAnErrorAndNoCrash) {
  std::filesystem::resize_file(path_, 0);
  EXPECT_REFUSED(engine_.step(), "was written to");
}

TEST_F(ModelFile, MayBeLinkedProtectedOrReplacedByARename) {
  std::filesystem::create_hard_link(path_, scratch_ / "link");
  std::filesystem::permissions(path_, std::filesystem::perms::owner_read);
  EXPECT_EQ(engine_.step().size(), 1);
  std::filesystem::rename(scratch_.write("new", other()), path_);
  while (!engine_.idle()) engine_.step();
  EXPECT_TRUE(run_all(engine_, {salted("")}).front() == run_alone(Model(fixture("models/qwen3.gguf")), salted("")));
}

TEST_F(ModelFile, MayChangeOnceItsWeightsAreCopied) {
  Engine copied(made_resident(Model(path_), {.is_copied = true}, {}));
  const auto expected = run_alone(Model(path_), salted(""));
  std::ofstream(path_) << other();
  EXPECT_TRUE(run_all(copied, {salted("")}).front() == expected);
  std::filesystem::resize_file(path_, 0);
  EXPECT_TRUE(run_all(copied, {salted("another")}).front() == expected);
}

TEST_F(ModelFile, ThatIsOnlyLockedIsStillWatched) {
  Engine locked(made_resident(Model(path_), {.is_locked = true}, {}));
  locked.submit(salted(""));
  std::ofstream(path_) << other();
  EXPECT_REFUSED(locked.step(), "was written to");
}

TEST_F(ModelFile, ThatChangesWhileItsWeightsAreCopiedIsRefused) {
  Model model(path_);
  Checkpoint checkpoint = open_checkpoint(path_);
  bool is_copying = false;
  Tensor& last = checkpoint.tensors.back();
  last.reader = [&, mapped = last](size_t first, size_t count, std::byte* out) {
    if (is_copying) std::ofstream(path_) << other();
    mapped.read_rows(first, count, out);
  };
  last.view = nullptr;
  set_internals(model, std::make_shared<LoadedModel>(checkpoint));
  is_copying = true;
  EXPECT_REFUSED(made_resident(model, {.is_copied = true}, {}), "model.gguf was written to");
}

TEST_F(ModelFile, ThatChangesWhileItIsConvertedLeavesNoOutput) {
  const Checkpoint checkpoint = open_checkpoint(path_);
  std::ofstream(path_) << other();
  EXPECT_REFUSED(write_gguf(checkpoint, scratch_ / "out.gguf"), "was written to");
  EXPECT_FALSE(std::filesystem::exists(scratch_ / "out.gguf"));
}

}  // namespace
}  // namespace infer::test
