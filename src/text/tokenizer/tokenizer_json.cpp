// Reads tokenizer.json, the file of Hugging Face's `tokenizers` library.
#include <nlohmann/json.hpp>

#include <algorithm>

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

void check_model(const Json& model) {
  const Json& type = member(model, "type");
  if (type.is_null() ? !model.contains("merges") : type != "BPE") {
    throw unsupported(type.is_null() ? "a model other than BPE" : "the model " + quote(type.get<std::string>()));
  }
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
  check_model(file.at("model"));
  Description result;
  PipelineReader pipeline(result);
  for (const Json* step : steps_of(member(file, "normalizer"), "normalizers")) pipeline.read_normalizer(*step);
  for (const Json* step : steps_of(member(file, "pre_tokenizer"), "pretokenizers")) pipeline.read_pre_tokenizer(*step);
  result.alphabet = pipeline.alphabet();
  for (const Json* step : steps_of(member(file, "post_processor"), "processors")) read_post_processor(*step, result);
  read_vocabulary(file.at("model"), result);
  for (const Json& token : member(file, "added_tokens")) {
    result.added.push_back(describe_added_token(whole_number<int64_t>(token.at("id")), token));
  }
  return result;
}

}  // namespace infer::tokenizing
