// Names, the choice of files, and the cache.
#include "hub/selection.h"
#include "tests/hub/fixture.h"

namespace infer::hub {
namespace {

using Names = HubTest;

TEST_F(Names, APathThatExistsWinsAndPathsNeverReachTheNetwork) {
  here.write("acme/model/config.json", kConfig);
  here.write("gpt2", "");
  EXPECT_EQ(resolve("acme/model"), "acme/model");
  EXPECT_EQ(resolve("gpt2"), "gpt2");
  for (const char* name :
       {"acme/other", "acme/lora.gguf:0.5", "./x:Q8_0", "x.gguf", "models/x.GGUF", "models/x.safetensors", "./x",
        "../x", "/x", "~/x", "a/b/c", "folder/", "x.gguf:8b", "x@y.gguf"}) {
    EXPECT_REFUSED(resolve(name), "no such file or folder") << name;
  }
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Names, AFolderHereHidesNoRepository) {
  here.write("acme/model/notes.txt", "");
  for (const char* name : {"acme/quant", "acme/pulled", "acme/model", "other/m.gguf"})
    server.publish(name, named({"m-Q2_K.gguf"}));
  EXPECT_REFUSED(resolve("acme/pulled"), "for the repository, write hf.co/acme/pulled");
  EXPECT_EQ(read_file(resolve("acme/quant:Q2_K")), "m-Q2_K.gguf");
  EXPECT_EQ(read_file(pull("acme/model")), "m-Q2_K.gguf");
  for (const char* name : {"acme/pulled", "other/m.gguf"}) {
    const std::string path = pull(name);
    EXPECT_EQ(read_file(path), "m-Q2_K.gguf");
    EXPECT_EQ(resolve(name), path);
  }
  for (const auto& [path, content] : model_folder()) here.write("acme/own/" + path, content);
  EXPECT_EQ(pull("acme/own"), "acme/own");
}

TEST_F(Names, AFolderStandsForItsOneGgufModel) {
  for (const char* path : {"one/m-00001-of-00002.gguf", "one/m-00002-of-00002.gguf", "one/mmproj-F16.gguf",
                           "one/._m.gguf", "one/mtp-m.gguf", "deep/Q2_K/m.gguf", "deep/config.json", "two/a.gguf",
                           "two/b.GGUF", "peft/adapter_config.json", "peft/adapter_model.safetensors", "peft/a.gguf",
                           "full/config.json", "full/model.safetensors", "full/m.gguf"}) {
    here.write(path, "x");
  }
  EXPECT_EQ(resolve("one/"), "one/m-00001-of-00002.gguf");
  EXPECT_EQ(resolve("deep"), "deep/Q2_K/m.gguf");
  EXPECT_REFUSED(resolve("two"), "one of a.gguf, b.GGUF");
  for (const char* folder : {"peft", "full"}) EXPECT_EQ(resolve(folder), folder);
}

TEST_F(Names, BadOnesGetOneLine) {
  EXPECT_REFUSED(resolve(""), "empty");
  EXPECT_REFUSED(resolve("acme/model:"), "after the colon");
  EXPECT_REFUSED(resolve("ollama:"), "needs a name");
  EXPECT_REFUSED(resolve(server.storage_url() + "/acme/model"), "is a URL");
  for (const char* name : {"acme/..", "acme/a--b", "acme/a b", "acme/a\nb", "acme/a?b", "acme/a@", "acme/a@b/../c"}) {
    EXPECT_REFUSED(resolve(name), "valid org/repo") << name;
  }
  EXPECT_REFUSED(resolve("smolm2-135m"), "did you mean smollm2-135m?");
  EXPECT_REFUSED(resolve("lama31-8b"), "did you mean llama3.1-8b?");
  here.write("Mistral.gguf", "");
  here.write("tuned/config.json", kConfig);
  for (const char* name : {"mistral", "mistrl", "Mistral.ggu"})
    EXPECT_REFUSED(resolve(name), "did you mean Mistral.gguf?");
  EXPECT_REFUSED(resolve("tunde"), "did you mean tuned? (for Ollama's library, add a tag: tunde:latest)");
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Names, EachOfTheCatalogueLeadsToItsTarget) {
  const ScopedVariable offline("HF_HUB_OFFLINE", "1");
  ASSERT_FALSE(catalogue().empty());
  for (const CatalogueEntry& entry : catalogue()) {
    EXPECT_REFUSED(resolve(entry.name), entry.target + " is not downloaded");
  }
}

TEST_F(Names, AShortOneTakesAnotherQuantization) {
  server.publish("Qwen/Qwen3-8B-GGUF", named({"m-Q4_K_M.gguf", "m-Q8_0.gguf"}));
  EXPECT_EQ(read_file(resolve("Qwen3-8B")), "m-Q4_K_M.gguf");
  EXPECT_EQ(read_file(resolve("qwen3-8b:q8_0")), "m-Q8_0.gguf");
}

TEST_F(Names, AShortOneFindsUnslothsQuantizationsAndTheirShards) {
  for (const auto& [name, repository] :
       {std::pair{"glm5.2", "unsloth/GLM-5.2-GGUF"}, {"qwen3.8-flash-next", "unsloth/Qwen3.8-Flash-Next-GGUF"}}) {
    const std::vector<std::string> shards = {"UD-Q4_K_XL/m-UD-Q4_K_XL-00001-of-00002.gguf",
                                             "UD-Q4_K_XL/m-UD-Q4_K_XL-00002-of-00002.gguf"};
    server.publish(repository,
                   named({shards[0], shards[1], "m-UD-IQ4_XS.gguf", "m-UD-Q2_K_XL.gguf", "mmproj-F16.gguf"}));
    const fs::path first = resolve(name);
    EXPECT_EQ(read_file(first), shards[0]);
    EXPECT_EQ(files_in(first.parent_path().parent_path()),
              (std::vector<std::string>{shards[0], shards[1], "mmproj-F16.gguf"}));
    EXPECT_EQ(read_file(resolve(std::string(name) + ":Q2_K_XL")), "m-UD-Q2_K_XL.gguf");
  }
}

using Choice = HubTest;

TEST_F(Choice, AQuantizationIsAWholeWordInAnyCase) {
  server.publish("acme/model", named({"m-BF16.gguf", "model.f16.gguf", "mmproj-f16.gguf", "m-Q4_K_M.gguf",
                                      "model-Q4_K.gguf", "Q6_K/m #1.gguf", "m-Q4_0_4_4.gguf", "m-IQ4_XS.gguf",
                                      "imatrix-Q5_0.gguf", "m_q8_0_final.gguf"}));
  EXPECT_EQ(read_file(resolve("acme/model:F16")), "model.f16.gguf");
  EXPECT_EQ(read_file(resolve("acme/model:q4_k")), "model-Q4_K.gguf");
  EXPECT_EQ(read_file(resolve("acme/model:Q6_K")), "Q6_K/m #1.gguf");
  EXPECT_EQ(read_file(resolve("acme/model:Q8_0")), "m_q8_0_final.gguf");
  EXPECT_EQ(read_file(resolve("acme/model:m-BF16.gguf")), "m-BF16.gguf");
  for (const std::string quant : {"Q4_0", "Q4_XS", "Q5_0"}) {
    EXPECT_REFUSED(resolve("acme/model:" + quant), "has no " + quant + " file; choose from BF16, F16, IQ4_XS");
  }
}

TEST_F(Choice, ADraftIsTakenOnlyByItsFileName) {
  server.publish("acme/model", named({"model-of-many-Q8_0.gguf", "mtp-m-Q8_0.gguf", "MTP/mtp-m-Q4_K_M.gguf",
                                      "eagle3-m-BF16.gguf", "m-draft-Q8_0.gguf"}));
  EXPECT_EQ(read_file(resolve("acme/model")), "model-of-many-Q8_0.gguf");
  EXPECT_EQ(read_file(resolve("acme/model:Q8_0")), "model-of-many-Q8_0.gguf");
  EXPECT_REFUSED(resolve("acme/model:BF16"), "has no BF16 file; choose from Q8_0");
  EXPECT_EQ(read_file(resolve("acme/model:m-draft-Q8_0.gguf")), "m-draft-Q8_0.gguf");
}

TEST_F(Choice, ABareNameMeansQ4KMThenTheNearestThenTheFolder) {
  Contents files = model_folder();
  files.merge(named({"Q4_K_M.gguf", "Q4_0.gguf", "Q5_K_M.gguf", "Q8_0.gguf", "F16.gguf", "a.gguf", "mmproj.gguf"}));
  for (const char* best : {"Q4_K_M.gguf", "Q4_0.gguf", "Q5_K_M.gguf", "Q8_0.gguf", "F16.gguf", "a.gguf"}) {
    server.publish("acme/model", files);
    EXPECT_EQ(read_file(resolve("acme/model", {.refresh = true})), best);
    files.erase(best);
  }
  const std::string commit = server.publish("acme/model", files);
  EXPECT_EQ(resolve("acme/model", {.refresh = true}), cached("snapshots/" + commit));
  EXPECT_REFUSED(resolve("acme/model:Q2_K"), "has no GGUF files");
}

TEST_F(Choice, AllShardsOfASplitFileCome) {
  const std::vector<std::string> shards = {"Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf"};
  server.publish("acme/model", named({shards[0], shards[1], "m-Q2_K-00001-of-00002.gguf"}));
  const fs::path first = resolve("acme/model:Q8_0");
  EXPECT_EQ(read_file(first), shards[0]);
  EXPECT_EQ(files_in(first.parent_path().parent_path()), shards);
  EXPECT_REFUSED(resolve("acme/model:Q2_K"), "lacks m-Q2_K-00002-of-00002.gguf");
}

TEST_F(Choice, ShardsEndAtTheFirstThatIsMissing) {
  Files files;
  files["m-00001-of-99999.gguf"] = files["m-00007-of-99999.gguf"] = 1;
  const std::vector<GgufModel> models = gguf_models(files);
  ASSERT_EQ(models.size(), 1U);
  EXPECT_THAT(models[0].shards, ElementsAre("m-00001-of-99999.gguf", "m-00002-of-99999.gguf"));
}

TEST_F(Choice, AnOpenVinoExportBringsItsGraphAndNotItsTokenizersGraph) {
  server.publish("acme/model", named({"config.json", "tokenizer.json", "openvino_model.xml", "openvino_model.bin",
                                      "openvino_tokenizer.xml", "openvino_tokenizer.bin"}));
  EXPECT_THAT(
      files_in(resolve("acme/model")),
      ::testing::UnorderedElementsAre("config.json", "tokenizer.json", "openvino_model.xml", "openvino_model.bin"));
}

TEST_F(Choice, AFolderBringsOnlyWhatIsNeeded) {
  Contents files = named({"README.md", "config.json", "tokenizer.json", "chat_template.jinja", "a.safetensors",
                          "b.safetensors", "consolidated.safetensors", "pytorch_model.bin", "onnx/config.json"});
  files["model.safetensors.index.json"] = R"({"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}})";
  server.publish("acme/model", files);
  EXPECT_THAT(files_in(resolve("acme/model", {.tokenizer_only = true})),
              ElementsAre("chat_template.jinja", "config.json", "tokenizer.json"));
  server.take_requests();
  resolve("acme/model", {.tokenizer_only = true});
  EXPECT_THAT(server.take_requests(), IsEmpty());
  EXPECT_THAT(files_in(resolve("acme/model")),
              ElementsAre("a.safetensors", "b.safetensors", "chat_template.jinja", "config.json",
                          "model.safetensors.index.json", "tokenizer.json"));
}

