// Finding the syntax of calls by comparing what a template writes for a few of them.
#pragma once

#include "chat/dialect.h"
#include "chat/unit_reader.h"

namespace infer::chat {

/// Each is an assistant's message with the probe's words, without what surrounds every message.
struct RenderedCalls {
  std::string one_string, one_number, two_arguments;
  std::string two_calls;   ///< empty if the template writes one at most
  std::string after_text;  ///< from a text to the value in `one_string`; empty if it writes no text before calls
};

/// Nothing if the calls have no form that a Dialect can describe. `rest` has what is known of the thinking and the
/// text.
std::optional<Dialect::Calls> derive_calls(const RenderedCalls& rendered, const Dialect& rest,
                                           const UnitReader& reader);

}  // namespace infer::chat
