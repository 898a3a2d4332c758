// The start of an answer that a request has written, as part of the answer's format.
#pragma once

#include "chat/answer_grammar.h"

namespace infer::chat {

/// The tokens that bring the grammar to where `text` ends. There are none if the text is only a lead-in, such as "Here
/// it is:", so that the format starts after it. Throws if it starts JSON that the schema does not allow.
std::vector<Token> formatted_start(std::string_view text, AnswerFormat::Kind format, const AnswerGrammar& grammar,
                                   const Tokenizer& tokenizer);

}  // namespace infer::chat
