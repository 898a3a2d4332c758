// The arguments of `infer quantize`, which include llama-quantize's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "infer/engine.h"
#include "quantize/quantizer.h"
#include "tools/flags/flags.h"
#include "tools/flags/model_source.h"
#include "tools/quantize/calibration_records.h"

namespace infer::cli {

struct QuantizeFlags {
  explicit QuantizeFlags(Flags& flags);
  /// After parsing: sorts out the words, and refuses flags that contradict each other.
  void finish();

  ModelSource model;
  std::string output;  ///< empty if it is to be named after the type
  Quantizer::Options options;
  std::optional<std::string> importance_path;
  std::optional<std::string> text_path;  ///< empty if the model writes its own
  TextForm text_form;
  size_t chunks = 0;
  std::optional<std::string> work_folder;  ///< which is kept
  EngineOptions machine;                   ///< the threads, the device, and the context to fit
  bool fits = false;
  bool dry_run = false;
  bool json = false;

 private:
  void finish_calibration();

  std::vector<std::string> words_;
  std::optional<size_t> chunks_;
  std::string effort_;
  std::optional<float> bits_;
  bool keeps_channels_ = false;
  std::optional<uint64_t> bytes_;
};

}  // namespace infer::cli
