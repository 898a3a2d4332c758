// Attention for the short texts of a batch that keeps no cache. For them, filling pages would cost more than attending.
#pragma once

#include "backend/cpu/context.h"

namespace infer::cpu {

class ShortTexts {
 public:
  ShortTexts(const Attention& op, Context& context);

  /// It depends on nothing but the segment, so that a text's bits do not depend on its batch.
  bool takes(const Segment& segment) const { return is_possible_ && segment.count <= ShortText::kMostTokens; }
  void run();

 private:
  const Attention& op_;
  Context& context_;
  bool is_possible_;
  std::vector<Visible> visible_;  ///< by row
};

}  // namespace infer::cpu
