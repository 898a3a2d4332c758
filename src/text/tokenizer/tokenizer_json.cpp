// Reads tokenizer.json, the file of Hugging Face's `tokenizers` library.
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "base/utf8.h"
#include "base/whole_number.h"
#include "text/tokenizer/description.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "text/tokenizer/unicode.h"

namespace infer::tokenizing {
namespace {

Error unsupported(std::string_view feature) { return Error("{} is not supported", feature); }

Error unsupported_step(std::string_view stage, const Json& step) {
  return unsupported(str("the {} {}", stage, quote(dump_json(step))));
}

/// The steps of a stage in order, with every Sequence opened.
std::vector<const Json*> steps_of(const Json& stage, const char* list) {
  if (stage.is_null()) return {};
  if (stage.at("type") != "Sequence") return {&stage};
  std::vector<const Json*> steps;
  for (const Json& part : stage.at(list)) {
    for (const Json* step : steps_of(part, list)) steps.push_back(step);
  }
  return steps;
}

/// A Split's pattern, spelled as the table of pre-tokenizers spells it.
std::string pattern_of(const Json& split) {
  const bool is_literal = split.at("pattern").contains("String");
  const auto source = split.at("pattern").at(is_literal ? "String" : "Regex").get<std::string>();
  std::string pattern;
  bool escaped = false;
  for (std::string_view rest = source; !rest.empty(); rest.remove_prefix(utf8::first(rest).length)) {
    const char32_t code = utf8::first(rest).code;
    if (is_literal || code >= 0x80 || code == '\r' || code == '\n') {
      if (escaped) pattern.pop_back();
      pattern += code == '\r' ? "\\r" : code == '\n' ? "\\n" : str("\\x{{{:x}}}", uint32_t{code});
    } else {
      pattern += static_cast<char>(code);
    }
    escaped = !escaped && !is_literal && code == '\\';
  }
  return pattern;
}

/// Whether the pattern is known to leave nothing between its matches.
bool matches_everything(const std::string& pattern) {
  return pattern.ends_with(R"(|\s+)") &&
         std::ranges::count(pre_tokenizers(), std::vector{pattern}, &PreTokenizer::patterns) > 0;
}

class PipelineReader {
 public:
  explicit PipelineReader(Description& result) : result_(result) {}

  void read_normalizer(const Json& step) {
    const auto type = step.at("type").get<std::string>();
    if (find_normal_form(type) && result_.normal_form.empty() && !marks_spaces_) {
      result_.normal_form = type;
    } else if (type == "Prepend" && step.at("prepend") == kSpaceMark && !result_.adds_space) {
      result_.adds_space = true;
    } else if (type == "Replace" && member(step.at("pattern"), "String") == " " && step.at("content") == kSpaceMark) {
      marks_spaces_ = true;
    } else {
      throw unsupported_step("normalizer", step);
    }
  }

