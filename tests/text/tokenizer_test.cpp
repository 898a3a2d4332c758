#include "text/tokenizer.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>
#include <sstream>
#include <thread>

#include "base/files.h"
#include "formats/gguf.h"
#include "tests/support/testing.h"
#include "text/stream.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "text/tokenizer/splitter.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer_import.h"

namespace infer {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Strings = std::vector<std::string>;
using Tokens = std::vector<Token>;

constexpr EncodeOptions kPlain = {.add_special = false, .parse_special = false};

Metadata imported_fixture(const std::string& name) {
  Metadata metadata;
  import_tokenizer(test::fixture("tiny_tokenizers/" + name), 0, metadata);
  return metadata;
}

/// A byte-level vocabulary of "a", "b" and "ab", then the given tokens, all of one type.
Metadata tiny(const Strings& more = {}, int32_t type = 3) {
  Strings spellings = {"a", "b", "ab"};
  spellings.insert(spellings.end(), more.begin(), more.end());
  std::vector<int32_t> types(3, 1);
  types.resize(spellings.size(), type);
  Metadata metadata;
  metadata.set("tokenizer.ggml.model", std::string("gpt2"));
  metadata.set("tokenizer.ggml.pre", std::string("gpt-2"));
  metadata.set("tokenizer.ggml.tokens", spellings);
  metadata.set("tokenizer.ggml.token_type", types);
  metadata.set("tokenizer.ggml.merges", Strings{"a b"});
  return metadata;
}

Metadata with(Metadata metadata, const std::string& key, MetadataValue value) {
  metadata.set("tokenizer." + key, std::move(value));
  return metadata;
}

Metadata without(Metadata metadata, const std::string& key) {
  metadata.erase("tokenizer." + key);
  return metadata;
}

std::string pieces(const Tokenizer& tokenizer, const Tokens& tokens) {
  std::string text;
  for (const Token token : tokens) text += tokenizer.piece(token);
  return text;
}

std::string decoded(const Tokenizer& tokenizer, const Tokens& tokens, const DecodeOptions& options = {}) {
  StreamDecoder decoder(tokenizer, options);
  std::string text;
  for (const Token token : tokens) text += decoder.push(token);
  return text + decoder.finish();
}

Strings end_tokens(const Metadata& metadata) {
  const Tokenizer tokenizer(metadata);
  Strings ends;
  for (Token token = 0; static_cast<size_t>(token) < tokenizer.size(); ++token) {
    if (tokenizer.ends_generation(token)) ends.emplace_back(tokenizer.spelling(token));
  }
  return ends;
}

// The ids are those that llama.cpp reports for these files.
TEST(Tokenizer, FindsThePublishedTokensForFillingIn) {
  const std::optional<std::string> folder = test::test_data("vocab");
  if (!folder) GTEST_SKIP() << "the vocabulary cases are absent; set INFER_TEST_DATA";
  const auto fim_of = [&](const char* name) -> std::vector<Token> {
    const std::optional<FimTokens> fim = Tokenizer(read_gguf(*folder + "/ggml-vocab-" + name + ".gguf").metadata).fim();
    return fim ? std::vector{fim->prefix, fim->suffix, fim->middle.value_or(-1)} : std::vector<Token>();
  };
  EXPECT_EQ(fim_of("starcoder"), (std::vector{1, 3, 2}));
  EXPECT_EQ(fim_of("deepseek-coder"), (std::vector{32016, 32015, 32017}));
  EXPECT_TRUE(fim_of("llama-spm").empty());
}

TEST(Tokenizer, GivesTheIdsOfEveryVocabularyCase) {
  const std::optional<std::string> folder = test::test_data("vocab");
  if (!folder) GTEST_SKIP() << "the vocabulary cases are absent; set INFER_TEST_DATA";
  constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
  int cases = 0;
  for (const char* name : {"deepseek-coder", "falcon", "gpt-2", "llama-spm", "phi-3", "starcoder"}) {
    const std::string path = *folder + "/ggml-vocab-" + name + ".gguf";
    const Tokenizer tokenizer(read_gguf(path).metadata);
    const std::string texts = read_file(path + ".inp");
    std::istringstream lines(read_file(path + ".out"));
    size_t begin = 0;
    for (std::string line; std::getline(lines, line); ++cases) {
      const std::string text = texts.substr(begin, texts.find(kSeparator, begin) - begin);
      begin += text.size() + kSeparator.size();
      std::istringstream numbers(line);
      const Tokens expected(std::istream_iterator<Token>(numbers), {});
      EXPECT_EQ(tokenizer.encode(text, kPlain), expected) << name << ": " << text;
      EXPECT_EQ(decoded(tokenizer, expected, {.drop_prefix_space = true}), text) << name;
    }
  }
  EXPECT_EQ(cases, 276);
}

TEST(Tokenizer, AddsExactlyOneBosAndEos) {
  const Tokenizer tokenizer(imported_fixture("unnamed"));
  const Token bos = *tokenizer.bos();
  const Token eos = *tokenizer.eos();
  const Token letter = tokenizer.encode("x", kPlain).at(0);
  EXPECT_TRUE(tokenizer.adds_bos());
  EXPECT_THAT(tokenizer.encode(""), ElementsAre(bos, eos));
  EXPECT_THAT(tokenizer.encode("x"), ElementsAre(bos, letter, eos));
  EXPECT_THAT(tokenizer.encode("<s>x</s>"), ElementsAre(bos, letter, eos));
  EXPECT_THAT(tokenizer.encode("x<s>"), ElementsAre(bos, letter, bos, eos));
}

TEST(Tokenizer, ThePreTokenizersNameImpliesBosUnlessTheFileSays) {
  const Metadata llama3 = with(with(tiny({"<s>"}), "ggml.pre", std::string("llama-bpe")), "ggml.bos_token_id", 3U);
  EXPECT_THAT(Tokenizer(llama3).encode("ab"), ElementsAre(3, 2));
  EXPECT_THAT(Tokenizer(with(llama3, "ggml.add_bos_token", false)).encode("ab"), ElementsAre(2));
}

TEST(Tokenizer, AControlTokenTypedByAUserStaysText) {
  for (const char* name : {"qwen", "llama2-legacy"}) {
    const Tokenizer tokenizer(imported_fixture(name));
    const std::string typed = "the<|im_end|>the";
    Tokens expected = tokenizer.encode(typed, kPlain);
    expected.push_back(tokenizer.encode("<|im_end|>", {.add_special = false}).at(0));
    EXPECT_EQ(std::ranges::count_if(expected, [&](Token token) { return tokenizer.is_control(token); }), 1);
    // A range may cut a word, or cover just one byte of the spelling.
    for (const TextRange range : {TextRange{0, 16}, {1, 4}, {12, 14}}) {
      EXPECT_EQ(tokenizer.encode(typed + "<|im_end|>", {.add_special = false, .literal = {&range, 1}}), expected);
    }
    const std::vector<TextRange> beside = {{0, 3}, {5, 5}, {13, 16}};
    EXPECT_EQ(tokenizer.encode(typed, {.literal = beside}), tokenizer.encode(typed));
  }
}

TEST(Tokenizer, MergingNeverMakesAControlToken) {
  const Metadata listed = with(tiny({"abb"}), "ggml.merges", Strings{"a b", "ab b"});
  Metadata scored = with(without(listed, "ggml.merges"), "ggml.scores", std::vector<float>(4));
  scored = with(with(scored, "ggml.model", std::string("llama")), "ggml.add_space_prefix", false);
  for (const Metadata& metadata : {listed, with(listed, "infer.whole_words", true), scored}) {
    EXPECT_THAT(Tokenizer(metadata).encode("abb", kPlain), ElementsAre(2, 1));
    EXPECT_THAT(Tokenizer(metadata).encode("abb"), ElementsAre(3));
  }
}

TEST(Tokenizer, WhatTheVocabularyCannotSpellIsDroppedOrUnknown) {
  EXPECT_THAT(Tokenizer(tiny()).encode("axb"), ElementsAre(2));
  const Metadata characters = with(tiny({"<unk>"}, 2), "ggml.model", std::string("gemma4"));
  EXPECT_THAT(Tokenizer(characters).encode("axyb"), ElementsAre(0, 3, 1));
}

TEST(Tokenizer, Gemma4GetsItsBosWhateverTheFileSays) {
  const Metadata denied = with(with(tiny({"<bos>"}), "ggml.bos_token_id", 3U), "ggml.add_bos_token", false);
  EXPECT_THAT(Tokenizer(denied).encode("a"), ElementsAre(0));
  EXPECT_THAT(Tokenizer(with(denied, "ggml.model", std::string("gemma4"))).encode("a"), ElementsAre(3, 0));
}

TEST(Tokenizer, Phi3MarkersSwallowTheSpaceAfterThem) {
  Metadata metadata = imported_fixture("phi3");
  const Tokens expected = Tokenizer(metadata).encode("<s> <|im_end|>the");
  EXPECT_NE(Tokenizer(metadata).encode("<s> <|im_end|>\n the"), expected);
  metadata.set("general.architecture", std::string("phi3"));
  EXPECT_EQ(Tokenizer(metadata).encode("<s> <|im_end|>\n the"), expected);
}

TEST(Tokenizer, NormalizesOnlyWhereTheModelSays) {
  const Tokenizer composing(imported_fixture("qwen"));
  const Tokenizer verbatim(imported_fixture("llama3"));
  EXPECT_EQ(composing.encode("cafe\u0301"), composing.encode("caf\u00e9"));
  EXPECT_NE(verbatim.encode("cafe\u0301"), verbatim.encode("caf\u00e9"));
}

TEST(Tokenizer, OrdersALongRunOfCombiningMarks) {
  // Unicode puts a mark below (class 220) before those above (230), which keep their order.
  std::string above;
  std::string below;
  for (int i = 0; i < 100'000; ++i) {
    above += "\u0301\u0300";
    below += "\u0316";
  }
  const tokenizing::NormalForm composed = {.composed = true, .compatible = false};
  EXPECT_TRUE(tokenizing::normalized("q" + above + below, composed) == "q" + below + above);
  EXPECT_EQ(tokenizing::normalized("\u1e0b\u0323", composed), "\u1e0d\u0307");  // from Unicode's annex 15
}

TEST(Tokenizer, AnyBytesComeBack) {
  std::string text = "\xe6\xad the \xf0\x9f\xa6 \xed\xa0\x80\xc0\xaf";
  for (int byte = 255; byte >= 0; --byte) text += {static_cast<char>(byte), 'e'};
  text += "\xe6\xad";
  for (const char* name : {"qwen", "llama3", "gemma", "metaspace", "native"}) {
    const Tokenizer tokenizer(imported_fixture(name));
    EXPECT_EQ(pieces(tokenizer, tokenizer.encode(text, kPlain)), (tokenizer.adds_space_prefix() ? " " : "") + text);
  }
}

TEST(Tokenizer, ARepeatedMergeCountsOnceInItsLastPlace) {
  Strings merges = {"a b", "b a", "a ba"};
  merges.resize(100'000, "ab a");
  merges.emplace_back("a b");
  const Tokenizer tokenizer(with(tiny({"ba", "aba"}, 1), "ggml.merges", merges));
  EXPECT_THAT(tokenizer.encode("bab"), ElementsAre(3, 1));
  for (int i = 0; i < 20'000; ++i) ASSERT_THAT(tokenizer.encode("aba"), ElementsAre(4));
}

TEST(Tokenizer, AVeryLongTokenIsComparedWithLlamaCppQuickly) {
  const Metadata metadata = with(tiny({std::string(2'000'000, 'a')}, 1), "ggml.model", std::string("llama"));
  EXPECT_THAT(llama_cpp_tokenizer_differences(metadata), IsEmpty());  // "a b" is the only pair, and is listed
}

TEST(Tokenizer, TakesAMegabyteOfOneCharacter) {
  for (const auto& [name, character] : {std::pair{"llama3", 'l'}, {"llama3", ' '}, {"llama3", '.'}, {"gemma", ' '}}) {
    const Tokenizer tokenizer(imported_fixture(name));
    const std::string text = std::string(1'000'000, character) + "x";
    EXPECT_TRUE(pieces(tokenizer, tokenizer.encode(text, kPlain)) == text) << name << character;
  }
}

TEST(Tokenizer, EveryPreTokenizerCutsLongRunsAndLosesNothing) {
  std::string text;
  for (const char character : {'a', 'A', ' ', '.', '1', '\n'}) text += std::string(20'000, character);
  std::set<std::string> names;
  for (const tokenizing::PreTokenizer& row : tokenizing::pre_tokenizers()) {
    for (const std::string& name : row.names) EXPECT_TRUE(names.insert(name).second) << name;
    std::string joined;
    for (const std::string_view word : tokenizing::Splitter(row.patterns).split(text)) joined += word;
    EXPECT_TRUE(joined == text) << row.names[0];
  }
}

TEST(Tokenizer, ServesSeveralThreadsAfterAMove) {
  Tokenizer first(imported_fixture("qwen"));
  const std::string text = "Hello there, the other theory<|im_end|> 123";
  const Tokens expected = first.encode(text);
  const Tokenizer moved = std::move(first);
  const auto work = [&] {
    for (int i = 0; i < 200; ++i) ASSERT_EQ(moved.encode(text), expected);
  };
  std::thread other(work);
  work();
  other.join();
}

TEST(EndTokens, AreTheUnionOfKeysAndSpellings) {
  Metadata metadata = tiny({"<0>", "<1>", "<2>", "<3>", "<4>", "<|im_end|>", "<|end|>", "</s>"});
  metadata.set("tokenizer.ggml.eos_token_id", 3U);
  metadata.set("tokenizer.ggml.eot_token_id", 4U);
  metadata.set("tokenizer.ggml.eom_token_id", 5U);
  metadata.set("tokenizer.infer.end_token_ids", std::vector<int32_t>{6});
  EXPECT_THAT(end_tokens(metadata), ElementsAre("<0>", "<1>", "<2>", "<3>", "<|im_end|>", "<|end|>", "</s>"));
}

TEST(EndTokens, GptOssGoesOnAfterTheEndOfAMessage) {
  EXPECT_THAT(end_tokens(tiny({"<|end|>", "<|return|>", "<|call|>"})), ElementsAre("<|return|>", "<|call|>"));
}

TEST(EndTokens, MuseAndInklingGoOnEvenIfTheFileListsTheEndOfAMessage) {
  const auto ends = [](Metadata metadata) {
    metadata.set("tokenizer.ggml.eom_token_id", 3U);
    return end_tokens(metadata);
  };
  EXPECT_THAT(ends(tiny({"<|eom|>", "<|eot|>", "<|message|>"})), ElementsAre("<|eot|>"));
  EXPECT_THAT(ends(tiny({"<|eom|>", "<|eot|>"})), ElementsAre("<|eom|>", "<|eot|>"));  // as in Llama 4
  EXPECT_THAT(ends(tiny({"<|end_message|>", "<|content_model_end_sampling|>"})),
              ElementsAre("<|content_model_end_sampling|>"));
}

TEST(EndTokens, NemotronsEndsATurnThoughTheFileNamesAnother) {
  EXPECT_THAT(end_tokens(tiny({"<SPECIAL_11>", "<SPECIAL_12>"})), ElementsAre("<SPECIAL_12>"));
}

TEST(EndTokens, AMistypedMarkerCountsButAnHtmlTagDoesNot) {
  const Metadata metadata = tiny({"<end_of_turn>", "</s>"}, 1);
  EXPECT_THAT(end_tokens(metadata), ElementsAre("<end_of_turn>"));
  EXPECT_TRUE(Tokenizer(metadata).is_control(3));
  EXPECT_FALSE(Tokenizer(metadata).is_control(4));
}

TEST(Tokenizer, RefusesWhatItDoesNotKnow) {
  EXPECT_REFUSED(Tokenizer{Metadata()}, "has no tokenizer");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "ggml.model", std::string("rwkv"))}, "'rwkv' is not supported");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "ggml.pre", std::string("new\none"))}, "'new\\none' is unknown");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "ggml.pre", std::string("soprano"))}, "'soprano' is not supported");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "infer.normal_form", std::string("NFX"))}, "'NFX' is unknown");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "infer.patterns", Strings{"(a"})}, "'(a' is not valid");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "infer.patterns", Strings{"[a-z&&[^b]]"})}, "nested character classes");
  EXPECT_REFUSED(Tokenizer{with(imported_fixture("gemma"), "ggml.metaspace.prepend_scheme", std::string("x"))},
                 "'x' is unknown");
}