TEST_F(Choice, NamedChatTemplatesCome) {
  Contents files = model_folder();
  files["additional_chat_templates/tool_use.jinja"] = "tools";
  server.publish("acme/model", files);
  EXPECT_EQ(read_file(resolve("acme/model") + "/additional_chat_templates/tool_use.jinja"), "tools");
}

TEST_F(Choice, OtherWeightFilesComeIfThereAreNoOthers) {
  Contents files = named({"config.json", "tokenizer.json", "a.bin", "training_args.bin"});
  files["pytorch_model.bin.index.json"] = R"({"weight_map": {"x": "a.bin"}})";
  server.publish("acme/old", files);
  EXPECT_THAT(files_in(resolve("acme/old")),
              ElementsAre("a.bin", "config.json", "pytorch_model.bin.index.json", "tokenizer.json"));
  const std::vector<std::string> packed = {"config.json", "gptq_model-4bit.safetensors", "quantize_config.json",
                                           "tokenizer.json"};
  server.publish("acme/packed", named({packed[0], packed[1], packed[2], packed[3], "model.safetensors.index.json",
                                       "outputs/model.safetensors"}));
  EXPECT_EQ(files_in(resolve("acme/packed")), packed);
}

TEST_F(Choice, ARepositoryWithoutAModelIsRefused) {
  server.publish("acme/model", named({"config.json", "tokenizer.json", "tf_model.h5"}));
  EXPECT_REFUSED(resolve("acme/model"),
                 "has no GGUF file, and no config.json with safetensors, PyTorch or OpenVINO weights");
  server.publish("acme/model", named({"config.json", "model.safetensors"}));
  EXPECT_REFUSED(resolve("acme/model"), "has no tokenizer");
}

