#include "tools/flags/prompt_flags.h"

#include <cctype>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/strings.h"

namespace infer::cli {
namespace {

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

/// From a pipe or a file. nohup leaves a device there that cannot be read.
bool stdin_is_redirected() {
  const FileStatus status = standard(Stream::in).status();
  return status.exists() && status.kind != FileStatus::Kind::device;
}

}  // namespace

std::string_view as_message(std::string_view text) {
  return text.substr(0, text.find('\n', text.find_last_not_of(kBlanks) + 1));
}

std::string with_file(std::string_view text, std::string_view file) { return str("{}\n\n{}", text, file); }

void add_image_flag(Flags& flags, std::vector<std::string>& paths) {
  flags.add("--image FILE", paths, "A JPEG, PNG or WebP image, which goes before the text. Repeatable");
}

PromptFlags::PromptFlags(Flags& flags) {
  flags.add("-p,--prompt TEXT", prompt_, "The text. Without -p and -f, it is read from a pipe");
  flags.add("-f,--file FILE", file_, "A file, or - for stdin. It follows -p after a blank line");
  add_encoding_flag(flags, encoding_);
  flags.add("-e,--escape", escapes_, R"(Turn \n, \r, \t, \\, \", \' and \xNN in flags' text into those characters)");
  flags.add("--no-escape", keeps_backslashes_, "");
  flags.hide();
  flags.add_text(words_);
}

std::string PromptFlags::escaped(const std::string& text) const {
  return escapes_ && !keeps_backslashes_ ? unescaped(text) : text;
}

bool PromptFlags::is_absent() const { return !prompt_ && !words_ && !file_ && standard(Stream::in).is_terminal(); }

std::optional<std::string> PromptFlags::given_text(ReadText read) const {
  const std::optional<std::string>& typed = prompt_ ? prompt_ : words_;
  if (!typed) return file_ ? std::optional(read(*file_, encoding_)) : std::nullopt;
  return file_ ? with_file(escaped(*typed), read(*file_, encoding_)) : escaped(*typed);
}

std::string PromptFlags::text(ReadText read) const {
  if (is_absent()) throw UsageError("no text was given; use -p TEXT or -f FILE");
  const std::optional<std::string> given = given_text(read);
  if (!given) return read("-", encoding_);
  if (words_ && stdin_is_redirected()) {
    // As in Ollama: first the piped text, then a space. After -f -, nothing is left of it.
    const std::string piped = read("-", encoding_);
    return piped.empty() ? *given : str("{} {}", piped, *given);
  }
  if (!file_ && standard(Stream::in).has_unread_bytes())
    log::info("note: the piped text is not read; add `-f -` to put it after the prompt");
  return *given;
}

std::optional<std::string> PromptFlags::first_message() const {
  std::optional<std::string> message = given_text(read_prose);
  if (file_) message->resize(as_message(*message).size());
  return message;
}

}  // namespace infer::cli