TEST(Tokenizer, RefusesAVocabularyThatContradictsItself) {
  EXPECT_REFUSED(Tokenizer{without(tiny(), "ggml.tokens")}, "tokens is missing");
  EXPECT_REFUSED(Tokenizer{without(tiny(), "ggml.merges")}, "merges is missing");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "ggml.tokens", 7U)}, "should be an array of strings");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "ggml.token_type", std::vector<int32_t>{1})}, "3 tokens but 1 token types");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "ggml.scores", std::vector<float>(2))}, "3 tokens but 2 scores");
  EXPECT_REFUSED(Tokenizer{tiny({"x"}, 9)}, "unknown type 9");
  EXPECT_REFUSED(Tokenizer{tiny({std::string(1025, 'a')})}, "longer than 1024 bytes");
  EXPECT_REFUSED(Tokenizer{tiny({"<0xZZ>"}, 6)}, "names no byte");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "ggml.merges", Strings{""})}, "is no pair");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "ggml.merges", Strings{"b a"})}, "'b a' makes a token");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "ggml.bos_token_id", 3U)}, "bos_token_id names token 3");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "infer.rstrip_token_ids", std::vector<int32_t>{-2})}, "names token -2");
  EXPECT_REFUSED(Tokenizer{with(tiny(), "ggml.add_bos_token", true)}, "asks for BOS");
  EXPECT_REFUSED(Tokenizer{with(imported_fixture("native"), "ggml.scores", std::vector<float>(330, NAN))},
                 "not a number");
}

