// What `infer quantize` does around calibrating: its sources, its estimate, its saved work, and --fit.
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/models.h"
#include "tests/tools/program.h"

namespace infer::test {
namespace {

using ::testing::HasSubstr;

class Calibrate : public Program {
 protected:
  void SetUp() override { shell("seq 1000 4000 > text"); }

  std::string file_from(const std::string& flags) const {
    const Result result = shell("rm -f out.gguf; infer quantize $M/qwen3.gguf out.gguf -t 1 " + flags);
    EXPECT_EQ(result.status, 0) << result.err;
    return read_file(scratch_ / "out.gguf");
  }
};

TEST_F(Calibrate, GoesOnAfterAStopAndGivesTheSameBytes) {
  const std::string flags = "--bpw 12 --chunks 40";
  const std::string expected = file_from(flags);
  for (const auto& [signal, status] : {std::pair{"INT", 130}, {"KILL", 137}}) {
    for (const char* saved : {"sensitivity-*", "output.*"}) {
      const Result stopped = shell(str(
          "rm out.gguf; set -m; infer quantize $M/qwen3.gguf out.gguf -t 1 {} & until compgen -G 'out.gguf.work/*-{}'; "
          "do kill -0 $! || break; done; kill -{} $!; wait $!",
          flags, saved, signal));
      ASSERT_EQ(stopped.status, status) << stopped.err;
      EXPECT_EQ(stopped.err.find("the same command goes on") != std::string::npos, status == 130);
      EXPECT_THAT(shell("infer quantize $M/qwen3.gguf out.gguf -t 2 " + flags).err, HasSubstr("is not done again"));
      EXPECT_TRUE(read_file(scratch_ / "out.gguf") == expected) << signal << " " << saved;
      EXPECT_FALSE(std::filesystem::exists(scratch_ / "out.gguf.work"));
    }
  }
}

TEST_F(Calibrate, ANamedFolderServesOtherRunsAndKeepsWhatIsNotItsOwn) {
  shell("mkdir kept out.gguf.work; echo mine | tee kept/notes out.gguf.work/notes; seq 5000 8000 > other");
  for (const char* flags : {"--bpw 12 --calibrate text", "--bpw 10 --calibrate text", "--bpw 10 --calibrate other",
                            "--bpw 10 --calibrate other --effort fast", "q4_0 --calibrate other"}) {
    EXPECT_TRUE(file_from(str("{} --chunks 3 --work-folder kept", flags)) == file_from(str("{} --chunks 3", flags)))
        << flags;
  }
  EXPECT_EQ(shell("cat kept/notes out.gguf.work/*; ls kept | grep blk").out, "mine\nmine\n");
  expect_error("flock kept infer quantize $M/qwen3.gguf out.gguf --bpw 12 --work-folder kept", 1,
               "another run is working");
  expect_error("infer quantize $M/qwen3.gguf out.gguf --bpw 12 --work-folder text", 1, "cannot make the folder");
}

TEST_F(Calibrate, SaysFirstWhatItWillTake) {
  const Result result = shell("infer quantize $M/qwen3.gguf out.gguf q8_0 --effort best --dry-run; ls");
  EXPECT_THAT(result.err,
              ::testing::ContainsRegex("147456 tokens of conversations on the CPU takes .*B of memory and .*B in"));
  EXPECT_THAT(result.out, ::testing::EndsWith("\ntext\n"));
  expect_error("infer quantize $M/qwen3.gguf out.gguf --effort great", 2, "fast");
  expect_error("infer quantize $M/qwen3.gguf out.gguf --work-folder w", 2, "does nothing");
}

TEST_F(Calibrate, TakesConversationsAsBatchReadsThem) {
  std::string lines;
  std::string requests;
  std::string table = "id,prompt\n";
  for (int i = 0; i < 12; ++i) {
    const std::string prompt = str("{} {}", i, std::string(300, static_cast<char>('a' + i)));
    const std::string messages = str(R"({{"messages": [{{"role": "user", "content": "{}"}}]}})", prompt);
    lines += messages + "\n";
    requests += str(R"({{"custom_id": "{}", "url": "/v1/chat/completions", "body": {}}})", i, messages) + "\r\n";
    table += str("{},{}\n", i, prompt);
  }
  scratch_.write("chats.jsonl", lines);
  scratch_.write("requests.txt", requests);
  scratch_.write("table.csv", table);
  const std::string expected = file_from("q4_0 --chunks 3 --calibrate chats.jsonl");
  for (const char* source : {"requests.txt", "table.csv", "- < chats.jsonl"})
    EXPECT_TRUE(file_from(str("q4_0 --chunks 3 --calibrate {}", source)) == expected) << source;

  const std::string command = "infer quantize $M/qwen3.gguf out.gguf q8_0 --pure --tensor-type down=f16 --calibrate ";
  EXPECT_THAT(shell("sed s/messages/other/ chats.jsonl > data.jsonl; " + command + "data.jsonl --dry-run").err,
              HasSubstr("tokens of text"));
  expect_error("sed 3s/user/nobody/ chats.jsonl > bad.jsonl; " + command + "bad.jsonl", 1, "bad.jsonl, line 3: ");
}

TEST_F(Calibrate, FitsTheMachinesMemoryWithRoomForTheContext) {
  const auto with_memory = [&](int kilobytes, const std::string& command) {
    scratch_.write("meminfo", str("MemTotal: {0} kB\nMemAvailable: {0} kB\n", kilobytes));
    return shell(str(R"(unshare -rm sh -c "mount --bind meminfo /proc/meminfo && infer {}")", command));
  };
  const std::string fit = "quantize $M/llama out.gguf --fit --calibrate text --chunks 2 --json -c ";
  const Result roomy = with_memory(1'000'000, fit + "512");
  if (roomy.err.starts_with("unshare:") || roomy.err.starts_with("mount:")) GTEST_SKIP() << roomy.err;
  const Json largest = Json::parse(roomy.out);
  EXPECT_NEAR(largest["bits_per_weight"].get<double>(), 8.45, 0.05);

  // Of 4,096 kB, a quarter is left to the system. The model's cache takes 256 bytes for each token.
  const Result refused = with_memory(4096, fit + "12288");
  EXPECT_THAT(refused.err, HasSubstr("give a smaller -c"));
  EXPECT_EQ(refused.status, 1);
  size_t context = 12288;
  while (context > 0 && with_memory(4096, str("{}{} --dry-run", fit, context -= 32)).status != 0) continue;
  const Json tight = Json::parse(with_memory(4096, str("{}{}", fit, context)).out);
  EXPECT_LT(tight["bytes"], largest["bytes"]);
  EXPECT_EQ(with_memory(3072, str("-m out.gguf -p x -n 1 -c {}", context)).err.find("available"), std::string::npos);
  expect_error("infer quantize $M/llama out.gguf --fit --size 1GB", 2, "only one of");
}

}  // namespace
}  // namespace infer::test