TEST_F(Choice, AnAdapterIsFetchedWithItsConfiguration) {
  server.publish("acme/model", named({"adapter_config.json", "adapter_model.safetensors", "training_args.bin"}));
  const fs::path folder = resolve("acme/model");
  EXPECT_TRUE(exists(folder / "adapter_config.json") && exists(folder / "adapter_model.safetensors"));
  EXPECT_FALSE(exists(folder / "training_args.bin"));
}

struct Caching : HubTest {
  /// Lays files out as huggingface_hub does, with no listing.
  std::string plant(const std::string& repository, const std::string& commit, const Contents& files) {
    const std::string folder = "hub/models--acme--" + repository;
    std::string snapshot = home / str("{}/snapshots/{}", folder, commit);
    fs::create_directories(snapshot);
    for (const auto& [path, content] : files) {
      home.write(str("{}/blobs/{}", folder, path), content);
      fs::create_symlink("../../blobs/" + path, fs::path(snapshot) / path);
    }
    home.write(folder + "/refs/main", commit);
    return snapshot;
  }

  const std::string some_commit = std::string(40, 'a');
};

TEST_F(Caching, TheLayoutIsTheStandardOne) {
  const std::string commit = server.publish("acme/model", model_folder());
  const std::string folder = resolve("acme/model");
  EXPECT_EQ(folder, cached("snapshots/" + commit));
  EXPECT_EQ(read_file(cached("refs/main")), commit);
  EXPECT_EQ(fs::read_symlink(folder + "/config.json"), str("../../blobs/{}", kConfigHash));
  EXPECT_EQ(fs::read_symlink(folder + "/model.safetensors"), str("../../blobs/{}", kWeightsHash));
  EXPECT_EQ(read_file(folder + "/model.safetensors"), weights());
  EXPECT_EQ(files_in(cached("blobs")).size(), 3);
}