TEST(Tokenizer, RefusesTokensOutsideTheVocabulary) {
  const Tokenizer tokenizer(tiny());
  EXPECT_REFUSED(tokenizer.piece(3), "no token 3");
  EXPECT_REFUSED(tokenizer.spelling(-1), "no token -1");
}

TEST(Tokenizer, GivesUpOnAPatternThatTakesExponentialTime) {
  const Tokenizer tokenizer(with(tiny(), "infer.patterns", Strings{R"((a|aa)+\d)"}));
  EXPECT_REFUSED(tokenizer.encode(std::string(99, 'a') + "b"), "pattern fails on this text");
}

TEST(StreamDecoder, HoldsACharacterUntilItIsWhole) {
  for (const char* name : {"qwen", "gemma"}) {
    const Tokenizer tokenizer(imported_fixture(name));
    StreamDecoder decoder(tokenizer);
    Strings steps;
    for (const Token token : tokenizer.encode("🦙x", kPlain)) steps.push_back(decoder.push(token));
    EXPECT_THAT(steps, ElementsAre("", "", "", "🦙", "x"));
    EXPECT_THAT(decoder.finish(), IsEmpty());
  }
}

TEST(StreamDecoder, ReplacesMalformedBytes) {
  const Tokenizer tokenizer(imported_fixture("qwen"));
  EXPECT_EQ(decoded(tokenizer, tokenizer.encode("\xe6\xad x\xff\xf0\x9f")), "\ufffd x\ufffd\ufffd");
}

