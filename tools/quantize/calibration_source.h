// What --calibrate was given: a text, conversations, or nothing.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "quantize/written_corpus.h"
#include "tools/quantize/calibration_records.h"

namespace infer::cli {

/// A text is cut up at once, and conversations are still to be answered.
using CalibrationSource = std::variant<Corpus, CorpusPlan>;

/// An empty path gives the built-in conversations. Throws if the file has a bad record, or is too short.
CalibrationSource read_calibration_source(const Model& model, const std::string& path, const TextForm& form,
                                          size_t length, size_t chunks);

/// Throws if the corpus is too short to calibrate on, and warns if it is short of what was wanted.
void check_length(const Corpus& corpus, const std::string& path, size_t chunks);

}  // namespace infer::cli
