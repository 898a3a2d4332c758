#include "api/part_writer.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/overloaded.h"

namespace infer::api {

void PartWriter::begin(Part part) {
  if (!parts_.empty()) end_part(parts_.back());
  begin_part(parts_.emplace_back(std::move(part)));
}

void PartWriter::extend(Part::Kind kind, const std::string& piece) {
  if (parts_.empty() || parts_.back().kind != kind) begin({kind});
  parts_.back().text += piece;
  extend_part(parts_.back(), piece);
}

void PartWriter::add(const ChatEvent& event) {
  std::visit(Overloaded{[&](const Thinking& piece) { extend(Part::Kind::thinking, piece.text); },
                        [&](const Text& piece) { extend(Part::Kind::text, piece.text); },
                        [&](const CallStart& start) {
                          begin({Part::Kind::call, "", start});
                        },
                        [&](const CallArguments& piece) { extend(Part::Kind::call, piece.text); },
                        [&](const End& end) {
                          end_ = end;
                          if (!parts_.empty()) end_part(parts_.back());
                          finish(end);
                        },
                        [](const NewToken&) {}, [](const PromptToken&) {}},
             event.what);
}

Json PartWriter::arguments_of(const Part& call) {
  try {
    if (Json arguments = parse_json(call.text, ""); arguments.is_object()) return arguments;
  } catch (const Error&) {  // the reason for the answer's end says so
  }
  return Json::object();
}

}  // namespace infer::api
