// For protocols whose answer is a row of parts, each of which begins, grows and ends: thinking, text, or a call.
#pragma once

#include "api/codec.h"

namespace infer::api {

/// For a request with one choice.
class PartWriter : public Writer {
 public:
  void add(const ChatEvent& event) override;

 protected:
  struct Part {
    enum class Kind { thinking, text, call };

    Kind kind;
    std::string text;  ///< so far; a call's arguments
    CallStart call;
  };

  /// Each is about the last of parts().
  virtual void begin_part(const Part& part) = 0;
  virtual void extend_part(const Part& part, const std::string& piece) = 0;
  virtual void end_part(const Part& part) = 0;
  /// After the end of the last part.
  virtual void finish(const End& end) = 0;

  const std::vector<Part>& parts() const { return parts_; }
  /// It is known when the last part ends.
  const std::optional<End>& ending() const { return end_; }

  /// A call's arguments as an object, which is empty if they were cut off.
  static Json arguments_of(const Part& call);

 private:
  void begin(Part part);
  void extend(Part::Kind kind, const std::string& piece);

  std::vector<Part> parts_;
  std::optional<End> end_;
};

}  // namespace infer::api
