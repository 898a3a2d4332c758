// The chat, driven through a pseudo-terminal.
#include <gmock/gmock.h>

#include <csignal>
#include <regex>
#include <thread>

#include "tests/tools/program.h"
#include "tests/tools/pseudo_terminal.h"

namespace infer::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Chat : public Program {
 protected:
  /// Allows only letters, so that an answer tokenizes as it was generated.
  static std::string letters_only() {
    std::string flags = "-m $M/qwen3.gguf -s 3 -n 10 ";
    for (int token = 69; token < 80; ++token) flags += str("-l {}+100 ", token);
    return flags;
  }

  void start(const std::string& flags = "", const std::string& command = "exec infer chat") {
    terminal_.emplace(
        script_for(str("export XDG_STATE_HOME=$PWD HOME=$PWD; {} {} {}", command, letters_only(), flags)));
    terminal_->wait_for("> ");
  }

  /// All that is shown from Enter to the next prompt.
  std::string enter(std::string_view keys) {
    terminal_->type(str("{}\r", keys));
    return terminal_->wait_for("\n> ");
  }

  Json saved() {
    enter("/save chat.json");
    return read_json(scratch_ / "chat.json");
  }

  std::vector<std::string> said(const char* role = "user") {
    const Json chat = saved();
    std::vector<std::string> texts;
    for (const Json& message : chat["messages"]) {
      if (message["role"] == role) texts.push_back(message["content"]);
    }
    return texts;
  }

  /// Expects the last answer to be what a new process makes of the history before it.
  void expect_fresh_answer(const std::string& flags = "") {
    Json messages = saved()["messages"];
    const Json last = messages.back();
    messages.erase(messages.size() - 1);
    scratch_.write("in.jsonl", dump_json({{"messages", messages}}));
    EXPECT_EQ(parse_json(shell("infer batch -i in.jsonl " + letters_only() + flags).out, "out")["text"],
              last["content"]);
  }

  static int tokens_read(const std::string& shown) {
    std::smatch match;
    return std::regex_search(shown, match, std::regex("read (\\d+) new token")) ? std::stoi(match[1]) : -1;
  }

  std::optional<PseudoTerminal> terminal_;
};

TEST_F(Chat, ATurnReadsOnlyWhatIsNewAndGivesAFreshAnswer) {
  start("", "exec infer");
  std::vector<int> read;
  read.reserve(10);
  for (int turn = 0; turn < 10; ++turn) read.push_back(tokens_read(enter(str("q{}", turn))));
  EXPECT_EQ(read[9], read[1]);
  EXPECT_EQ(read[9], read[0] + 3);  // the last token of the answer, its end, and a line end
  EXPECT_THAT(enter("/stats"), HasSubstr("turns    10"));
  expect_fresh_answer();
}

TEST_F(Chat, AnImageGoesWithTheNextMessageAndIsSaved) {
  const std::string seeing = "-m $M/../seeing/mistral3";
  start(seeing);
  EXPECT_THAT(enter("/image absent.png"), HasSubstr("absent.png"));
  shell("cp $M/../pictures/wide.png 'a (1).png'");
  enter(R"(/image a\ \(1\).png)");
  EXPECT_GT(tokens_read(enter("What is it?")), 50);
  EXPECT_LT(tokens_read(enter("Why?")), 30);
  const Json parts = saved()["messages"][0]["content"];
  EXPECT_THAT(parts[0]["image_url"]["url"].get<std::string>(), ::testing::StartsWith("data:image/png;base64,iVBOR"));
  expect_fresh_answer(seeing);
}

TEST_F(Chat, FollowsATemplateThatRewritesTheHistory) {
  scratch_.write("t.jinja", "{% for m in messages %}{{ m.content if loop.last else m.content|upper }}.{% endfor %}");
  start("--chat-template-file t.jinja");
  for (const char* text : {"one", "two", "three"}) enter(text);
  expect_fresh_answer("--chat-template-file t.jinja");
}

