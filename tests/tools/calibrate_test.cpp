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
      shell("for file in out.gguf.work/*; do touch $file.1.partial; break; done");  // as a kill may leave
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
  const Result result = shell("infer quantize $M/qwen3.gguf out.gguf q8_0 --effort best --dry-run --work-folder w; ls");
  EXPECT_THAT(result.err, ::testing::ContainsRegex(
                              "147456 tokens of the model's own text on the CPU takes .*B of memory and .*B of disk"));
  EXPECT_THAT(result.out, ::testing::EndsWith("\ntext\n"));
  expect_error("infer quantize $M/qwen3.gguf out.gguf --effort great", 2, "fast");
  expect_error("infer quantize $M/qwen3.gguf out.gguf --work-folder w", 2, "does nothing");
}

TEST_F(Calibrate, TakesConversationsAsBatchReadsThem) {
  std::string lines;
  std::string requests;
  Json strings;
  std::string table = "id,prompt\n";
  for (int i = 0; i < 12; ++i) {
    const std::string prompt = str("{} {}", i, std::string(300, static_cast<char>('a' + i)));
    const std::string messages = str(R"({{"messages": [{{"role": "user", "content": "{}"}}]}})", prompt);
    lines += messages + "\n";
    requests += str(R"({{"custom_id": "{}", "url": "/v1/chat/completions", "body": {}}})", i, messages) + "\r\n";
    table += str("{},{}\n", i, prompt);
    strings.push_back(prompt);
  }
  scratch_.write("strings.json", strings.dump(1));
  scratch_.write("chats.jsonl", lines);
  scratch_.write("requests.txt", requests);
  scratch_.write("table.csv", table + "12,\n");
  const std::string expected = file_from("q4_0 --chunks 3 --calibrate chats.jsonl");
  for (const char* source : {"requests.txt", "table.csv", "- < chats.jsonl", "- < table.csv", "strings.json"})
    EXPECT_TRUE(file_from(str("q4_0 --chunks 3 --calibrate {}", source)) == expected) << source;

  const std::string command = "infer quantize $M/qwen3.gguf out.gguf q8_0 --pure --tensor-type down=f16 --calibrate ";
  EXPECT_THAT(shell(command + "chats.jsonl --effort best --dry-run").err, HasSubstr("on up to 10240 tokens"));
  expect_error("sed 3s/user/nobody/ chats.jsonl > bad.jsonl; " + command + "bad.jsonl", 1, "bad.jsonl, line 3: ");
}

