// The self-test as a table, which `infer bench --report` prints too.
#pragma once

#include <string>

namespace infer::cli {

/// Of a GPU's id, or of "cpu". With `is_brief`, only the checks that fail have a line. False if there are any.
bool print_selftest(const std::string& device, const std::string& isa, bool is_brief);

}  // namespace infer::cli