TEST_F(Chat, CanStartWithAMessage) {
  for (const char* command : {"exec infer chat -p /first", "exec infer -cnv -p /first"}) {
    start("", command);
    enter("second");
    EXPECT_THAT(said(), ElementsAre("/first", "second"));
  }
  PseudoTerminal single_turn(script_for("infer -cnv -st -p first " + letters_only()));
  EXPECT_EQ(single_turn.wait_for_exit(), 0);
  EXPECT_EQ(shell("printf 'second\\n/save chat.json' | infer chat $M/qwen3.gguf first -n 1").status, 0);
  const Json messages = read_json(scratch_ / "chat.json")["messages"];
  EXPECT_EQ(messages[0]["content"], "first");
  EXPECT_EQ(messages[2]["content"], "second");
}

TEST_F(Chat, TakesOllamasCommands) {
  start();
  for (const char* command : {"/set system Be brief.", "/set nothink", "/set parameter num_predict 3", "x"})
    enter(command);
  EXPECT_THAT(said("system"), ElementsAre("Be brief."));
  EXPECT_THAT(enter("/think"), HasSubstr("Thinking is off"));
  expect_fresh_answer("--reasoning off -n 3");
  EXPECT_THAT(enter("/set parameter num_ctx 4096"), HasSubstr("with -c"));
}

TEST_F(Chat, HiddenThinkingIsStillSaved) {
  scratch_.write("t.jinja", "{{ messages[-1].content }}<think>\n");
  const Result result = shell(
      "echo /save chat.json | infer chat $M/qwen3.gguf x -n 2 -l 258+1000 --chat-template-file t.jinja "
      "--hide-thinking");
  EXPECT_EQ(result.out, "");
  EXPECT_EQ(read_json(scratch_ / "chat.json")["messages"][1]["reasoning_content"], "the the");
}

TEST_F(Chat, EditsAccentsAndWideCharacters) {
  start();
  terminal_->type("é日本語x");
  terminal_->wait_for_row("> é日本語x", 10);
  terminal_->type("\x1b[D\x1b[D\x7f");
  terminal_->wait_for_row("> é日語x", 5);
  terminal_->type("\x01\x1b[3~ü");
  terminal_->wait_for_row("> ü日語x", 3);
  enter("");
  enter("\x1b[A!");
  EXPECT_THAT(said(), ElementsAre("ü日語x", "ü日語x!"));

  start();  // history outlives the process
  enter("\x1b[A\x1b[A");
  EXPECT_THAT(said(), ElementsAre("ü日語x!"));
}

TEST_F(Chat, KeepsAnAccentWithItsLetterAndWrapsWideCharacters) {
  start();
  terminal_->type("ae\u0301o\u0301\x1b[D\x7f");
  terminal_->wait_for_row("> ao\u0301", 3);
  terminal_->type("\x1b[C" + std::string(75, 'x') + "日本");
  terminal_->wait_for_row("日本", 4);
  terminal_->type("\x01\x1b[3~\x05");
  terminal_->wait_for_row("本", 2);
  EXPECT_EQ(terminal_->row(-1), "> o\u0301" + std::string(75, 'x') + "日");
  enter("");
  terminal_->type("\x12xxx");  // a search of the history
  terminal_->wait_for("bck:xxx");
}

TEST_F(Chat, TakesSeveralLines) {
  start();
  enter("\x1b[200~a\r\tb\r\n/exit\n\x1b[201~c");
  enter("d\\\re");
  enter("f\x1b\rg");
  enter("\"\"\"\rh\\\r\ri\r\"\"\"");
  enter("/usr/bin");
  EXPECT_THAT(said(), ElementsAre("a\n\tb\n/exit\nc", "d\ne", "f\ng", "h\\\n\ni", "/usr/bin"));
}

TEST_F(Chat, APasteIsNeverSyntax) {
  start();
  const std::vector<std::string> pastes = {"/system is a folder\nWhat is in it?", "\"\"\"A\"\"\"\nx\n\"\"\"B\"\"\"",
                                           "\"\"\"open\nx", "dir C:\\"};
  for (const std::string& paste : pastes) enter("\x1b[200~" + paste + "\x1b[201~");
  EXPECT_EQ(said(), pastes);
}

