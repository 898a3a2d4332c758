#include <filesystem>

#include "base/files.h"
#include "formats/pickle.h"
#include "formats/weight_files.h"
#include "tests/support/models.h"

namespace infer::test {
namespace {

using namespace std::string_literals;

std::string checkpoint_bytes() { return read_file(fixture("packed/torch-whole/pytorch_model.bin")); }

Checkpoint read(const std::string& bytes) {
  const Scratch scratch;
  scratch.write("pytorch_model.bin", bytes);
  return read_weight_files(scratch.path());
}

std::string replaced(std::string bytes, const std::string& from, const std::string& to) {
  return bytes.replace(bytes.find(from), from.size(), to);
}

TEST(Pickle, MayNameNothingButTensors) {
  EXPECT_REFUSED(read_pickle("\x80\x02"
                             "cos\nsystem\nU\x04true\x85R.",
                             "m.bin"),
                 "m.bin is refused: its pickle names 'os.system'");
  EXPECT_REFUSED(read_pickle("\x80\x04\x8c\x08"
                             "builtins\x8c\x04"
                             "eval\x93.",
                             "m.bin"),
                 "names 'builtins.eval'");
  EXPECT_REFUSED(read_pickle("(ios\nsystem\n.", "m.bin"), "the instruction 0x69");
  EXPECT_REFUSED(read_pickle("ctorch\nFloatStorage\n)R.", "m.bin"), "calls torch.FloatStorage");
  EXPECT_REFUSED(read_pickle("}U\x05"
                             "epochK\x03s.",
                             "m.bin"),
                 "has the entry 'epoch'");
  EXPECT_REFUSED(read(replaced(checkpoint_bytes(), "OrderedDict", "defaultdict")), "names 'collections.defaultdict'");
}

TEST(Pickle, DamageIsRefused) {
  for (const std::string& pickle :
       {""s, "."s, "R."s, "t."s, "h\x05."s, "X\xff\xff\xff\x7f."s, "}(Nu."s, "N(0"s, "ctorch"s})
    EXPECT_REFUSED(read_pickle(pickle, "m.bin"), "m.bin is ");
  EXPECT_REFUSED(read_pickle("N" + std::string(100'000, '\x85') + ".", "m.bin"), "not a list of tensors");
  EXPECT_REFUSED(read_pickle(std::string(5 << 20, '('), "m.bin"), "over 4194304 instructions");
  EXPECT_REFUSED(read_pickle("}(" + std::string(1 << 19, 'N') + "u.", "m.bin"), "over 131072 entries");
}

TEST(PyTorch, ATensorMustLieInItsStorage) {
  const std::string embedding = "K\0M\x08\x01K@\x86"s;  // at 0, 264 x 64
  EXPECT_REFUSED(read(replaced(checkpoint_bytes(), embedding, "K\1M\x08\x01K@\x86")), "reaches out of its storage");
  EXPECT_REFUSED(read(replaced(checkpoint_bytes(), embedding, "K\0M\x09\x01K@\x86"s)), "reaches out of its storage");
}

TEST(PyTorch, ACutOffFileIsRefused) {
  const std::string bytes = checkpoint_bytes();
  for (const size_t size : {size_t{4}, size_t{2000}, bytes.size() - 200})
    EXPECT_REFUSED(read(bytes.substr(0, size)), "pytorch_model.bin is damaged: its zip archive is cut off");
}

TEST(PyTorch, AMissingShardIsNamed) {
  const Scratch scratch;
  std::filesystem::copy(fixture("packed/torch-shards"), scratch.path());
  const std::string last = read_weight_files(scratch.path()).files.back();
  std::filesystem::remove(last);
  EXPECT_REFUSED(read_weight_files(scratch.path()), last);
}

}  // namespace
}  // namespace infer::test
