// The store is one that Ollama wrote; see tests/fixtures/make_ollama_store.sh.
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/tools/program.h"

namespace infer::test {
namespace {

class Ollama : public Program {
 protected:
  void SetUp() override { shell(str(R"(cp -r '{}' "$OLLAMA_MODELS")", fixture("ollama"))); }

  /// What the Modelfile says, spelled out.
  Json expected(const std::string& system, const std::string& flags) const {
    const Json messages = Json::array({{{"role", "system"}, {"content", system}},
                                       {{"role", "user"}, {"content", "a"}},
                                       {{"role", "assistant"}, {"content", "b"}},
                                       {{"role", "user"}, {"content", "x"}}});
    scratch_.write("in.jsonl", dump_json({{"messages", messages}}));
    return parse_json(shell("infer batch -m $M/qwen3.gguf -i in.jsonl -s 1 -n 30 --top-k 7 --stop '?' " + flags).out,
                      "out")["text"];
  }
};

TEST_F(Ollama, RunsInPlaceWithItsSystemPromptAndParameters) {
  for (const char* name : {"tiny:V1", "library/Tiny:v1", "registry.ollama.ai/library/tiny:v1", "hf.co/acme/tiny:q4"}) {
    EXPECT_EQ(json(str("infer -m ollama:{} -p x -s 1 -n 30", name))["text"], expected("Be brief.", "--temp 0.25"))
        << name;
  }
  EXPECT_EQ(json("infer -m ollama:tiny:v1 -p x -s 1 -n 30 --temp 2 --system Mine.")["text"],
            expected("Mine.", "--temp 2"));
  EXPECT_EQ(json("infer -m ollama:tiny:v1 -p x -l 260+1000")["finish_reason"], "stop");
  EXPECT_EQ(json("infer inspect ollama:tiny:v1")["architecture"], "qwen3");
}

TEST_F(Ollama, AppliesAnEntrysAdapter) {
  const std::string run = " -p x --raw --temp 0 -n 20";
  const Json expected = json("infer -m $M/qwen3.gguf --lora $M/../adapters/qwen3" + run)["text"];
  EXPECT_NE(json("infer -m $M/qwen3.gguf" + run)["text"], expected);
  const std::string digits(64, 'a');
  const std::string layer =
      str(R"({{"mediaType":"application/vnd.ollama.image.adapter","digest":"sha256:{}","size":{}}},)", digits,
          read_file(fixture("adapters/qwen3.gguf")).size());
  shell(str(
      R"(cd "$OLLAMA_MODELS"; cp $M/../adapters/qwen3.gguf blobs/sha256-{}; sed -i 's|"layers":.|&{}|' manifests/*/library/Tiny/v1)",
      digits, layer));
  EXPECT_EQ(json("infer -m ollama:tiny:v1" + run)["text"], expected);
  shell("infer convert ollama:tiny:v1 all.gguf --type f32");
  EXPECT_EQ(json("infer -m all.gguf" + run)["text"], expected);
}

TEST_F(Ollama, AnEntrysProjectorIsItsVisionTower) {
  const Result stored = shell(R"(
    infer convert $M/../seeing/qwen35 a.gguf && mv mmproj-a.gguf eyes
    layer() {
      digest=$(sha256sum $2 | cut -c1-64); cp $2 "$OLLAMA_MODELS"/blobs/sha256-$digest
      echo "{\"mediaType\":\"application/vnd.ollama.image.$1\",\"digest\":\"sha256:$digest\",\"size\":$(stat -c%s $2)}"
    }
    echo "{\"layers\":[$(layer model a.gguf),$(layer projector eyes)]}" >"$OLLAMA_MODELS"/manifests/registry.ollama.ai/library/Tiny/v1
    infer convert ollama:tiny:v1 b.gguf && cmp eyes mmproj-b.gguf)");
  EXPECT_EQ(stored.status, 0) << stored.err;
  const std::string ask = " --image $M/../pictures/wide.png -p a -n 5 --temp 0 --cache-type f32";
  EXPECT_EQ(json("infer -m ollama:tiny:v1" + ask)["tokens"], json("infer -m $M/../seeing/qwen35" + ask)["tokens"]);
}

TEST_F(Ollama, IsListed) {
  const Json lists = json("infer list");
  std::vector<std::string> names;
  for (const Json& model : lists["models"]) names.push_back(model["name"]);
  EXPECT_THAT(names, ::testing::ElementsAre("ollama:Tiny:v1", "ollama:hf.co/acme/Tiny:Q4", "ollama:me/base:latest"));
  EXPECT_EQ(read_file(lists["models"][0]["path"]), read_file(fixture("models/qwen3.gguf")));
}

TEST_F(Ollama, IsDownloadedFromTheRegistryAndRemoved) {
  for (const auto& blob : std::filesystem::directory_iterator(fixture("ollama/blobs")))
    hub_.server.push_blob(read_file(blob.path()));
  hub_.server.push_manifest("library/remote", "1b",
                            read_file(fixture("ollama/manifests/registry.ollama.ai/library/Tiny/v1")));
  EXPECT_EQ(json("infer -m remote:1b -p x -s 1 -n 30")["text"], expected("Be brief.", "--temp 0.25"));
  EXPECT_EQ(read_file(json("infer pull ollama:remote:1b")["path"]), read_file(fixture("models/qwen3.gguf")));
  EXPECT_THAT(shell("infer list").out, ::testing::HasSubstr("ollama:remote:1b"));

  const Result removed = shell("infer rm tiny:v1 remote:1b");
  EXPECT_EQ(removed.status, 1);
  EXPECT_EQ(removed.out, "Removed ollama:remote:1b, which freed 102 kB.\n");
  EXPECT_THAT(removed.err, ::testing::HasSubstr("run `ollama rm tiny:v1`"));
  EXPECT_EQ(shell(str(R"(diff -r '{}' "$OLLAMA_MODELS")", fixture("ollama"))).status, 0);
  shell("infer pull remote:1b");
  const int bytes = std::stoi(shell(R"(cat "$INFER_OLLAMA_CACHE"/layers/* | wc -c)").out);
  EXPECT_EQ(json("infer rm remote:1b")["removed"][0]["bytes"], bytes);
  expect_error("infer rm remote:1b", 1, "is not downloaded");
  expect_error("infer rm", 2, "no model was given");
}

TEST_F(Ollama, LinesFromItsLibraryWork) {
  for (const auto& blob : std::filesystem::directory_iterator(fixture("ollama/blobs")))
    hub_.server.push_blob(read_file(blob.path()));
  hub_.server.push_manifest("library/llama3.2", "latest",
                            read_file(fixture("ollama/manifests/registry.ollama.ai/library/Tiny/v1")));
  for (const char* name : {"llama3.2", "hf.co/acme/Tiny:Q4"})
    EXPECT_EQ(json(str("infer run {} x -s 1 -n 30", name))["text"], expected("Be brief.", "--temp 0.25")) << name;
  EXPECT_EQ(json(R"sh(infer rm "$(infer pull llama3.2)")sh")["removed"][0]["name"], "ollama:llama3.2:latest");
  expect_error("infer pull gpt-oss", 1, "(it shows gpt-oss-20b)");
}

TEST_F(Ollama, NamesWhatIsMissing) {
  expect_error("infer -m ollama:me/base -p x", 1, "--chat-template-file");
  EXPECT_EQ(shell("infer -m ollama:me/base -p x -n 1 --raw").status, 0);
  expect_error("infer -m ollama:tiny -p x", 1, "it has Tiny:v1");
  expect_error("infer -m ollama:../../x -p x", 1, "has no");
  const std::string run = "; infer -m ollama:me/base -p x --raw";
  const std::string manifest = R"("$OLLAMA_MODELS"/manifests/*/me/base/latest)";
  expect_error(R"(truncate -s -1 "$OLLAMA_MODELS"/blobs/*)" + run, 1, "incomplete; run `ollama pull me/base:latest`");
  expect_error("sed -i s,sha256:,sha256:../,g " + manifest + run, 1, "has the digest");
  expect_error("echo {} > " + manifest + run, 1, "not an Ollama manifest");
  EXPECT_TRUE(json("infer list")["models"].empty());
}

}  // namespace
}  // namespace infer::test