TEST_F(Caching, EachRootVariableOverridesTheOnesBefore) {
  server.publish("acme/model", named({"m.gguf"}));
  const ScopedVariable no_home("HF_HOME", nullptr);
  const ScopedVariable no_caches("XDG_CACHE_HOME", nullptr);
  const ScopedVariable user("HOME", home.path().c_str());
  const auto expect_root = [&](const std::string& root) {
    EXPECT_THAT(resolve("acme/model"), ::testing::StartsWith(home / root + "/models--acme--model/"));
  };
  expect_root(".cache/huggingface/hub");
  const ScopedVariable first("XDG_CACHE_HOME", (home / "a").c_str());
  expect_root("a/huggingface/hub");
  const ScopedVariable second("HF_HOME", "~/b");
  expect_root("b/hub");
  const ScopedVariable third("HUGGINGFACE_HUB_CACHE", (home / "c").c_str());
  expect_root("c");
  const ScopedVariable fourth("HF_HUB_CACHE", (home / "d/").c_str());
  expect_root("d");
}

TEST_F(Caching, WhatAnotherProgramDownloadedNeedsNoNetwork) {
  const std::string folder = plant("model", some_commit, model_folder());
  const std::string other = plant("other", some_commit, named({"m-Q8_0.gguf"}));
  EXPECT_EQ(resolve("acme/model"), folder);
  EXPECT_EQ(resolve("acme/other"), other + "/m-Q8_0.gguf");
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(Caching, AnotherBranchIsNotTakenForMain) {
  plant("model", some_commit, named({"early.gguf"}));
  fs::rename(cached("refs/main"), cached("refs/step-1000"));
  server.publish("acme/model", named({"final.gguf"}));
  EXPECT_EQ(read_file(resolve("acme/model")), "final.gguf");
}

TEST_F(Caching, AHalfPresentModelIsCompleted) {
  Contents files = model_folder();
  files["chat_template.jinja"] = "template";
  const std::string commit = server.publish("acme/model", files);
  const std::string folder = plant("model", commit, model_folder());
  home.write(str("hub/models--acme--model/trees/{}.json", commit),
             R"({"files": {"config.json": {"size": 23}, "tokenizer.json": {"size": 6},
                           "model.safetensors": {"size": 108890}, "chat_template.jinja": {"size": 8}}})");
  uint64_t asked = 0;
  const Options options{.confirm = [&](std::string_view, uint64_t bytes) { return (asked = bytes) > 0; }};
  EXPECT_EQ(read_file(resolve("acme/model", options) + "/chat_template.jinja"), "template");
  EXPECT_EQ(asked, 8);

  fs::resize_file(folder + "/model.safetensors", 10);
  EXPECT_EQ(read_file(resolve("acme/model") + "/model.safetensors"), weights());
}

