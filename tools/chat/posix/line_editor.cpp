#include "tools/chat/line_editor.h"

#include <histedit.h>
#include <langinfo.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/strings.h"
#include "base/terminal.h"
#include "base/utf8.h"
#include "base/variables.h"
#include "tools/chat/posix/line_view.h"
#include "tools/chat/typing.h"

namespace infer::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kHistoryEntries = 1000;
/// No keyboard sends this. It is bound to libedit's own way of ending a line, which has no other handle.
constexpr const wchar_t* kFinishKeys = L"\x1b[999~";

/// libedit and wcwidth go by the locale, and a chat is UTF-8 whatever that says.
void use_utf8_locale() {
  for (const char* name : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, name) != nullptr && std::string_view(nl_langinfo(CODESET)) == "UTF-8") return;
  }
}

/// Empty if history is not to be kept.
fs::path history_path() {
  if (const char* chosen = std::getenv("INFER_HISTORY")) return chosen;
  return user_file("XDG_STATE_HOME", ".local/state", "history");
}

using HistoryHandle = std::unique_ptr<History, void (*)(History*)>;

HistoryHandle new_history() {
  HistoryHandle made(history_init(), history_end);
  if (!made) throw std::bad_alloc();
  HistEvent event{};
  history(made.get(), &event, H_SETSIZE, kHistoryEntries);
  history(made.get(), &event, H_SETUNIQUE, 1);
  return made;
}

std::string narrow(std::wstring_view wide) {
  std::string text;
  for (const wchar_t code : wide) utf8::append(text, code);
  return text;
}

std::string common_start(const std::vector<std::string>& texts) {
  size_t length = texts[0].size();
  for (const std::string& text : texts)
    length = std::min<size_t>(length, std::ranges::mismatch(texts[0], text).in1 - texts[0].begin());
  while (!utf8::is_valid(std::string_view(texts[0]).substr(0, length))) --length;
  return texts[0].substr(0, length);
}

}  // namespace