TEST_F(Chat, SharesItsHistoryFileAndSparesAnyOther) {
  start();
  scratch_.write("infer/history", "_HiStOrY_V2_\nelsewhere\n");
  enter("here");
  EXPECT_EQ(read_file(scratch_ / "infer/history"), "_HiStOrY_V2_\nelsewhere\nhere\n");
  scratch_.write("infer/history", "my notes\n");
  enter("again");
  EXPECT_EQ(read_file(scratch_ / "infer/history"), "my notes\n");
}

TEST_F(Chat, UndoAfterAnErrorTakesBackOnlyThatMessage) {
  start();
  enter("good");
  EXPECT_THAT(enter(std::string(600, 'x')), HasSubstr("error: "));
  enter("/undo");
  EXPECT_THAT(said(), ElementsAre("good"));
}

TEST_F(Chat, TakesALongPasteWhole) {
  std::string text;
  for (int line = 0; line < 600; ++line) text += str("line {} 語\n", line);
  start("-c 20000");
  terminal_->type("\x1b[200~" + text + "\x1b[201~end\r");
  terminal_->wait_for("; context");
  terminal_->wait_for("> ");
  EXPECT_THAT(said(), ElementsAre(text + "end"));
}

TEST_F(Chat, CtrlCStopsAnAnswerAndKeepsTheChat) {
  start("-n -1 -c 1000000 -l 70+1000");
  terminal_->type("first\r");
  terminal_->wait_for("gggg");
  terminal_->type("\x03");
  EXPECT_THAT(terminal_->wait_for("\n> "), HasSubstr("stopped;"));
  terminal_->type("dropped");
  terminal_->wait_for("dropped");
  terminal_->type("\x03");
  terminal_->wait_for("\n> ");
  EXPECT_THAT(said(), ElementsAre("first"));
  EXPECT_THAT(said("assistant"), ElementsAre(HasSubstr("gggg")));
}

