// Conversations with a model: typed requests in, typed events out.
// Thinking and tool calls arrive apart from the answer, in whatever syntax the model writes them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "infer/engine.h"
#include "infer/model.h"
#include "infer/sampling.h"

namespace infer {

enum class Role { system, user, assistant, tool };

struct Text {
  std::string text;
};

struct Thinking {
  std::string text;
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  ///< a JSON object
};

/// In a message from the user or a tool.
struct Image {
  std::string bytes;  ///< of a JPEG, PNG or WebP file
};

/// The first part of a message with the role `tool`. Images and more texts may follow it.
struct ToolResult {
  std::string call_id;
  std::string text;
};

using MessagePart = std::variant<Text, Thinking, ToolCall, ToolResult, Image>;

struct ChatMessage {
  Role role = Role::user;
  std::vector<MessagePart> parts;
  std::string template_keys;  ///< a JSON object of further keys that the chat template may read, such as `name`

  /// Each joins the parts of its kind with line ends. A result counts as text.
  std::string text() const;
  std::string thinking() const;
  std::vector<ToolCall> calls() const;
};

/// A function that the model may call.
struct Tool {
  std::string name;
  std::string description;
  std::string parameters;  ///< a JSON Schema; empty if it takes none
  /// Arguments are always held to the schema. Where a part of it cannot be enforced, any JSON may stand there, but a
  /// strict function never writes that part.
  bool is_strict = false;
  std::string definition;  ///< if not empty, the JSON that the chat template gets in place of the above
  bool is_listed = true;   ///< if not, the chat template does not get it, and a message should describe it
};

struct ToolChoice {
  bool is_required = false;  ///< the answer must be a call
  std::string only;          ///< if not empty, no other function may be called
  bool allows_several = true;
};

/// The form of an answer's text. The model does not see it.
struct AnswerFormat {
  enum class Kind { free, json_schema, grammar, regex };

  Kind kind = Kind::free;
  std::string source;  ///< a grammar is in llama.cpp's GBNF, and a regex has the syntax of a schema's `pattern`

  bool operator==(const AnswerFormat&) const = default;
};

/// Ends an answer at the start of a line.
struct LineLimits {
  size_t least_indent = 0;        ///< a later line that starts with fewer spaces and tabs is left out
  std::optional<double> seconds;  ///< from the first token; no line starts after that
};

/// A gap in a file, for a model that was trained to fill in the middle.
struct Infill {
  struct File {
    std::string name;
    std::string text;
  };

  std::string prefix;
  std::string suffix;
  std::vector<File> files;  ///< others, as context
  LineLimits limits;
};

struct ChatRequest {
  std::vector<ChatMessage> messages;
  std::vector<Tool> tools;
  ToolChoice tool_choice;
  AnswerFormat format;

  Sampling sampling;
  size_t max_tokens = std::numeric_limits<size_t>::max();  ///< thinking included
  std::vector<std::string> stop;                           ///< the answer's text ends before the first of these
  bool ignore_eos = false;
  size_t choices = 1;  ///< answers to give; the seed of each is 2³² above that of the one before
  /// Asks for each token's log-probability, with this many of the likeliest tokens.
  std::optional<size_t> logprobs;
  bool scores_prompt = false;  ///< gives a PromptToken for each token of the prompt but the first

  /// Whether the model thinks. Default: as its chat template has it.
  std::optional<bool> thinks;
  /// After this many tokens, the thinking is closed and the answer follows.
  std::optional<size_t> reasoning_budget;
  /// Whether the answer goes on with the last message. Default: if that is the assistant's, and has no calls.
  std::optional<bool> continues;
  std::string variables;         ///< a JSON object of template variables, which override those of the ChatOptions
  std::optional<int64_t> clock;  ///< what the template takes for the time, in seconds since 1970

  /// In place of messages, these tokens are continued without a template. All that follows is then Text.
  std::optional<std::vector<Token>> prompt;
  bool splits_prompts_thinking = false;  ///< with `prompt`, report its thinking as Thinking and not as Text
  /// In place of messages or a prompt. The answer is the Text that belongs in the gap.
  std::optional<Infill> infill;

