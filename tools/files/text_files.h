// The text files that users bring, and the flag that names their encoding.
#pragma once

#include <string>

#include "base/text_reader.h"
#include "tools/flags/flags.h"

namespace infer::cli {

/// `encoding` stays empty without the flag.
void add_encoding_flag(Flags& flags, std::string& encoding);

/// A text that people wrote: its line ends become LF. Throws if it is not valid in its encoding.
std::string read_prose(const std::string& path, const std::string& encoding = "");
/// The rest of one that is open.
std::string read_prose(TextReader& reader);

/// With its line ends as they are. Malformed UTF-8 draws only a warning, since a tokenizer takes any bytes.
std::string read_verbatim(const std::string& path, const std::string& encoding);

}  // namespace infer::cli