class LineEditor::State {
 public:
  explicit State(Completer completer) : completer_(std::move(completer)) {
    use_utf8_locale();
    const int keys = standard(Stream::in).get();
    const int screen = standard(Terminal::screen()).get();
    if (unseen_) editor_.reset(el_init_fd("infer", stdin, unseen_.get(), unseen_.get(), keys, screen, screen));
    if (!editor_) throw Error("cannot start the line editor");
    HistEvent event{};
    history(history_.get(), &event, H_LOAD, history_path_.c_str());

    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_HIST, history, history_.get());
    el_set(
        editor, EL_GETCFN, +[](EditLine* from, wchar_t* code) { return of(from).read_character(*code); });
    // Between messages too, so that what is typed ahead stays out of the answer.
    el_set(editor, EL_SETTY, "-x", "-echo", "-icanon", nullptr);
    bind_keys();
    el_source(editor, nullptr);
  }

  std::optional<Entry> read() {
    pasted_start_.clear();
    pasted_end_ = 0;
    Terminal::interrupted() = gave_up_ = false;
    int count = 0;
    const wchar_t* entered = el_wgets(editor_.get(), &count);
    if (Terminal::interrupted()) return Entry{};
    if (entered == nullptr || count <= 0) {
      view_.finish(L"");
      return std::nullopt;
    }
    std::string text = narrow(entered);
    if (text.ends_with('\n')) text.pop_back();
    if (!trimmed(text).empty()) remember(text);
    return Entry{text, is_literal(text)};
  }

 private:
  bool is_literal(std::string_view text) const { return !pasted_start_.empty() && text.starts_with(pasted_start_); }

  static State& of(EditLine* editor) {
    void* state = nullptr;
    el_get(editor, EL_CLIENTDATA, &state);
    return *static_cast<State*>(state);
  }

  template <unsigned char (State::*Action)()>
  void add_action(const wchar_t* name) {
    el_wset(
        editor_.get(), EL_ADDFN, name, name, +[](EditLine* editor, wint_t /*key*/) { return (of(editor).*Action)(); });
  }

  void bind_keys() {
    add_action<&State::enter>(L"infer-enter");
    add_action<&State::break_line>(L"infer-break-line");
    add_action<&State::paste>(L"infer-paste");
    add_action<&State::complete>(L"infer-complete");
    add_action<&State::move_left>(L"infer-left");
    add_action<&State::move_right>(L"infer-right");
    add_action<&State::erase>(L"infer-erase");
    add_action<&State::clear_screen>(L"infer-clear");
    for (const auto& [key, action] : {std::pair{"^J", "infer-enter"},
                                      {"^M", "infer-enter"},
                                      {"\\e^J", "infer-break-line"},
                                      {"\\e^M", "infer-break-line"},
                                      {"\\e[200~", "infer-paste"},
                                      {"\\e[999~", "ed-newline"},
                                      {"^I", "infer-complete"},
                                      {"\\e[D", "infer-left"},
                                      {"\\eOD", "infer-left"},
                                      {"\\e[C", "infer-right"},
                                      {"\\eOC", "infer-right"},
                                      {"^?", "infer-erase"},
                                      {"^H", "infer-erase"},
                                      {"^L", "infer-clear"},
                                      {"^B", "infer-left"},
                                      {"^F", "infer-right"},
                                      {"\\e[1;3C", "em-next-word"},
                                      {"\\e[1;3D", "ed-prev-word"},
                                      {"\\e[2~", "ed-ignore"},
                                      {"\\e[5~", "ed-ignore"},
                                      {"\\e[6~", "ed-ignore"},
                                      {"^R", "em-inc-search-prev"},
                                      {"^U", "vi-kill-line-prev"},
                                      {"^W", "ed-delete-prev-word"},
                                      {"\\e[3~", "ed-delete-next-char"},
                                      {"\\e[1~", "ed-move-to-beg"},
                                      {"\\e[4~", "ed-move-to-end"},
                                      {"\\e[1;5C", "em-next-word"},
                                      {"\\e[1;5D", "ed-prev-word"}}) {
      el_set(editor_.get(), EL_BIND, key, action, nullptr);
    }
  }

  /// As libedit wants it: 1 for a character, 0 at the end, and -1 to give the line up.
  int read_character(wchar_t& code) {
    for (std::string bytes; !Terminal::interrupted();) {
      if (Terminal::was_continued()) view_.forget();
      if (line().empty() || !Terminal::has_input()) view_.draw(line(), cursor());
      const std::optional<int> byte = Terminal::read_byte();
      if (byte == EOF) return 0;
      if (!byte) continue;
      bytes += static_cast<char>(*byte);
      const utf8::Character first = utf8::first(bytes);
      if (first.cut_off) continue;
      // A malformed start is dropped, but not the byte that showed it to be so.
      code =
          static_cast<wchar_t>(first.length < bytes.size() ? utf8::first(bytes.substr(first.length)).code : first.code);
      return 1;
    }
    if (!std::exchange(gave_up_, true)) view_.finish(line(), "^C");
    return -1;
  }

  std::wstring_view line() const { return {el_wline(editor_.get())->buffer, el_wline(editor_.get())->lastchar}; }
  size_t cursor() const { return el_wline(editor_.get())->cursor - line().data(); }

  /// The length of the character before the cursor, with the accents that follow it.
  int length_before() const {
    size_t start = cursor();
    while (start > 0 && wcwidth(line()[--start]) == 0) continue;
    return static_cast<int>(cursor() - start);
  }

  unsigned char move_left() {
    el_cursor(editor_.get(), -length_before());
    return CC_CURSOR;
  }

  unsigned char move_right() {
    do {
      el_cursor(editor_.get(), 1);
    } while (cursor() < line().size() && wcwidth(line()[cursor()]) == 0);
    return CC_CURSOR;
  }

  unsigned char erase() {
    el_deletestr(editor_.get(), length_before());
    return CC_REFRESH;
  }

  unsigned char clear_screen() {
    if (Terminal::takes_escapes()) Terminal::write("\x1b[H\x1b[2J");
    view_.forget();
    return CC_NORM;
  }

  unsigned char insert(const std::string& text) {
    el_insertstr(editor_.get(), text.c_str());
    return CC_REFRESH;
  }

  unsigned char break_line() { return insert("\n"); }

  unsigned char enter() {
    const std::string text = narrow(line());
    el_cursor(editor_.get(), static_cast<int>(text.size()));
    const bool is_block = text.starts_with(kBlockQuotes) && !is_literal(text);
    if (!(is_block ? goes_on(text) : text.ends_with('\\') && line().size() != pasted_end_)) {
      view_.finish(line());
      el_wpush(editor_.get(), kFinishKeys);
      return CC_NORM;
    }
    if (!is_block) el_deletestr(editor_.get(), 1);  // the backslash
    return break_line();
  }

  unsigned char paste() {
    constexpr std::wstring_view kEnd = L"\x1b[201~";
    std::wstring pasted;
    for (wchar_t code = 0; !pasted.ends_with(kEnd); pasted += code) {
      if (read_character(code) != 1) return CC_NORM;
    }
    pasted.resize(pasted.size() - kEnd.size());
    std::wstring text;
    for (size_t i = 0; i < pasted.size(); ++i) {
      const auto ends_line = [&](size_t at) { return pasted[at] == '\r' || pasted[at] == '\n'; };
      if (pasted[i] != 0) text += ends_line(i) ? L'\n' : pasted[i];
      if (ends_line(i) && ends_line(i + 1) && pasted[i] != pasted[i + 1]) ++i;
    }
    if (const size_t end = text.find('\n'); cursor() == 0 && end < text.find_last_not_of('\n'))
      pasted_start_ = narrow(text.substr(0, end + 1));
    el_winsertstr(editor_.get(), text.c_str());
    pasted_end_ = cursor();
    return CC_REFRESH;
  }

  unsigned char complete() {
    const std::string start = narrow(line().substr(0, cursor()));
    if (!start.starts_with('/')) return insert("\t");
    const std::vector<std::string> choices = completer_(start);
    if (choices.empty()) return CC_NORM;
    if (const std::string common = common_start(choices); common.size() > start.size())
      return insert(common.substr(start.size()));
    if (choices.size() == 1) return CC_NORM;
    std::vector<std::string> words;
    words.reserve(choices.size());
    for (const std::string& choice : choices) words.push_back(printable(trimmed(choice.substr(start.rfind(' ') + 1))));
    view_.finish(line(), "\n" + join(words, "  "));
    return CC_NORM;
  }

  /// The file is read again first, since other chats add to it. One that cannot be written, or is something else, is
  /// passed over: history is a convenience.
  void remember(const std::string& text) {
    HistEvent event{};
    history(history_.get(), &event, H_ENTER, text.c_str());
    if (history_path_.empty()) return;
    std::error_code ignored;
    fs::create_directories(history_path_.parent_path(), ignored);
    const HistoryHandle stored = new_history();
    const bool is_new = !fs::exists(history_path_, ignored) || fs::is_empty(history_path_, ignored);
    if (history(stored.get(), &event, H_LOAD, history_path_.c_str()) < 0 && !is_new) return;
    history(stored.get(), &event, H_ENTER, text.c_str());
    history(stored.get(), &event, H_SAVE, history_path_.c_str());
  }

  Completer completer_;
  Terminal terminal_;
  LineView view_;
  std::string pasted_start_;  ///< the first line, if several were pasted at the start
  size_t pasted_end_ = 0;
  bool gave_up_ = false;  ///< the line, after Ctrl-C
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> unseen_{std::fopen("/dev/null", "we"),
                                                          std::fclose};  ///< takes libedit's drawing
  fs::path history_path_ = history_path();
  HistoryHandle history_ = new_history();
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, el_end};
};

LineEditor::LineEditor(const Completer& completer) : state_(std::make_unique<State>(completer)) {}

LineEditor::~LineEditor() = default;

std::optional<LineEditor::Entry> LineEditor::read() { return state_->read(); }

}  // namespace infer::cli