  // As in Request.
  std::vector<float> adapter_scales;
  std::string cache_salt;
  std::function<void(size_t position, std::span<const float> logits)> on_logits;
};

struct CallStart {
  std::string id;
  std::string name;
};

/// A piece of the JSON object for the call that started last.
struct CallArguments {
  std::string text;
};

struct Logprob {
  Token token;
  float logprob;  ///< in the model's own distribution
};

/// It comes before the events that its text gives rise to, and those may lag behind.
struct NewToken {
  Token token;
  bool is_end = false;  ///< it ends the answer, and has no text
  float logprob = 0;    ///< if it was asked for
  std::vector<Logprob> likeliest;
};

/// How likely a token of the prompt was. These come before all other events of a choice.
struct PromptToken {
  NewToken scored;
};

enum class Ending {
  stop,        ///< at an end token or a stop string
  tool_calls,  ///< the same, after one or more calls
  length,      ///< at max_tokens, or with the context full
  cancelled,
  failed,
  out_of_memory,  ///< the same request may succeed later
};

struct ChatUsage {
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;  ///< of those
  size_t answer_tokens = 0;
  size_t decoded_tokens = 0;   ///< of those, all but the first step's, which come with the prompt
  size_t thinking_tokens = 0;  ///< of the answer's
  double prefill_seconds = 0;
  double decode_seconds = 0;
};

/// The last event of each choice.
struct End {
  Ending ending = Ending::cancelled;
  ChatUsage usage;
  std::string error;        ///< for `failed` and `out_of_memory`
  bool is_last = false;     ///< of its request
  std::string stop_string;  ///< if one has ended it
};

struct ChatEvent {
  /// Thinking and Text are pieces, each of them valid UTF-8.
  using What = std::variant<Thinking, Text, CallStart, CallArguments, NewToken, PromptToken, End>;

  uint64_t request;
  size_t choice;
  What what;
};

/// The events of one choice, put together.
struct ChatAnswer {
  ChatMessage message = {Role::assistant};
  std::vector<NewToken> tokens;
  End end;

  void add(const ChatEvent& event);
};

namespace chat {
struct Plan;
}  // namespace chat

/// A request that is checked, rendered and compiled. It is cheap to copy, and is for the Chat that made it.
class PreparedRequest {
 public:
  const std::vector<Token>& prompt() const;
  size_t choices() const;
  /// One for each function whose schema cannot be enforced as a whole.
  const std::vector<std::string>& warnings() const;
  /// About the memory that it takes while it runs, without its constraint and its KV cache.
  size_t bytes() const;

 private:
  friend class Chat;
  explicit PreparedRequest(std::shared_ptr<const chat::Plan> plan) : plan_(std::move(plan)) {}

  std::shared_ptr<const chat::Plan> plan_;
};

/// Answers any number of requests at once. Any threads may call its const methods; the others are for one at a time.
class Chat {
 public:
  explicit Chat(const Model& model, const EngineOptions& engine = {}, const ChatOptions& options = {});
  Chat(Chat&&) noexcept;
  Chat& operator=(Chat&&) noexcept;
  ~Chat();

  /// Gives the first choice of one request, while no other runs, and throws if it fails. Setting `stop` cancels it.
  ChatAnswer answer(const PreparedRequest& request, const std::function<void(const ChatEvent&)>& on_event = {},
                    const std::atomic<bool>* stop = nullptr);
  ChatAnswer answer(const ChatRequest& request, const std::function<void(const ChatEvent&)>& on_event = {},
                    const std::atomic<bool>* stop = nullptr) {
    return answer(prepare(request), on_event, stop);
  }

  /// The part of a request's work that needs no engine. Throws if the request is bad.
  PreparedRequest prepare(const ChatRequest& request) const;
  /// Queues a request, and returns the number that its events carry. Throws if it could never run.
  uint64_t submit(const PreparedRequest& request);
  /// Drops a request without further events.
  void cancel(uint64_t request);
  bool idle() const;
  /// As Engine::step().
  std::span<const ChatEvent> step(const std::atomic<bool>* abandon = nullptr);

  /// Whether the chat template uses this variable. Throws if there is no template, or if it is not valid.
  bool template_reads(std::string_view variable) const;
  /// As in Engine.
  const EngineOptions& options() const;
  void interleave(size_t prompt_tokens);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace infer
