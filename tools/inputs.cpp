#include "tools/inputs.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "base/utf8.h"
#include "tools/console.h"

namespace infer::cli {
namespace {

bool confirm_download(std::string_view name, uint64_t bytes) {
  constexpr uint64_t kWorthAsking = 5'000'000'000;
  if (bytes <= kWorthAsking || isatty(STDIN_FILENO) == 0 || isatty(STDERR_FILENO) == 0) {
    log::info("downloading {} ({})", name, human_bytes(bytes));
    return true;
  }
  std::fputs(str("Download {} ({})? [y/N] ", printable(name), human_bytes(bytes)).c_str(), stderr);
  char answer[64] = {};
  const bool answered = std::fgets(answer, sizeof answer, stdin) != nullptr;
  check_interrupt();
  return answered && std::tolower(answer[0]) == 'y';
}

std::string unescaped(std::string_view text) {
  constexpr std::string_view kLetters = "nrt\\\"'";
  constexpr std::string_view kMeanings = "\n\r\t\\\"'";
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view next = text[i] == '\\' ? text.substr(i + 1, 3) : std::string_view();
    const auto is_hex = [&](size_t at) { return std::isxdigit(static_cast<unsigned char>(next[at])) != 0; };
    if (!next.empty() && kLetters.find(next[0]) != std::string_view::npos) {
      result += kMeanings[kLetters.find(text[++i])];
    } else if (next.size() == 3 && next[0] == 'x' && is_hex(1) && is_hex(2)) {
      result += static_cast<char>(std::stoi(std::string(next.substr(1)), nullptr, 16));
      i += 3;
    } else {
      result += text[i];
    }
  }
  return result;
}

bool piped_text_is_waiting() {
  int bytes = 0;
  return isatty(STDIN_FILENO) == 0 && ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

}  // namespace

uint64_t parse_size(std::string_view flag, const std::string& text) {
  char* end = nullptr;
  double bytes = std::strtod(text.c_str(), &end);
  std::string unit = lower_case(end);
  std::erase(unit, ' ');
  if (unit.ends_with('b')) unit.pop_back();
  const size_t power = unit.empty() ? 0 : std::string_view(" kmgt").find(unit[0]);
  const bool known = power != std::string_view::npos && (unit.size() < 2 || unit.substr(1) == "i");
  for (size_t i = 0; known && i < power; ++i) bytes *= unit.size() == 2 ? 1024 : 1000;
  if (!known || !(bytes >= 1 && bytes < 1e19))
    throw UsageError("{} takes a size such as 4GB, not {}", flag, quote(text));
  return static_cast<uint64_t>(bytes);
}

void add_model_flag(Flags& flags, std::string& model) {
  flags.add("-m,--model,-hf MODEL", model,
            "A GGUF file, a model folder, org/repo[:QUANT], ollama:NAME, or a name from `infer list`");
}

std::string fetch_model(const std::string& model, hub::Options options) {
  if (model.empty()) throw UsageError("no model was given; name one with -m, or see `infer list`");
  ProgressBar bar(ProgressBar::Unit::bytes);
  options.progress = bar.callback();
  options.confirm = confirm_download;
  return hub::resolve(model, options);
}

void add_machine_flags(Flags& flags, EngineOptions& options) {
  flags.group("Machine");
  flags.add("-t,--threads N", options.threads, "Default: the physical cores");
  flags.add("-b,--batch-size N", options.batch_size, "Tokens in a step (512)");
  flags.add("--device auto|cpu|reference|cuda|vulkan|metal", options.device,
            "Or one from `infer devices`, such as cuda:1");
  flags.add_choice("--isa auto|portable|avx2|avx512|neon|neon-i8mm", options.isa, "See `infer devices`");
  flags.add_reader("--cache-type,-ctk,-ctv f16|q8_0|f32", "How keys and values are both kept (f16)",
                   [&options, given = std::make_shared<bool>()](auto /*flag*/, const std::string& text) {
                     if (std::exchange(*given, true) && options.cache_type != lower_case(text)) {
                       throw UsageError("keys and values share one cache type, so give only one");
                     }
                     options.cache_type = lower_case(text);
                   });
  flags.add_reader("--gpu-layers,--n-gpu-layers,-ngl N", "Layers to put on a GPU. Default: as many as fit",
                   [&options](auto flag, const std::string& text) {
                     int layers = 0;
                     parse_value(flag, text, layers);
                     options.gpu_layers = layers < 0 ? std::nullopt : std::optional<size_t>(layers);
                   });
  flags.add("--cpu-moe,-cmoe", options.cpu_experts, "Keep the experts on the CPU, and put the rest on the GPU");
  flags.add_reader("--cache-size SIZE",
                   "The most for the cache, such as 4GB. Default: half of what is free, or a GPU's rest",
                   [&options](auto flag, const std::string& text) { options.cache_size = parse_size(flag, text); });
}

std::string backend_name(const EngineOptions& resolved) {
  return resolved.device == "cpu" ? str("cpu ({})", resolved.isa) : resolved.device;
}

std::string read_prose(const std::string& path) {
  TextReader reader(path, TextReader::Form::prose);
  std::string text = reader.read_rest();
  if (!utf8::is_valid(text))
    log::warning("{} is not UTF-8, so the model may misread it; save it as UTF-8", reader.name());
  return text;
}

std::string_view as_message(std::string_view text) {
  return text.substr(0, text.find('\n', text.find_last_not_of(kBlanks) + 1));
}

std::string with_file(std::string_view text, std::string_view file) { return str("{}\n\n{}", text, file); }

PromptFlags::PromptFlags(Flags& flags) {
  flags.add("-p,--prompt TEXT", prompt_, "The text. Without -p and -f, it is read from a pipe");
  flags.add("-f,--file FILE", file_, "A file, or - for stdin. It follows -p after a blank line");
  flags.add("-e,--escape", escapes_, R"(Turn \n, \r, \t, \\, \", \' and \xNN in flags' text into those characters)");
}

std::string PromptFlags::escaped(const std::string& text) const { return escapes_ ? unescaped(text) : text; }

bool PromptFlags::is_absent() const { return !prompt_ && !file_ && isatty(STDIN_FILENO) != 0; }

std::string PromptFlags::text(std::string (*read)(const std::string& path)) const {
  if (!prompt_) {
    if (is_absent()) throw UsageError("no text was given; use -p TEXT or -f FILE");
    return read(file_.value_or("-"));
  }
  std::string text = escaped(*prompt_);
  if (file_) return with_file(text, read(*file_));
  if (piped_text_is_waiting()) log::info("note: the piped text is not read; add `-f -` to put it after the prompt");
  return text;
}

}  // namespace infer::cli
