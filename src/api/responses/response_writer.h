// From a request's events to a response, or to its whole sequence of events.
#pragma once

#include "api/part_writer.h"
#include "api/responses/store.h"
#include "api/responses/tool_list.h"

namespace infer::api::responses {

class ResponseWriter final : public PartWriter {
 public:
  struct Keeping {
    ResponseStore* store;
    std::string owner;
    std::vector<ChatMessage> history;
  };

  struct Options {
    bool streams;
    std::string repeated;  ///< a JSON object of the request's keys that the response has too
    ToolOrigins origins;
    std::optional<Keeping> keeping;  ///< if the response is to be stored
  };

  ResponseWriter(Options options, Envelope envelope);

  std::string take_stream() override;
  std::string keep_alive() override;
  std::string failure(const Refusal& refusal) override;
  Json whole() override;

 private:
  void begin_part(const Part& part) override;
  void extend_part(const Part& part, const std::string& piece) override;
  void end_part(const Part& part) override;
  void finish(const End& end) override;

  void send(const std::string& type, const Json& fields);
  /// With the keys that point to the last item, and to its content if it has any.
  void send_about(const Part& part, const std::string& type, const Json& fields);
  bool is_custom(const Part& part) const;
  std::string id_of(size_t index) const;
  static Json content_of(const Part& part);
  Json item_of(size_t index, bool is_done) const;
  Json response_of(const char* status) const;

  Options options_;
  Envelope envelope_;
  std::string id_;
  std::string stream_;
  size_t events_ = 0;
};

}  // namespace infer::api::responses
