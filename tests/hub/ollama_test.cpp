// Ollama's store since version 0.40, and its registry.
#include "tests/hub/ollama_fixture.h"

namespace infer::hub {
namespace {

struct OllamaStore : OllamaTest {
  OllamaStore() { storing = true; }

  std::string absent_child(const std::string& runner, const Layers& layers) {
    storing = false;
    std::string item = child(runner, layers);
    storing = true;
    return item;
  }

  void store(const std::vector<std::string>& children) {
    name_in_store("ollama.com/library/tiny/1b", list_of(children));
  }
};

TEST_F(OllamaStore, GivesTheBestVariantThatIsPresent) {
  const std::string mlx = child("mlx", {{"tensor", "tensor"}});
  const std::string ggml = child("ggml", {{"model", "older"}, {"system", "Be old."}});
  home.write("ollama/manifests/registry.ollama.ai/library/tiny/1b", manifest({{"model", "for a downgrade"}}));

  store({mlx, ggml, child("llamacpp", {{"model", "newer"}, {"system", "Be new."}})});
  const std::string newer = resolve("ollama:tiny:1b");
  EXPECT_EQ(read_file(newer), "newer");
  EXPECT_EQ(preset_of("ollama:tiny:1b").system, "Be new.");
  fs::remove(newer);
  EXPECT_EQ(read_file(resolve("ollama:tiny:1b")), "older");

  store({mlx, absent_child("llamacpp", {{"model", "absent"}}), ggml});
  EXPECT_EQ(read_file(resolve("ollama:tiny:1b")), "older");
  EXPECT_EQ(preset_of("ollama:tiny:1b").system, "Be old.");

  store({ggml, manifest({{"model", "inline"}}, R"(,"runner":"LlamaCpp","format":"gguf")")});
  EXPECT_EQ(read_file(resolve("ollama:tiny:1b")), "inline");
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(OllamaStore, IsListedWithoutItsHelperEntries) {
  const std::string text = manifest({{"model", "weights"}});
  store({child("llamacpp", {{"model", "weights"}})});
  name_in_store("example.test%3A5000/me/own/latest", text);
  name_in_store("ollama.com/library/tiny/.manifest-123", text);
  name_in_store("ollama.com/library/cloud/latest", R"({"layers": null})");
  home.write("ollama/manifests/registry.ollama.ai/library/tiny/1b", text);
  home.write("ollama/manifests/registry.ollama.ai/library/llamacpp/" + std::string(64, 'a'), text);
  EXPECT_THAT(listed_names(), ElementsAre("ollama:example.test:5000/me/own:latest", "ollama:tiny:1b"));
  for (const LocalModel& model : list_local()) EXPECT_EQ(resolve(model.name), model.path);
  EXPECT_REFUSED(resolve("cloud"), "has no GGUF file");
}

TEST_F(OllamaStore, WithOnlyTheMlxVariantLeavesTheGgufFileToTheRegistry) {
  const std::vector<std::string> children = {child("mlx", {{"tensor", "tensor"}}),
                                             absent_child("llamacpp", {{"model", "weights"}})};
  store(children);
  server.push_manifest("library/tiny", "1b", list_of(children));
  const std::vector<std::string> before = files_in(home / "ollama");
  EXPECT_THAT(listed_names(), IsEmpty());
  EXPECT_EQ(read_file(resolve("tiny:1b")), "weights");
  EXPECT_EQ(files_in(home / "ollama"), before);
}

TEST_F(OllamaStore, GivesShardsTheNamesOfASplitFile) {
  store({child("llamacpp", {{"model", "first"}, {"model", "second"}})});
  const std::vector<std::string> before = files_in(home / "ollama");
  const fs::path first = resolve("tiny:1b");
  EXPECT_EQ(first.filename(), "model-00001-of-00002.gguf");
  EXPECT_EQ(read_file(first), "first");
  EXPECT_EQ(read_file(first.parent_path() / "model-00002-of-00002.gguf"), "second");
  EXPECT_EQ(list_local().at(0).bytes, 11);
  EXPECT_EQ(files_in(home / "ollama"), before);
}

TEST_F(OllamaStore, IsCheckedByAPullAndNeverChanged) {
  store({child("llamacpp", {{"model", "weights"}})});
  const std::string path = pull("tiny:1b");
  EXPECT_TRUE(path.starts_with(home / "ollama/blobs/"));
  damage(path);
  EXPECT_REFUSED(pull("tiny:1b"), "is damaged");
  EXPECT_EQ(read_file(path), "#eights");
  EXPECT_THAT(server.take_requests(), IsEmpty());

  push("2b", {{"model", "other"}});
  const ScopedVariable same("INFER_OLLAMA_CACHE", (home / "ollama").c_str());
  EXPECT_REFUSED(pull("tiny:2b"), "is Ollama's own store");
}

TEST_F(OllamaStore, IsFoundUnderOllamasOwnNamesUnlessTheHubsCacheHasTheModel) {
  const std::string text = manifest({{"model", "stored"}});
  for (const char* place : {"hf.co/acme/model/Q2_K", "ollama.com/me/mine/latest", "example.test/me/own/v1"})
    name_in_store(place, text);
  for (const char* name : {"hf.co/acme/model:Q2_K", "https://huggingface.co/acme/model:q2_k", "me/mine:latest",
                           "me/mine", "example.test/me/own:v1"}) {
    EXPECT_EQ(read_file(resolve(name)), "stored") << name;
  }
  EXPECT_THAT(server.take_requests(), IsEmpty());
  for (const std::string name : {"acme/model", "me/mine"}) {
    server.publish(name, {{"m-Q2_K.gguf", "the hub's"}});
    resolve("hf://" + name);
  }
  for (const char* name : {"hf.co/acme/model:Q2_K", "me/mine"})
    EXPECT_EQ(read_file(resolve(name)), "the hub's") << name;
}

using Registry = OllamaTest;

TEST_F(Registry, IsAskedOnceUnderAnySpelling) {
  push("1b", {{"model", weights()},
              {"projector", "the tower"},
              {"license", "not needed"},
              {"system", "Be brief."},
              {"params", R"({"top_k":7})"}});
  const ScopedVariable token("HF_TOKEN", "secret");
  std::vector<std::string> questions;
  const std::string path = resolve("tiny:1b", {.confirm = [&](std::string_view name, uint64_t bytes) {
                                     questions.push_back(str("{} {}", name, bytes));
                                     return true;
                                   }});
  EXPECT_TRUE(read_file(path) == weights());
  EXPECT_THAT(questions, ElementsAre("ollama:tiny:1b 108919"));
  EXPECT_FALSE(fs::exists(home / "ollama"));
  std::vector<Request> requests = server.take_requests();
  EXPECT_EQ(requests.at(0).headers["accept"], str("{}, {}", kListType, kManifestType));
  for (const Request& request : requests) EXPECT_FALSE(request.headers.contains("authorization"));

  for (const char* name : {"Tiny:1B", "ollama:tiny:1b", "ollama://tiny:1b", "ollama:library/tiny:1b",
                           "https://ollama.com/library/tiny:1b", "registry.ollama.ai/library/tiny:1b"}) {
    EXPECT_EQ(resolve(name), path) << name;
    EXPECT_EQ(preset_of(name).system, "Be brief.");
    EXPECT_EQ(preset_of(name).parameters, R"({"top_k":7})");
  }
  EXPECT_THAT(listed_names(), ElementsAre("ollama:tiny:1b"));
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Registry, GivesWhatTellsTheChatFormat) {
  const std::string config = R"({"renderer":"qwen3.5"})";
  const std::string key = str(R"(,"config":{{"digest":"{}","size":{}}})", blob(config), config.size());
  const Layers layers = {{"model", "weights"}, {"template", "{{ .Prompt }}"}, {"system", ""}};
  server.push_manifest("library/tiny", "1b", manifest(layers, key));
  server.push_manifest("library/tiny", "2b", manifest(layers, R"(,"config":{"digest":"","size":0})"));
  for (const char* name : {"tiny:1b", "tiny:2b"}) {
    resolve(name);
    EXPECT_EQ(preset_of(name).go_template, "{{ .Prompt }}");
  }
  EXPECT_EQ(preset_of("tiny:1b").renderer, "qwen3.5");
}

TEST_F(Registry, IsAskedForTheLatestOfABareWord) {
  here.write("gemma2.gguf", "");
  here.write("mistral.py", "");
  // Names in Ollama's library that are near short names, or near those files.
  for (const std::string name :
       {"llama3.2", "gpt-oss", "gemma3", "gemma3n", "qwen3", "qwen3-vl", "qwen2.5vl", "mistral", "smollm2"}) {
    server.push_manifest("library/" + name, "latest", manifest({{"model", name}}));
    EXPECT_REFUSED(resolve(name, {.confirm = [](std::string_view, uint64_t) { return false; }}), "declined");
    EXPECT_EQ(read_file(resolve(name)), name);
  }
  EXPECT_REFUSED(resolve("xyzzy"), "'xyzzy' is not a file, a folder or a name that `infer list` shows, and " +
                                       server.url() + " has no public model");
  const ScopedVariable offline("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(read_file(resolve("gpt-oss")), "gpt-oss");
  EXPECT_REFUSED(resolve("llama3.1"), "(it shows llama3.1-8b), and offline mode is on");
}

TEST_F(Registry, IsAskedForAUsersModelOnlyAfterOllama) {
  server.push_manifest("me/own", "latest", manifest({{"model", "own"}, {"system", "Be brief."}}));
  EXPECT_REFUSED(resolve("me/own:latest"), "ollama:me/own:latest asks Ollama's registry");
  EXPECT_REFUSED(resolve("me/own:8b"), "ollama:me/own:8b asks Ollama's registry");
  const std::string path = resolve("https://ollama.com/me/own/tags");
  EXPECT_EQ(pull("me/own:latest"), path);
  server.take_requests();
  EXPECT_EQ(read_file(resolve("me/own")), "own");
  EXPECT_EQ(preset_of("me/own").system, "Be brief.");
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Registry, GivesTheGgufVariantOfAList) {
  const std::string mlx = child("mlx", {{"tensor", "tensor"}});
  server.push_manifest("library/tiny", "1b",
                       list_of({mlx, child("ggml", {{"model", "older"}}), child("llamacpp", {{"model", "newer"}})}));
  EXPECT_EQ(read_file(resolve("tiny:1b")), "newer");
  server.push_manifest("library/tiny", "mlx", list_of({mlx}));
  EXPECT_REFUSED(resolve("tiny:mlx"), "has no GGUF file");

  server.tamper([](const Request& request, Reply& reply) {
    if (request.to_storage) reply.body += ' ';
  });
  EXPECT_REFUSED(pull("tiny:1b"), "manifest of tiny:1b came with the wrong checksum");
}

TEST_F(Registry, ResumesThroughItsRedirect) {
  push("1b", {{"model", weights()}});
  server.tamper([](const Request& request, Reply& reply) {
    if (request.to_storage) reply.cut_after = 40000;
  });
  const Progress interrupt = [](std::string_view, uint64_t done, uint64_t) {
    if (done == 40000) throw Interrupted();
  };
  EXPECT_THROW(resolve("tiny:1b", {.progress = interrupt}), Interrupted);
  EXPECT_THAT(listed_names(), IsEmpty());
  push("2b", {{"model", "other"}});
  pull("tiny:2b");  // it clears unused layers away, but not this one
  server.take_requests();

  EXPECT_TRUE(read_file(resolve("tiny:1b")) == weights());
  std::vector<std::string> ranges;
  for (Request& request : server.take_requests()) {
    if (request.to_storage) ranges.push_back(request.headers["range"]);
  }
  EXPECT_THAT(ranges, ElementsAre("bytes=40000-", "bytes=80000-"));
}

TEST_F(Registry, RepairsAndReplacesAModelOnAPull) {
  push("1b", {{"model", "first"}});
  const std::string first = resolve("tiny:1b");
  damage(first);
  EXPECT_REFUSED(resolve("tiny:1b", {.confirm = [](std::string_view, uint64_t) { return false; }, .refresh = true}),
                 "declined");
  EXPECT_EQ(read_file(first), "#irst");
  EXPECT_EQ(read_file(pull("tiny:1b")), "first");
  fs::remove(first);
  EXPECT_EQ(read_file(resolve("tiny:1b")), "first");

  push("1b", {{"model", "second"}});
  server.tamper([](const Request& request, Reply& reply) {
    if (request.to_storage) reply.body[0] ^= 1;
  });
  EXPECT_REFUSED(pull("tiny:1b"), "came with the wrong checksum");
  EXPECT_EQ(read_file(resolve("tiny:1b")), "first");
  server.tamper(nullptr);
  EXPECT_EQ(read_file(pull("tiny:1b")), "second");
  EXPECT_FALSE(fs::exists(first));
}

TEST_F(Registry, ExplainsWhatItCannotGive) {
  push("1b", {{"model", "weights"}});
  const std::string path = resolve("tiny:1b");
  EXPECT_REFUSED(resolve("tiny:2b"), "(it has tiny:1b), and " + server.url() + " has no public model");
  server.push_manifest(
      "library/tiny", "bad",
      R"({"layers":[{"mediaType":"application/vnd.ollama.image.model","digest":"sha256:../x","size":1}]})");
  EXPECT_REFUSED(resolve("tiny:bad"), "has the digest");
  server.push_manifest("library/tiny", "page", "<html>");
  EXPECT_REFUSED(resolve("tiny:page"), "not valid JSON");

  server.take_requests();
  EXPECT_REFUSED(resolve("ollama:example.test/me/own"), "only Ollama's own registry is asked");
  EXPECT_REFUSED(resolve("ollama:../x"), "only Ollama's own registry is asked");
  EXPECT_REFUSED(resolve("ollama:hf.co/acme/model:Q8_0"), "leave out `ollama:`");
  {
    const ScopedVariable offline("HF_HUB_OFFLINE", "1");
    EXPECT_REFUSED(resolve("tiny:2b"), "unset HF_HUB_OFFLINE");
    EXPECT_EQ(pull("tiny:1b"), path);
  }
  EXPECT_THAT(server.take_requests(), IsEmpty());
  const ScopedVariable closed("INFER_OLLAMA_REGISTRY", test::HubServer().url().c_str());
  EXPECT_REFUSED(pull("tiny:1b"), "cannot be reached");
}

}  // namespace
}  // namespace infer::hub
