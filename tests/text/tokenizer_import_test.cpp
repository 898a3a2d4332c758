#include "text/tokenizer_import.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/json.h"
#include "formats/gguf.h"
#include "tests/support/testing.h"
#include "text/tokenizer.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "text/tokenizer/splitter.h"

namespace infer {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Strings = std::vector<std::string>;
using Tokens = std::vector<Token>;

std::string sample(const std::string& name) { return test::fixture("tiny_tokenizers/" + name); }

Metadata imported(const std::string& folder, size_t rows = 0) {
  Metadata metadata;
  import_tokenizer(folder, rows, metadata);
  return metadata;
}

/// A folder with only a sample's tokenizer.json, changed by a JSON merge patch. "qwen" has tokens 0 to 305.
struct Folder : test::Scratch {
  explicit Folder(std::string_view patch = "{}", const std::string& name = "qwen") {
    Json file = read_json(sample(name + "/tokenizer.json"));
    file.merge_patch(parse_json(patch, "the patch"));
    write("tokenizer.json", dump_json(file));
  }
};

template <class T>
T exactly(const Metadata& metadata, const std::string& key) {
  const MetadataValue* value = metadata.find("tokenizer." + key);
  if (value == nullptr) throw std::out_of_range(key);
  return std::get<T>(*value);
}

class Sample : public ::testing::TestWithParam<const char*> {};

TEST_P(Sample, GivesItsLibrarysIdsFromTheFolderAndFromGguf) {
  const Checkpoint direct{.metadata = imported(sample(GetParam()))};
  const test::Scratch scratch;
  write_gguf(direct, scratch / "vocabulary.gguf");
  const Json expected = read_json(sample(GetParam()) + "/expected.json");
  ASSERT_FALSE(expected.at("cases").empty());
  for (const Metadata& metadata : {direct.metadata, read_gguf(scratch / "vocabulary.gguf").metadata}) {
    const Tokenizer tokenizer(metadata);
    for (const Json& one : expected.at("cases")) {
      const auto text = one.at("text").get<std::string>();
      EXPECT_EQ(tokenizer.encode(text, {.add_special = false, .parse_special = false}), one.at("plain").get<Tokens>())
          << text;
      if (!one.contains("ids")) continue;  // the SentencePiece library never parses control tokens
      EXPECT_EQ(tokenizer.encode(text, {.add_special = false}), one.at("ids").get<Tokens>()) << text;
      EXPECT_EQ(tokenizer.encode("the"), expected.at("framed").get<Tokens>());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(TokenizerImport, Sample,
                         ::testing::Values("qwen", "llama3", "unnamed", "llama2", "llama2-legacy", "phi3", "gemma",
                                           "metaspace", "native"));

TEST(PreTokenizers, RespelledPatternsCutAsThePublishedOnes) {
  const Json expected = read_json(sample("words.json"));
  const auto text = expected.at("text").get<std::string>();
  ASSERT_FALSE(expected.at("words").empty());
  for (const auto& [name, words] : expected.at("words").get_ref<const Json::object_t&>()) {
    const auto ours = tokenizing::Splitter(tokenizing::find_pre_tokenizer(name).patterns).split(text);
    EXPECT_EQ(Strings(ours.begin(), ours.end()), words.get<Strings>()) << name;
  }
}

TEST(TokenizerImport, WritesTheTypesThatOtherReadersRequire) {
  const Metadata bytes = imported(sample("llama3"));
  EXPECT_EQ(exactly<std::string>(bytes, "ggml.model"), "gpt2");
  EXPECT_EQ(exactly<std::string>(bytes, "ggml.pre"), "llama-bpe");
  EXPECT_EQ(exactly<uint32_t>(bytes, "ggml.bos_token_id"), 301);
  EXPECT_EQ(exactly<uint32_t>(bytes, "ggml.eos_token_id"), 302);
  EXPECT_TRUE(exactly<bool>(bytes, "ggml.add_bos_token"));
  EXPECT_EQ(exactly<Strings>(bytes, "ggml.merges").size(), 44);
  const auto types = exactly<std::vector<int32_t>>(bytes, "ggml.token_type");
  EXPECT_THAT(std::vector(types.begin() + 300, types.end()), ElementsAre(1, 3, 3, 3, 4, 4));

  const Metadata characters = imported(sample("phi3"));
  EXPECT_EQ(exactly<std::string>(characters, "ggml.model"), "llama");
  EXPECT_TRUE(exactly<bool>(characters, "ggml.add_space_prefix"));
  EXPECT_EQ(exactly<std::vector<float>>(characters, "ggml.scores").size(), 333);
  EXPECT_EQ(exactly<std::vector<int32_t>>(characters, "ggml.token_type").at(0), 2);
  EXPECT_EQ(exactly<std::vector<int32_t>>(characters, "ggml.token_type").at(3), 6);
}

TEST(TokenizerImport, TheScoresAloneGiveSentencePiecesIds) {
  Metadata metadata = imported(sample("phi3"));
  metadata.erase("tokenizer.ggml.merges");
  const Json expected = read_json(sample("native/expected.json"));
  for (size_t i = 0; i < 5; ++i) {  // the cases without added tokens
    const Json& one = expected.at("cases").at(i);
    EXPECT_EQ(Tokenizer(metadata).encode(one.at("text").get<std::string>(), {.add_special = false}),
              one.at("plain").get<Tokens>());
  }
}

TEST(TokenizerImport, NamesPublishedPatternsHoweverTheyAreWritten) {
  const auto name_of = [](const std::string& steps) {
    const Metadata metadata = imported(Folder(R"({"pre_tokenizer":{"pretokenizers":[)" + steps + "]}}").path());
    return metadata.contains("tokenizer.infer.patterns") ? "" : *metadata.text("tokenizer.ggml.pre");
  };
  const auto split = [](const std::string& pattern, const std::string& how = R"("behavior":"Isolated")") {
    return R"({"type":"Split",)" + how + R"(,"pattern":{"Regex":)" + dump_json(pattern) + "}},";
  };
  const std::string digits = R"({"type":"Digits","individual_digits":true},)";
  const std::string bytes = R"({"type":"ByteLevel","use_regex":false})";
  EXPECT_EQ(name_of(R"({"type":"ByteLevel"})"), "gpt-2");
  EXPECT_EQ(name_of(digits + R"({"type":"ByteLevel"})"), "smollm");
  EXPECT_EQ(name_of(split("[\r\n]") + split(R"(\s?\p{L}+)") + split(R"(\s?\p{P}+)") +
                    split("[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+") + digits + bytes),
            "deepseek-coder");
  EXPECT_EQ(
      name_of(split(tokenizing::find_pre_tokenizer("gpt-4o").patterns[0], R"("behavior":"Removed","invert":true)") +
              bytes),
      "gpt-4o");
  EXPECT_EQ(name_of(digits + bytes), "");
}

TEST(TokenizerImport, SaysWhereLlamaCppWillDiffer) {
  const auto differences = [](const std::string& folder) { return llama_cpp_tokenizer_differences(imported(folder)); };
  for (const char* name : {"llama3", "phi3", "gemma", "native"}) EXPECT_THAT(differences(sample(name)), IsEmpty());
  EXPECT_THAT(differences(sample("qwen")), ElementsAre(HasSubstr("NFC")));
  EXPECT_THAT(differences(sample("llama2")), ElementsAre(HasSubstr("after each special token")));
  EXPECT_THAT(differences(sample("unnamed")), ElementsAre(HasSubstr("pre-tokenizer"), HasSubstr("ignore_merges"),
                                                          HasSubstr("NFKD"), HasSubstr("white space")));
  EXPECT_THAT(differences(Folder(R"({"model":{"merges":["h e"]}})", "gemma").path()), ElementsAre(HasSubstr("pairs")));
}

TEST(TokenizerImport, FitsTheVocabularyToTheEmbedding) {
  const Tokenizer padded(imported(sample("qwen"), 320));
  EXPECT_EQ(padded.size(), 320);
  EXPECT_EQ(padded.spelling(319), "[PAD319]");
  EXPECT_EQ(padded.piece(319), "");
  EXPECT_GT(padded.encode("[PAD319]").size(), 1);
  EXPECT_EQ(Tokenizer(imported(sample("qwen"), 304)).size(), 304);  // without two added tokens
  EXPECT_REFUSED(imported(sample("qwen"), 100), "the embedding has 100 rows");
  EXPECT_REFUSED(imported(sample("qwen"), size_t{1} << 40), "far too few");
}

TEST(TokenizerImport, KeepsTheEndTokensOfEveryFile) {
  const Folder folder;
  folder.write("special_tokens_map.json", R"({"eos_token":{"content":"</s>"}})");
  folder.write("generation_config.json", R"({"eos_token_id":[10,11,12,50256]})");
  folder.write("config.json", R"({"eos_token_id":13,"bos_token_id":7,"text_config":{"eos_token_id":[14]}})");
  const Metadata metadata = imported(folder.path());
  const Tokenizer tokenizer(metadata);
  Tokens ends;
  for (Token token = 0; token < 306; ++token) {
    if (tokenizer.ends_generation(token)) ends.push_back(token);
  }
  EXPECT_THAT(ends, ElementsAre(10, 11, 12, 13, 14, 302, 303));
  EXPECT_EQ(tokenizer.eos(), 302);
  EXPECT_EQ(tokenizer.bos(), 7);
  EXPECT_FALSE(tokenizer.adds_bos());
  EXPECT_EQ(exactly<uint32_t>(metadata, "ggml.eot_token_id"), 10);
}

TEST(TokenizerImport, TakesTokensAndBosFromTheConfiguration) {
  const Folder folder;
  folder.write("tokenizer_config.json",
               R"({"bos_token":"<s>","add_bos_token":true,"additional_special_tokens":["<think>"],
      "added_tokens_decoder":{"307":{"content":"<new>","special":true,"rstrip":true}}})");
  const Tokenizer tokenizer(imported(folder.path()));
  EXPECT_THAT(tokenizer.encode("<new> <think>"), ElementsAre(301, 307, 304));
  EXPECT_TRUE(tokenizer.is_control(304));
  EXPECT_EQ(tokenizer.spelling(306), "[PAD306]");
}

TEST(TokenizerImport, TakesLongListsOfSpecialTokens) {
  constexpr int kRows = 200'000;
  Strings spellings;
  Tokens ends;
  for (int id = 1000; id < kRows; ++id) {
    spellings.push_back("[PAD" + std::to_string(id) + "]");
    ends.push_back(id);
  }
  const Folder folder;
  folder.write("tokenizer_config.json", R"({"additional_special_tokens":)" + dump_json(Json(spellings)) + "}");
  folder.write("generation_config.json", R"({"eos_token_id":)" + dump_json(Json(ends)) + "}");
  const Tokenizer tokenizer(imported(folder.path(), kRows));
  EXPECT_TRUE(tokenizer.is_control(kRows - 1) && tokenizer.ends_generation(kRows - 1));
  EXPECT_FALSE(tokenizer.is_control(999) || tokenizer.ends_generation(999));
}

TEST(TokenizerImport, FindsChatTemplatesInEachPlace) {
  const Folder folder;
  const auto found = [&](const std::string& suffix) {
    return imported(folder.path()).text("tokenizer.chat_template" + suffix).value_or("none");
  };
  EXPECT_EQ(found(""), "none");
  folder.write("chat_template.json", R"({"chat_template":"A"})");
  EXPECT_EQ(found(""), "A");
  folder.write("tokenizer_config.json",
               R"({"chat_template":[{"name":"default","template":"B"},{"name":"tool-use","template":"C"}]})");
  EXPECT_EQ(found("") + found(".tool_use"), "BC");
  folder.write("chat_template.jinja", "D\n");
  folder.write("additional_chat_templates/rag.jinja", "E");
  EXPECT_EQ(found("") + found(".rag"), "D\nE");
  EXPECT_THAT(exactly<Strings>(imported(folder.path()), "chat_templates"), ElementsAre("rag"));
}

TEST(TokenizerImport, RefusesByNameWhatItCannotDo) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"({"model":{"type":"WordLevel"}})", "'WordLevel' is not supported"},
      {R"({"model":{"dropout":0.1}})", "dropout"},
      {R"({"model":{"end_of_word_suffix":"</w>"}})", "end_of_word_suffix"},
      {R"({"normalizer":{"type":"Lowercase"}})", "Lowercase"},
      {R"({"pre_tokenizer":{"type":"Whitespace"}})", "Whitespace"},
      {R"({"pre_tokenizer":null})", "neither byte-level"},
      {R"({"pre_tokenizer":{"type":"Metaspace","replacement":"▁"}})", "byte_fallback"},
      {R"({"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":true}})", "add_prefix_space"},
      {R"({"pre_tokenizer":{"type":"Split","pattern":{"String":"-"},"behavior":"Removed"}})", "'Removed'"},
      {R"({"pre_tokenizer":{"pretokenizers":[{"type":"ByteLevel"},{"type":"Digits"}]}})", "after ByteLevel"},
      {R"({"post_processor":{"type":"Reversing"}})", "Reversing"},
      {R"({"added_tokens":[{"id":301,"content":"x","single_word":true}]})", "single_word"},
      {R"({"added_tokens":[{"id":4000000000,"content":"x"}]})", "impossible"},
      {R"({"model":{"vocab":{"a":-1}}})", "impossible"},
      {R"({"model":{"vocab":{"a":0}}})", "two tokens have the id 0"},
      {R"({"model":{"vocab":[1]}})", "tokenizer.json is malformed"},
      {R"({"model":null})", "tokenizer.json is malformed"}};
  for (const auto& one : cases) EXPECT_REFUSED(imported(Folder(one.first).path()), one.second);
}

TEST(TokenizerImport, RefusesMissingAndDamagedFiles) {
  const test::Scratch folder;
  EXPECT_REFUSED(imported(folder.path()), "neither tokenizer.json nor tokenizer.model");
  folder.write("tokenizer.model", read_file(sample("native/tokenizer.model")).substr(0, 1001));
  EXPECT_REFUSED(imported(folder.path()), "not a SentencePiece model");
  folder.write("tokenizer.model", "\x0a\x03\x0a\x01x");  // one piece, and the default kind of model: Unigram
  EXPECT_REFUSED(imported(folder.path()), "other than BPE");
  std::string pieces((2 << 21) + 2, '\0');
  for (size_t i = 0; i < pieces.size(); i += 2) pieces[i] = '\x0a';
  folder.write("tokenizer.model", pieces);
  EXPECT_REFUSED(imported(folder.path()), "more than 2097152 pieces");
  folder.write("tokenizer.json", R"({"model":)");
  EXPECT_REFUSED(imported(folder.path()), "tokenizer.json is not valid JSON");
  const Folder other;
  other.write("config.json", R"({"eos_token_id":"two"})");
  EXPECT_REFUSED(imported(other.path()), "is malformed");
}

}  // namespace
}  // namespace infer