TEST_F(Chat, CtrlCStopsALongPrefill) {
  scratch_.write("long.txt", std::string(900'000, 'x'));  // hours of work, in steps of minutes
  start("-c 1000000 -b 65536 -t 1 --isa portable");
  enter("/file long.txt");
  terminal_->type("Sum up:\r");
  terminal_->wait_for("\n");
  std::this_thread::sleep_for(std::chrono::seconds(2));  // into the step, which outlasts the terminal's patience
  terminal_->type("\x03");
  EXPECT_THAT(terminal_->wait_for("\n> "), HasSubstr("Stopped before an answer"));
  enter("short");
  EXPECT_THAT(said(), ElementsAre("short"));
  expect_fresh_answer();
}

TEST_F(Chat, AlwaysRestoresTheTerminal) {
  for (const char* keys : {"\x04", "/exit\r"}) {
    start();
    EXPECT_FALSE(terminal_->is_restored());
    terminal_->type(keys);
    EXPECT_EQ(terminal_->wait_for_exit(), 0);
    EXPECT_TRUE(terminal_->is_restored());
  }
  for (const int signal : {SIGTERM, SIGHUP, SIGQUIT, SIGSEGV}) {
    for (const bool while_answering : {false, true}) {
      start("-n -1 -c 1000000 -l 70+1000", "ulimit -c 0; exec infer chat");
      terminal_->type(while_answering ? "x\r" : "gggg");
      terminal_->wait_for("gggg");
      terminal_->signal(signal);
      EXPECT_EQ(terminal_->wait_for_exit(), 128 + signal);
      EXPECT_TRUE(terminal_->is_restored()) << signal;
    }
  }
}

TEST_F(Chat, CtrlZHandsTheTerminalBack) {
  start("; echo paused; read -r; fg", "set -m; infer chat");
  terminal_->type("ab");
  terminal_->wait_for("ab");
  terminal_->type("\x1a");
  terminal_->wait_for("paused");
  EXPECT_TRUE(terminal_->is_restored());
  terminal_->type("\r");
  terminal_->wait_for("> ab");
  enter("c");
  EXPECT_THAT(said(), ElementsAre("abc"));
}

TEST_F(Chat, AFullContextDropsOldTurnsDownToHalf) {
  start("-c 300 --system 'Be brief.'");
  std::string shown;
  int turns = 0;
  while (turns < 20 && shown.find("context is full") == std::string::npos) shown = enter(str("question {}", turns++));
  EXPECT_THAT(shown, HasSubstr("turns are dropped; the system prompt is kept"));
  std::smatch match;
  ASSERT_TRUE(std::regex_search(shown, match, std::regex("context (\\d+) of 300")));
  EXPECT_LE(std::stoi(match[1]), 150 + 10);
  EXPECT_GT(std::stoi(match[1]), 150 - 45);
  const Json chat = saved();
  EXPECT_EQ(chat["messages"][0]["content"], "Be brief.");
  EXPECT_EQ(chat["messages"][1]["role"], "user");
  EXPECT_EQ(chat["messages"].size() + chat["dropped"].size(), 1 + 2 * turns);
  expect_fresh_answer();

  EXPECT_THAT(enter(std::string(300, 'x')), HasSubstr("but the context holds 300"));
  EXPECT_EQ(saved(), chat);
  enter("/clear");
  enter("/load chat.json");
  EXPECT_EQ(saved(), chat);
}

TEST_F(Chat, CommandsChangeTheConversation) {
  scratch_.write("my notes.txt", "\xef\xbb\xbfn1\r\nn2\r\n");
  start();
  enter("/system Be kind.");
  EXPECT_THAT(enter("/system"), HasSubstr("Be kind."));
  enter("/file '~/my notes.txt'");
  enter("one");
  enter("two");
  const std::vector<std::string> answers = said("assistant");
  enter("/retry");
  EXPECT_THAT(said("assistant"), ElementsAre(answers[0], Not(answers[1])));
  expect_fresh_answer("-s 4");
  enter("/undo");
  EXPECT_THAT(said(), ElementsAre("one\n\nFile: my notes.txt\n\nn1\nn2"));

  enter("/set temp 0.1");
  enter("/set max-tokens=30");
  enter("/think off");
  enter("three");
  expect_fresh_answer("--temp 0.1 -n 30 --reasoning off");
  EXPECT_THAT(enter("/set"), HasSubstr("temperature         0.1"));
  enter("/clear");
  EXPECT_EQ(saved()["messages"], Json::parse(R"([{"role": "system", "content": "Be kind."}])"));
}

TEST_F(Chat, AWrongCommandIsOneLineAndLosesNothing) {
  scratch_.write("notes", "mine");
  scratch_.write("newer.json", R"({"version": 2, "messages": []})");
  scratch_.write("quoted.json", R"({"version": "1", "messages": []})");
  start();
  enter("one");
  for (const auto& [command, cause] : {std::pair{"/nope", "no command /nope"},
                                       {"/set top_p 7", "top-p"},
                                       {"/set x 1", "no setting"},
                                       {"/sav x", "did you mean /save?"},
                                       {"/set topk 1", "did you mean top_k?"},
                                       {"/set top_k many", "whole number"},
                                       {"/think hard", "on, off"},
                                       {"/undo 2", "takes nothing"},
                                       {"/file absent", "cannot open"},
                                       {"/save", "needs a path"},
                                       {"/save notes", "not a saved chat"},
                                       {"/save no/such", "cannot write"},
                                       {"/load notes", "notes"},
                                       {"/load quoted.json", R"(must be the number 1, not "1")"},
                                       {"/load newer.json", "version 2"}}) {
    EXPECT_THAT(enter(command), AllOf(HasSubstr("\nerror: "), HasSubstr(cause)));
  }
  EXPECT_THAT(said(), ElementsAre("one"));
  EXPECT_EQ(read_file(scratch_ / "notes"), "mine");
}

TEST_F(Chat, CompletesCommands) {
  scratch_.write("folder/été.txt", "x");
  start();
  terminal_->type("/fi\tfo\t\t");
  terminal_->wait_for_row("> /file folder/été.txt", 22);
  terminal_->type("\x15/s\t");
  terminal_->wait_for("/system  /set  /save  /stats");
  terminal_->type("e\ttem\t");
  terminal_->wait_for_row("> /set temperature", 19);
  terminal_->type("\x15/help\r");
  const std::string help = terminal_->wait_for("Ctrl-D leaves");
  for (const char* name :
       {"help", "system", "set", "think", "retry", "undo", "clear", "file", "save", "load", "stats", "exit"}) {
    EXPECT_THAT(help, HasSubstr(str("  /{} ", name)));
  }
}

TEST_F(Chat, LoadsAChatOfVersionOne) {
  const Json stored = Json::parse(R"({"version": 1, "model": "m", "messages": [{"role": "system", "content": "s"},
      {"role": "user", "content": "b"}, {"role": "assistant", "content": "B", "reasoning_content": "hm"}],
      "dropped": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "A"}]})");
  scratch_.write("old.json", dump_json(stored));
  start();
  enter("/load old.json");
  EXPECT_EQ(saved()["messages"], stored["messages"]);
  EXPECT_EQ(saved()["dropped"], stored["dropped"]);
}

