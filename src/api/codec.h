// What every wire protocol has: a way from JSON to a ChatRequest, and one from that request's events back to JSON.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "api/adapter_choice.h"
#include "api/refusal.h"
#include "base/json.h"
#include "infer/chat.h"

namespace infer::api {

class ResponseStore;

/// What a body is read against.
struct RequestContext {
  const Model& model;
  /// A system message among its messages opens a conversation that has none.
  const ChatRequest& defaults;
  const std::vector<NamedAdapter>& adapters;
  bool has_template = true;
  ResponseStore* store = nullptr;
  std::string owner;  ///< stands for the client's API key
};

/// What an answer says of itself.
struct Envelope {
  std::string id;  ///< without its prefix
  int64_t created;
  std::string model;
  uint64_t seed = 0;
};

/// Writes the answer to one request, as a stream or as a whole.
class Writer {
 public:
  virtual ~Writer() = default;

  /// The choices of several prompts are numbered through.
  virtual void add(const ChatEvent& event) = 0;

  /// The stream's text for what was added since the last call. It may be empty.
  virtual std::string take_stream() = 0;
  /// Text that adds nothing to the answer, and shows a waiting client that the server is at work.
  virtual std::string keep_alive() = 0;
  /// The text that ends the stream with an error.
  virtual std::string failure(const Refusal& refusal) = 0;

  /// In place of a stream, after the last event.
  virtual Json whole() = 0;
};

struct DecodedRequest {
  ChatRequest chat;
  /// If there are any, `chat` is answered for each of them.
  std::vector<std::vector<Token>> prompts;
  bool streams = false;
  /// It is called once, with a prepared request for each prompt.
  std::function<std::unique_ptr<Writer>(const Envelope&, std::span<const PreparedRequest>)> make_writer;
  size_t bytes = 0;                   ///< that the writer keeps of the request
  std::unique_lock<std::mutex> turn;  ///< may be held until the prompt is made
};

/// The key `model` is left to the caller. It throws a Refusal, or an Error or a UsageError that names the bad key.
using Decoder = DecodedRequest (*)(const Json& body, const RequestContext& context);

struct Protocol {
  Json (*error)(const Refusal& refusal);
  const char* stream_type = "text/event-stream";
  /// Whether a request for a stream is told in that stream that its prompt is too long.
  bool streams_overflow = false;
};

/// A server-sent event without a name.
std::string data_event(const Json& data);
/// One that is named by its data's `type`.
std::string typed_event(const Json& data);
constexpr const char* kKeepAliveComment = ": keep-alive\n\n";

/// As RFC 3339 writes it, from seconds since 1970.
std::string timestamp(int64_t seconds);

}  // namespace infer::api