  void read_pre_tokenizer(const Json& step) {
    const auto type = step.at("type").get<std::string>();
    if (maps_bytes_) throw unsupported(str("the pre-tokenizer {} after ByteLevel", quote(type)));
    if (type == "ByteLevel") {
      if (member(step, "add_prefix_space") == true) throw unsupported("ByteLevel's add_prefix_space");
      if (member(step, "use_regex") != false) result_.patterns.push_back(find_pre_tokenizer("gpt-2").patterns[0]);
      maps_bytes_ = true;
    } else if (type == "Metaspace" && step.at("replacement") == kSpaceMark && result_.patterns.empty()) {
      read_metaspace(step);
    } else if (type == "Digits") {
      result_.patterns.emplace_back(member(step, "individual_digits") == true ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "Punctuation") {
      add_split(R"([\p{P}!-/:-@\[-`{-~])", step);
    } else if (type == "Split") {
      // Gemma splits at spaces after it has replaced them all.
      if (!marks_spaces_ || member(step.at("pattern"), "String") != " ") add_split(pattern_of(step), step);
    } else {
      throw unsupported_step("pre-tokenizer", step);
    }
  }

  Alphabet alphabet() const {
    if (maps_bytes_ && !marks_spaces_ && !result_.adds_space) return Alphabet::byte_level;
    if (marks_spaces_ && !maps_bytes_) return Alphabet::sentencepiece;
    throw unsupported("BPE that is neither byte-level nor in the style of SentencePiece");
  }

 private:
  void read_metaspace(const Json& step) {
    const std::string scheme =
        step.value("prepend_scheme", member(step, "add_prefix_space") == false ? "never" : "always");
    if (!result_.adds_space && scheme != "never") {
      result_.adds_space = true;
      result_.prepend_scheme = scheme;
    }
    if (member(step, "split") != false) result_.patterns.emplace_back(R"(\x{2581}[^\x{2581}]*)");
    marks_spaces_ = true;
  }

  void add_split(const std::string& pattern, const Json& step) {
    const std::string behavior = step.value("behavior", "Isolated");
    const bool inverted = member(step, "invert") == true;
    if (behavior == "Isolated" || (behavior == "Removed" && inverted && matches_everything(pattern))) {
      result_.patterns.push_back(pattern);
    } else if (behavior == "Contiguous" && !inverted) {
      result_.patterns.push_back(str("(?:{})+", pattern));
    } else {
      throw unsupported(str("the {}split behavior {}", inverted ? "inverted " : "", quote(behavior)));
    }
  }

  Description& result_;
  bool marks_spaces_ = false;
  bool maps_bytes_ = false;
};

void read_post_processor(const Json& step, Description& result) {
  if (step.at("type") == "ByteLevel") return;  // it changes only offsets
  if ((step.at("type") == "BertProcessing" || step.at("type") == "RobertaProcessing") && !result.frame) {
    result.frame = {whole_number<int64_t>(step.at("cls").at(1)), whole_number<int64_t>(step.at("sep").at(1))};
    return;
  }
  if (step.at("type") != "TemplateProcessing" || result.frame) throw unsupported_step("post-processor", step);
  Description::Frame& frame = result.frame.emplace();
  std::optional<int64_t>* side = &frame.before;
  for (const Json& item : step.at("single")) {
    if (item.contains("Sequence")) {
      side = &frame.after;
      continue;
    }
    for (const Json& id : step.at("special_tokens").at(item.at("SpecialToken").at("id").get<std::string>()).at("ids")) {
      if (*side) throw unsupported("a post-processor that adds several tokens at one end");
      *side = whole_number<int64_t>(id);
    }
  }
}

/// Old files do not name it.
Description::Kind kind_of(const Json& model) {
  const char* evident = model.contains("merges")                      ? "BPE"
                        : member(model, "vocab").is_array()           ? "Unigram"
                        : model.contains("continuing_subword_prefix") ? "WordPiece"
                                                                      : "WordLevel";
  const std::string type = member(model, "type").is_null() ? evident : model.at("type").get<std::string>();
  if (type != "BPE" && type != "WordPiece" && type != "Unigram") throw unsupported("the model " + quote(type));
  return type == "BPE"       ? Description::Kind::bpe
         : type == "Unigram" ? Description::Kind::unigram
                             : Description::Kind::word_piece;
}

void read_word_piece(const Json& file, Description& result) {
  const Json& model = file.at("model");
  const Json& normalizer = member(file, "normalizer");
  if (member(normalizer, "type") != "BertNormalizer" || member(normalizer, "clean_text") == false ||
      member(normalizer, "handle_chinese_chars") == false)
    throw unsupported_step("normalizer", normalizer);
  if (member(member(file, "pre_tokenizer"), "type") != "BertPreTokenizer")
    throw unsupported_step("pre-tokenizer", member(file, "pre_tokenizer"));
  if (model.value("continuing_subword_prefix", "##") != "##" ||
      model.value("max_input_chars_per_word", Json(100)) != 100)
    throw unsupported("WordPiece with other settings than BERT's");
  result.lowercases = member(normalizer, "lowercase") != false;
  if (member(normalizer, "strip_accents").is_boolean())
    result.strips_accents = normalizer.at("strip_accents").get<bool>();
  for (const auto& [spelling, id] : model.at("vocab").get_ref<const Json::object_t&>())
    result.entries.push_back({whole_number<int64_t>(id), spelling,
                              model.at("unk_token") == spelling ? TokenType::unknown : TokenType::normal});
}

/// However a file says so, transformers has runs of white space part the words.
void read_unigram(const Json& file, Description& result) {
  for (const Json* step : steps_of(member(file, "normalizer"), "normalizers")) {
    const auto type = step->at("type").get<std::string>();
    const bool merges_spaces =
        type == "Strip" || (type == "Replace" && member(step->at("pattern"), "Regex") == " {2,}");
    if (type == "Precompiled") {
      const std::optional<std::string> map = from_base64(step->at("precompiled_charsmap").get<std::string>());
      if (!map) throw Error("its precompiled_charsmap is not base64");
      result.character_map = *map;
    } else if (find_normal_form(type) && result.character_map.empty()) {
      result.normal_form = type;
    } else if (!merges_spaces) {
      throw unsupported_step("normalizer", *step);
    }
  }
  const std::vector<const Json*> steps = steps_of(member(file, "pre_tokenizer"), "pretokenizers");
  for (const Json* step : steps) {
    const bool marks_words = step->at("type") == "Metaspace" && member(*step, "add_prefix_space") != false &&
                             step->value("prepend_scheme", "always") == "always";
    if (step == steps.back() ? !marks_words : step->at("type") != "WhitespaceSplit")
      throw unsupported_step("pre-tokenizer", *step);
  }
  const Json& model = file.at("model");
  if (steps.empty() || member(model, "byte_fallback") == true)
    throw unsupported("Unigram with byte_fallback or without Metaspace");
  for (const Json& entry : model.at("vocab")) {
    const int64_t id = std::ssize(result.entries);
    result.entries.push_back({id, entry.at(0), member(model, "unk_id") == id ? TokenType::unknown : TokenType::normal,
                              static_cast<float>(std::clamp(entry.at(1).get<double>(), -1e30, 1e30))});
  }
}

void check_bpe(const Json& model) {
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = member(model, option);
    if (!value.is_null() && value != 0 && value != Json("")) throw unsupported(str("BPE's {}", option));
  }
}

void read_vocabulary(const Json& model, Description& result) {
  const bool byte_level = result.alphabet == Alphabet::byte_level;
  if (!byte_level && member(model, "byte_fallback") != true)
    throw unsupported("BPE on characters without byte_fallback");
  const Json& unknown = member(model, "unk_token");
  size_t single_characters = 0;
  for (const auto& [spelling, id] : model.at("vocab").get_ref<const Json::object_t&>()) {
    Description::Entry& entry = result.entries.emplace_back(Description::Entry{whole_number<int64_t>(id), spelling});
    if (byte_level) {
      single_characters += !spelling.empty() && utf8::first(spelling).length == spelling.size() ? 1 : 0;
    } else if (fallback_byte(spelling)) {
      entry.type = TokenType::byte;
    } else if (unknown.is_string() && unknown.get_ref<const std::string&>() == spelling) {
      entry.type = TokenType::unknown;
    }
  }
  if (byte_level && !unknown.is_null() && single_characters < 256) throw unsupported("an unk_token for missing bytes");

  std::vector<std::string>& merges = result.merges.emplace();
  for (const Json& merge : model.at("merges")) {
    std::string pair = merge.is_string() ? merge.get<std::string>()
                                         : merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>();
    // Neither alphabet has a space, so a part that holds one can never be met.
    if (std::ranges::count(pair, ' ') <= 1) merges.push_back(std::move(pair));
  }
  result.whole_words = member(model, "ignore_merges") == true;
}

void read_bpe(const Json& file, Description& result) {
  check_bpe(file.at("model"));
  PipelineReader pipeline(result);
  for (const Json* step : steps_of(member(file, "normalizer"), "normalizers")) pipeline.read_normalizer(*step);
  for (const Json* step : steps_of(member(file, "pre_tokenizer"), "pretokenizers")) pipeline.read_pre_tokenizer(*step);
  result.alphabet = pipeline.alphabet();
  read_vocabulary(file.at("model"), result);
}

}  // namespace

Description::Entry describe_added_token(int64_t id, const Json& token) {
  const auto spelling = token.at("content").get<std::string>();
  if (member(token, "single_word") == true)
    throw unsupported(str("single_word, of the added token {},", quote(spelling)));
  const bool is_control = member(token, "special") == true ||
                          (spelling.starts_with("<|") && spelling.ends_with("|>")) ||
                          (spelling.starts_with("<｜") && spelling.ends_with("｜>"));
  return {.id = id,
          .spelling = spelling,
          .type = is_control ? TokenType::control : TokenType::user_defined,
          .strips_before = member(token, "lstrip") == true,
          .strips_after = member(token, "rstrip") == true};
}

Description describe_tokenizer_json(const Json& file) {
  using Kind = Description::Kind;
  Description result{.kind = kind_of(file.at("model")), .alphabet = Alphabet::sentencepiece};
  (result.kind == Kind::bpe ? read_bpe : result.kind == Kind::unigram ? read_unigram : read_word_piece)(file, result);
  for (const Json* step : steps_of(member(file, "post_processor"), "processors")) read_post_processor(*step, result);
  for (const Json& token : member(file, "added_tokens")) {
    result.added.push_back(describe_added_token(whole_number<int64_t>(token.at("id")), token));
  }
  return result;
}

}  // namespace infer::tokenizing