TEST_F(Caching, ABareNameKeepsItsMeaningUnlessTheHubIsOutOfReach) {
  server.publish("acme/model", named({"m-Q4_K_M.gguf", "m-Q8_0.gguf"}));
  const std::string other = resolve("acme/model:Q8_0");
  server.take_requests();
  {
    const ScopedVariable offline("HF_HUB_OFFLINE", "True");
    EXPECT_EQ(resolve("acme/model"), other);
    EXPECT_REFUSED(resolve("acme/model:Q4_K_M"), "unset HF_HUB_OFFLINE");
    EXPECT_THAT(server.take_requests(), IsEmpty());
  }
  EXPECT_EQ(read_file(resolve("acme/model")), "m-Q4_K_M.gguf");
}

TEST_F(Caching, OnlyRefreshAsksForANewRevision) {
  Contents files = model_folder();
  server.publish("acme/model", files);
  const std::string old_folder = resolve("acme/model");
  files["tokenizer.json"] = "newer";
  server.publish("acme/model", files);
  server.take_requests();
  EXPECT_EQ(resolve("acme/model"), old_folder);
  EXPECT_THAT(server.take_requests(), IsEmpty());

  const std::string folder = resolve("acme/model", {.refresh = true});
  EXPECT_EQ(read_file(folder + "/tokenizer.json"), "newer");
  for (const Request& request : server.take_requests()) EXPECT_FALSE(request.to_storage) << "the weights came twice";
  EXPECT_EQ(resolve("acme/model"), folder);
  EXPECT_EQ(list_local().size(), 1);
}

TEST_F(Caching, TheListHoldsModelsThatAlsoSeeImages) {
  Contents files = model_folder();
  files["config.json"] = R"({"architectures": ["T5ForConditionalGeneration"]})";
  plant("translator", some_commit, files);
  EXPECT_THAT(list_local(), IsEmpty());
  files["config.json"] = R"({"architectures": ["Gemma3ForConditionalGeneration"], "text_config": {}})";
  plant("seeing", some_commit, files);
  EXPECT_EQ(list_local().size(), 1);
}

TEST_F(Caching, TheListHoldsCompleteLanguageModelsUnderNamesThatResolve) {
  EXPECT_THAT(list_local(), IsEmpty());
  plant("model", some_commit, model_folder());
  plant("quants", some_commit,
        named({"m-q8_0.gguf", "odd.gguf", "mmproj-F16.gguf", "m-Q2_K-00001-of-00002.gguf", "m-Q6_K-00001-of-00002.gguf",
               "m-Q6_K-00002-of-00002.gguf"}));
  plant("no-weights", some_commit, {{"config.json", kConfig}, {"tokenizer.json", "tokens"}});
  Contents encoder = model_folder();
  encoder["config.json"] = R"({"architectures": ["BertForMaskedLM"]})";
  plant("encoder", some_commit, encoder);

  std::vector<std::string> lines;
  for (const LocalModel& model : list_local()) {
    lines.push_back(str("{} {} {}", model.name, model.format, model.bytes));
    EXPECT_EQ(resolve(model.name), model.path);
  }
  EXPECT_THAT(lines, ElementsAre("acme/model safetensors 108919", "acme/quants:Q6_K gguf 52",
                                 "acme/quants:Q8_0 gguf 11", "acme/quants:odd gguf 8"));
}

}  // namespace
}  // namespace infer::hub