TEST_F(Chat, DimsThinkingAndStylesOnlyWhereAllowed) {
  scratch_.write("t.jinja", "{{ messages[-1].content }}<think>\n");
  start("--chat-template-file t.jinja -l 70+1000");
  EXPECT_THAT(enter("x"), HasSubstr("\x1b[2mg\x1b[0m"));
  EXPECT_EQ(saved()["messages"][1]["reasoning_content"], "gggggggggg");
  start("--chat-template-file t.jinja -l 70+1000", "NO_COLOR=1 exec infer chat");
  EXPECT_THAT(enter("x"), AllOf(HasSubstr("<think>\r\ngggggggggg"), Not(HasSubstr("\x1b[2m"))));
  start("-l 215+1000");  // the byte ESC
  EXPECT_THAT(enter("x"), HasSubstr("\ufffd\ufffd"));
}

TEST_F(Chat, BreaksLinesBetweenWords) {
  start(R"(-n 400 --grammar 'root ::= ("abcdefg "){29} "end"')");
  const std::string shown = enter("x");
  EXPECT_THAT(shown, HasSubstr("abcdefg\r\nabcdefg"));
  EXPECT_FALSE(std::regex_search(shown, std::regex("(abcdefg ){10}")));
  EXPECT_EQ(said("assistant").at(0).size(), 29 * 8 + 3) << "the saved answer has no breaks";
  EXPECT_THAT(said("assistant").at(0), Not(HasSubstr("\n")));
}

TEST_F(Chat, GoesOnWithAnotherModel) {
  start();
  enter("/set max_tokens 4");
  enter("one");
  EXPECT_THAT(enter("/model"), HasSubstr("qwen3.gguf"));
  EXPECT_THAT(enter("/model " + fixture("models/gpt2.gguf")), HasSubstr("no chat template"));
  EXPECT_THAT(enter("/model"), HasSubstr("qwen3.gguf"));
  enter("/model " + fixture("models/llama"));
  enter("two");
  EXPECT_THAT(said(), ElementsAre("one", "two"));
  EXPECT_EQ(saved()["model"], fixture("models/llama"));
  expect_fresh_answer("-m $M/llama -n 4");
}

TEST_F(Chat, RunsAScriptFromAPipe) {
  const std::string chat = " | infer chat -m $M/qwen3.gguf -n 2 -l 70+1000";
  const Result result = shell(R"(printf 'one\\\r\ntwo\r\n\r\nthree\r\n/save chat.json')" + chat);
  EXPECT_EQ(result.out, "gg\ngg\n");
  EXPECT_EQ(read_json(scratch_ / "chat.json")["messages"][0]["content"], "one\ntwo");
  expect_error("echo /nope" + chat, 2, "no command");
  expect_error("infer chat -m $M/gpt2.gguf", 1, "--chat-template-file");
}

TEST_F(Chat, ABatchShowsItsProgress) {
  shell("seq 1000000 > in.txt");
  terminal_.emplace(script_for("exec infer batch -m $M/qwen3.gguf -n 8 -i in.txt -o out"));
  EXPECT_THAT(terminal_->wait_for(" left"), AllOf(HasSubstr("tokens/s ["), HasSubstr(" of 1000000, ")));
  terminal_->type("\x03");
  terminal_->wait_for("the same command resumes");
  EXPECT_EQ(terminal_->wait_for_exit(), 130);
}

}  // namespace
}  // namespace infer::test