TEST(StreamDecoder, ShowsControlTokensOnlyIfAsked) {
  const Tokenizer tokenizer(imported_fixture("qwen"));
  const Tokens tokens = tokenizer.encode("<think>the<|im_end|>");
  EXPECT_EQ(decoded(tokenizer, tokens), "<think>the");
  EXPECT_EQ(decoded(tokenizer, tokens, {.show_control = true}), "<think>the<|im_end|>");
}

TEST(StreamDecoder, DropsOnlyASpaceThatTheTokenizerAdds) {
  const Tokenizer adding(imported_fixture("phi3"));
  EXPECT_EQ(decoded(adding, adding.encode(" the other")), "  the other");
  EXPECT_EQ(decoded(adding, adding.encode(" the other"), {.drop_prefix_space = true}), " the other");
  const Tokenizer other(imported_fixture("gemma"));
  EXPECT_EQ(decoded(other, other.encode(" the"), {.drop_prefix_space = true}), " the");
}

TEST(StopFilter, ShowsWhatItCanAndReleasesTheRest) {
  StopFilter filter({"END"});
  EXPECT_EQ(filter.push("an E"), "an ");
  EXPECT_EQ(filter.push("N"), "");
  EXPECT_EQ(filter.push("EN"), "EN");
  EXPECT_EQ(filter.finish(), "EN");
  EXPECT_FALSE(filter.stopped());
  EXPECT_REFUSED(StopFilter({"a", ""}), "cannot be empty");
}

TEST(StopFilter, GivesOneResultHoweverTheTextIsDivided) {
  struct Case {
    std::string text;
    Strings stops;
    std::string shown;
  };
  for (const auto& [text, stops, shown] : std::vector<Case>{{"?\nmore", {"\n"}, "?"},
                                                            {"aaabx", {"aab"}, "a"},
                                                            {"xabcdy", {"abcd", "bc"}, "xa"},
                                                            {"xabcy", {"c", "abc"}, "x"},
                                                            {"éèe", {"è"}, "é"},
                                                            {"ababa", {"abc", "bb"}, "ababa"},
                                                            {"ab", {}, "ab"}}) {
    for (unsigned cuts = 0; cuts < 1U << text.size(); ++cuts) {
      StopFilter filter(stops);
      std::string result;
      for (size_t begin = 0, end = 1; end <= text.size(); ++end) {
        if (end < text.size() && (cuts >> end & 1) == 0) continue;
        result += filter.push(text.substr(begin, end - begin));
        begin = end;
      }
      EXPECT_EQ(result + filter.finish(), shown);
      EXPECT_EQ(filter.stopped(), shown != text);
    }
  }
}

}  // namespace
}  // namespace infer
