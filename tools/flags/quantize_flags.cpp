#include "tools/flags/quantize_flags.h"

#include <cctype>
#include <filesystem>

#include "base/error.h"
#include "base/strings.h"
#include "tools/batch/input_flags.h"
#include "tools/files/outputs.h"
#include "tools/files/text_files.h"
#include "tools/flags/machine_flags.h"

namespace infer::cli {
namespace {

/// Whether the word after --calibrate is its text, and not the model, the output or the type.
bool names_text(const std::string& word) {
  std::error_code absent;
  const std::string extension = lower_case(std::filesystem::path(word).extension().string());
  if (word == "-") return true;
  if (word.starts_with('-') || extension == ".gguf" || std::filesystem::is_directory(word, absent)) return false;
  // A dot in a model's name comes before a digit.
  return std::filesystem::exists(word, absent) || (extension.size() > 1 && std::isalpha(extension[1]) != 0);
}

}  // namespace

QuantizeFlags::QuantizeFlags(Flags& flags) {
  Recipe& recipe = options.recipe;
  const auto encoding_into = [](std::optional<Encoding>& target) {
    return [&target](std::string_view /*flag*/, const std::string& text) { target = writable_named(text); };
  };
  std::vector<std::string_view> names;
  for (const Preset& preset : presets()) names.push_back(preset.name);
  flags.add_words("IN OUT.gguf [TYPE]", words_, str("IN: {}. TYPE: {} (Q4_K_M)", kModelHelp, join(names, " ")));
  flags.offer(names);
  flags.add("-t,--threads N", machine.threads, "Default: the physical cores");
  flags.add("--dry-run", dry_run, "Show the types and the size, and write nothing");
  flags.add("--json", json, "Print one JSON object");
  flags.add("--allow-requantize", options.allows_requantizing, "Accept a model that is quantized already");
  model.add_adapter_flag(flags, "Merge this LoRA adapter into the weights first. Repeatable");
  model.add_mmproj_flags(flags);
  flags.group("Better rounding");
  flags.add_optional(
      "--calibrate [FILE]", text_path, names_text,
      "Round so as to change the predictions least, on this text or these conversations, or on the model's own");
  flags.add_choice("--effort fast|normal|best", effort_, "More time for a better model (normal). Calibrates");
  add_encoding_flag(flags, text_form.encoding);
  add_format_flag(flags, text_form.format);
  flags.add("--chunks N", chunks_,
            "Of 512 tokens, for calibrating; one in nine is held out to measure the result. Default: by the effort");
  flags.add("--work-folder FOLDER", work_folder,
            "Keep the text and the gradients here, for other sizes too. Default: OUT.gguf.work, until the end");
  add_device_flag(flags, machine.device);
  flags.add("--imatrix FILE", importance_path, "Round with an importance matrix instead");
  flags.group("Types");
  flags.add_reader("--size SIZE", "Choose each tensor's type to fit this file size, such as 4GB. Calibrates",
                   [this](auto flag, const std::string& text) { bytes_ = parse_size(flag, text); });
  flags.add("--bpw X", bits_, "The same, for these bits a weight");
  flags.add("--fit", fits, "The same, for the size that fits the memory of this machine or its GPU");
  flags.add("-c,--ctx-size N", machine.context_size,
            "The context that --fit leaves room for (8192, or the model's if less)");
  flags.add("--rescale", options.may_rescale,
            "With a budget, rescale channels: less error, but the model's LoRA adapters no longer fit");
  flags.add("--no-rescale", keeps_channels_, "Keep each channel's scale, which is the default");
  flags.add("--pure", recipe.is_pure, "Give every matrix the type's usual encoding");
  flags.add_reader("--tensor-type PATTERN=TYPE", "For the matrices whose name has this regular expression. Repeatable",
                   [&recipe](auto flag, const std::string& text) {
                     const size_t sign = text.rfind('=');
                     if (sign == std::string::npos || sign == 0)
                       throw UsageError("{} takes PATTERN=TYPE, not {}", flag, quote(text));
                     recipe.overrides.push_back({text.substr(0, sign), writable_named(text.substr(sign + 1))});
                   });
  flags.add_reader("--output-tensor-type TYPE", "For the head", encoding_into(recipe.head));
  flags.offer(writable_names());
  flags.add_reader("--token-embedding-type TYPE", "For the embedding", encoding_into(recipe.embedding));
  flags.offer(writable_names());
  flags.add("--leave-output-tensor", recipe.leaves_head, "Keep the head as it is");
  add_table_flags(flags, text_form.dialect);
}

void QuantizeFlags::finish() {
  // llama-quantize's order is IN [OUT] TYPE [THREADS].
  const bool has_output = words_.size() > 1 && find_preset(words_[1]) == nullptr;
  const size_t type_at = has_output ? 2 : 1;
  if (words_.empty() || (words_.size() == 1 && !dry_run))
    throw UsageError("give the model and the file to write: infer quantize IN OUT.gguf [TYPE]");
  if (words_.size() > type_at + 2) throw UsageError("unexpected {}; see `infer quantize --help`", quote(words_.back()));
  model.name = words_[0];
  if (has_output) output = output_named(words_[1]);
  const bool has_type = words_.size() > type_at;
  // A lone word with no dot or slash is a mistyped type rather than a file.
  if (has_type || (has_output && output.find_first_of("./") == std::string::npos))
    options.recipe.preset = &preset_named(words_[has_type ? type_at : 1]);
  if (words_.size() > type_at + 1) {
    if (text_path && words_.back().find_first_not_of("0123456789") != std::string::npos)
      throw UsageError("unexpected {}; --calibrate takes one file, which must exist", quote(words_.back()));
    parse_value("the number of threads", words_.back(), machine.threads);
  }

  if (bytes_ || bits_ || fits) {
    if ((bytes_ && bits_) || (fits && (bytes_ || bits_)) || has_type || options.recipe.is_pure)
      throw UsageError("give only one of a type, --pure, --size, --bpw and --fit");
    if (bits_ && !(*bits_ > 0 && *bits_ <= 32)) throw UsageError("--bpw takes a number above 0, up to 32");
    options.budget = Budget{bytes_, bits_};
    if (!text_path) text_path = "";
  }
  if (options.may_rescale && keeps_channels_) throw UsageError("give only one of --rescale and --no-rescale");
  if (options.may_rescale && !options.budget) throw UsageError("--rescale needs --size or --bpw, or --fit");
  if (machine.context_size != 0 && !fits) throw UsageError("-c does nothing without --fit");
  finish_calibration();
}

void QuantizeFlags::finish_calibration() {
  if (!effort_.empty()) {
    options.effort = *std::ranges::find(kEfforts, effort_, &Effort::name);
    if (!text_path) text_path = "";
  }
  if (text_form != TextForm() && text_path.value_or("").empty()) {
    throw UsageError("{} does nothing without --calibrate FILE", !text_form.encoding.empty()  ? "--encoding"
                                                                 : text_form.format != "auto" ? "--input-format"
                                                                                              : "a flag for tables");
  }
  options.will_calibrate = text_path.has_value();
  if (options.will_calibrate && importance_path)
    throw UsageError("calibrating measures all that --imatrix holds, and more; give its text to --calibrate instead");
  for (const auto& [flag, is_given] : {std::pair{"--chunks", chunks_.has_value()},
                                       {"--work-folder", work_folder.has_value()},
                                       {"--device", machine.device != "auto" && machine.device != "cpu"}}) {
    if (is_given && !options.will_calibrate)
      throw UsageError("{} does nothing without --calibrate, --size or --bpw", flag);
  }
  chunks = chunks_.value_or(options.effort.chunks);
  if (chunks < 2 || chunks > 4096) throw UsageError("--chunks takes a number from 2 to 4096");
}

}  // namespace infer::cli