TEST_F(Calibrate, TakesDataSetsInTheirPublishedShapes) {
  // In a shape, @ stands for a record's question and # for its answer.
  const auto file_of = [&](const std::string& name, std::string lines, std::string_view shape,
                           const std::string& flags = "") {
    for (char letter = 'a'; letter < 'm'; ++letter, lines += '\n') {
      for (const char each : shape)
        lines += each == '@' ? std::string(40, letter) : each == '#' ? std::string(200, letter) : std::string(1, each);
    }
    scratch_.write(name, lines);
    return file_from("q4_0 --chunks 3 --calibrate " + name + " " + flags);
  };
  const std::string chat = file_of(
      "a.jsonl", "", R"({"messages": [{"role": "user", "content": "@"}, {"role": "assistant", "content": "#"}]})");
  const char* with_image =
      R"({"prompt": "x", "image": "absent.png", "messages": [{"role": "user", "content": [{"type": "image"}, )"
      R"({"type": "text", "text": "@"}]}, {"role": "assistant", "content": "#"}]})";
  for (const char* shape :
       {R"({"conversations": [{"from": "human", "value": "@"}, {"from": "gpt", "value": "#"}]})",
        R"({"instruction": "@", "input": "", "output": "#"})", R"({"prompt": "@", "completion": "#", "stop": "a"})",
        R"({"prompt": [{"role": "user", "content": "@"}], "completion": [{"role": "assistant", "content": "#"}]})",
        R"({"input": "@", "output": "#"})", with_image})
    EXPECT_TRUE(file_of("a.jsonl", "", shape) == chat) << shape;
  EXPECT_TRUE(file_of("a.csv", "System Prompt;Question;Response\n", ";@;#") == chat);
  EXPECT_TRUE(file_of("a.csv", "input,output\n", "@,#") == chat);
  EXPECT_TRUE(file_of("a.csv", "# a\n# b\n# c\n# d\n# e\nprompt,response\n", "@,#") == chat);
  EXPECT_TRUE(file_of("a.txt", "'question':'answer'\n", "'@':#", R"(--delimiter : --quotechar "'")") == chat);
  EXPECT_TRUE(file_of("a.csv", "prompt,note,answer\n", R"(@,a\,b,#)", R"(--escapechar '\')") == chat);

  const std::string text = file_of("a.txt", "", "@\né#\n");
  EXPECT_FALSE(text == chat);
  EXPECT_TRUE(file_of("a.jsonl", "", R"({"id": "prompt", "text": "@\n\u00e9#"})") == text);
  EXPECT_TRUE(file_of("a.jsonl", "", R"({"title": "@", "body": ["é#"], "stars": 4})") == text);
  EXPECT_TRUE(file_of("a.csv", "label,text\n", "1,\"@\né#\"") == text);
  EXPECT_TRUE(file_of("a.txt", "label,text\n", "1,\"@\né#\"", "--input-format csv") == text);
  EXPECT_TRUE(file_of("a.json", "", "[@]\n#", "--input-format text") == file_of("a.txt", "", "[@]\n#"));
  expect_error("infer quantize -q $M/qwen3.gguf out.gguf --calibrate a.txt --input-format csv", 1, "has no header");
  expect_error("infer quantize $M/qwen3.gguf out.gguf --calibrate --input-format csv", 2, "--calibrate FILE");
}

TEST_F(Calibrate, ATextIsNotTakenForATableByOneWord) {
  const auto notes_for = [&](const std::string& name, const std::string& start) {
    scratch_.write(name, start + read_file(scratch_ / "text"));
    const Result result = shell("infer quantize $M/qwen3.gguf q8_0 --dry-run --chunks 9 --calibrate " + name);
    EXPECT_EQ(result.status, 0) << start;
    EXPECT_THAT(result.err, HasSubstr("4608 tokens of text")) << start;
    return result.err;
  };
  for (const char* start : {"Prompt\n", "Messages\n\n[1] Hello\n", "# A title\nid,prompt\n1,Hello\n"})
    EXPECT_THAT(notes_for("a.txt", start), HasSubstr("add --input-format csv"));
  for (const char* start : {"He was polite, prompt, and never late.\nOne, two, three\n", "Chapter 1\nPrompt\n"})
    EXPECT_THAT(notes_for("a.txt", start), ::testing::Not(HasSubstr("plain text")));
  EXPECT_THAT(notes_for("a.csv", "year\n"), HasSubstr("so it is read as plain text"));
}

TEST_F(Calibrate, SaysWhenSavedWorkIsDamagedOrOfAnotherCommand) {
  const std::string flags =
      " out.gguf q8_0 --pure --tensor-type down=f16 --calibrate text --chunks 3 --work-folder a/b";
  ASSERT_EQ(shell("infer quantize $M/qwen3.gguf" + flags).status, 0);
  expect_error("truncate -s -9 a/b/*sensitivity*; infer quantize -q $M/qwen3.gguf" + flags, 1, "delete its folder");
  expect_error("rm a/b/*sensitivity*; infer quantize -q $M/qwen3.gguf" + flags, 1, "delete its folder");

  const Result other = shell(
      "mv a/b out.gguf.work; infer quantize $M/qwen3.gguf out.gguf q4_0 --calibrate text --chunks 2; ls -d out.gguf*");
  EXPECT_THAT(other.err, HasSubstr("holds the work of another model or command"));
  EXPECT_THAT(other.err, ::testing::Not(HasSubstr("is not done again")));
  EXPECT_EQ(other.out.substr(other.out.rfind("out.gguf")), "out.gguf\n");
  expect_error("infer quantize $M/qwen3.gguf new.gguf --bpw 12 --work-folder ./new.gguf/", 2, "names the output");
  expect_error("infer quantize $M/qwen3.gguf new.gguf q8_0 --calibrate absent", 2, "takes one file");
  expect_error("infer quantize $M/qwen3.gguf new.gguf --calibrate text --calibrate b.txt", 2, "one value, not several");
}

TEST_F(Calibrate, TheVisionTowerIsWrittenBeforeTheSavedWorkGoes) {
  const Result stopped = shell(
      "set -m; infer quantize $M/../seeing/qwen35 v.gguf q8_0 --calibrate text --chunks 40 --effort fast -t 1 >&2 & "
      "until test -e v.gguf && ! compgen -G 'v.gguf.work/*.saved' >&2; do kill -0 $! || break; done; kill -KILL $!; "
      "wait $!; ls mmproj*");
  EXPECT_EQ(stopped.out, "mmproj-v.gguf\n");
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
  const Result answered = with_memory(3072, str("-m out.gguf -p x -n 1 -c {}", context));
  EXPECT_EQ(answered.status, 0);
  EXPECT_THAT(answered.err, ::testing::Not(HasSubstr("available")));
  expect_error("infer quantize $M/llama out.gguf --fit --size 1GB", 2, "only one of");
}

}  // namespace
}  // namespace infer::test
