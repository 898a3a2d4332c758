// From a request's events to Ollama's answer, or to its lines of JSON.
#pragma once

#include "api/part_writer.h"
#include "base/stopwatch.h"

namespace infer::api::ollama {

class LineWriter final : public PartWriter {
 public:
  struct Options {
    bool is_chat;
    bool streams;
    bool has_logprobs;
  };

  LineWriter(const Options& options, Model model, std::string name)
      : options_(options), model_(std::move(model)), name_(std::move(name)) {}

  void add(const ChatEvent& event) override;
  std::string take_stream() override;
  std::string keep_alive() override;
  std::string failure(const Refusal& refusal) override;
  Json whole() override;

 private:
  void begin_part(const Part& /*part*/) override {}
  void extend_part(const Part& part, const std::string& piece) override;
  void end_part(const Part& part) override;
  void finish(const End& /*end*/) override {}

  /// With all that has come since the last one.
  Json take_line(bool is_last);

  Options options_;
  Model model_;
  std::string name_;
  Stopwatch stopwatch_;
  std::string thinking_, text_;
  std::vector<Part> calls_;  ///< a call is sent whole
  size_t sent_calls_ = 0;
  std::vector<NewToken> tokens_;
};

}  // namespace infer::api::ollama
