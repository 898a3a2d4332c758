#include <filesystem>
#include <map>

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

std::string little_endian(uint64_t number, size_t bytes) { return {reinterpret_cast<const char*>(&number), bytes}; }

/// Of names and contents, not compressed, and with zeros for checksums.
std::string zip_of(const std::map<std::string, std::string>& members) {
  std::string body;
  std::string directory;
  for (const auto& member : members) {
    const std::string size = little_endian(member.second.size(), 4);
    const std::string fields = str("{0}{1}{1}{2}", std::string(14, '\0'), size, little_endian(member.first.size(), 4));
    directory += "PK\1\2\0\0"s + fields + std::string(10, '\0') + little_endian(body.size(), 4) + member.first;
    body += "PK\3\4" + fields + member.first + member.second;
  }
  const std::string count = little_endian(members.size(), 2);
  return body + directory + "PK\5\6\0\0\0\0"s + count + count + little_endian(directory.size(), 4) +
         little_endian(body.size(), 6);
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

TEST(PyTorch, TensorsShareAStorageOnlySoOften) {
  const auto read_views = [](char count) {
    // "a" is 16,384 floats of the storage "0", and the later letters recall it.
    std::string pickle =
        "}U\1actorch._utils\n_rebuild_tensor_v2\n((Nctorch\nFloatStorage\nU\0010tQK\0M\0@\x85K\1\x85tRq\1s"s;
    for (char i = 1; i < count; ++i) pickle += "U\1"s + static_cast<char>('a' + i) + "h\1s";
    return read(zip_of({{"m/data.pkl"s, pickle + "."}, {"m/data/0"s, std::string(65536, '\0')}}));
  };
  EXPECT_EQ(read_views(8).parameters(), 8U * 16384);
  EXPECT_REFUSED(read_views(9), "over 8 times its bytes");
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
