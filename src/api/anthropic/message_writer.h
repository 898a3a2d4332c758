// From a request's events to Anthropic's message, or to the stream of one.
#pragma once

#include "api/part_writer.h"

namespace infer::api::anthropic {

class MessageWriter final : public PartWriter {
 public:
  struct Options {
    bool streams;
    bool shows_thinking;  ///< some models think even when they are told not to
    size_t max_tokens;
  };

  MessageWriter(const Options& options, Envelope envelope, size_t prompt_tokens);

  void add(const ChatEvent& event) override;
  std::string take_stream() override;
  std::string keep_alive() override;
  std::string failure(const Refusal& refusal) override;
  Json whole() override;

 private:
  void begin_part(const Part& part) override;
  void extend_part(const Part& part, const std::string& piece) override;
  void end_part(const Part& part) override;
  void finish(const End& end) override;

  void send(const Json& event);
  void send_delta(const Json& delta);
  static Json block_of(const Part& part, bool is_whole);
  Json message_of(const ChatUsage& usage) const;
  Json reason_for(const End& end) const;

  Options options_;
  Envelope envelope_;
  std::string stream_;
};

}  // namespace infer::api::anthropic
