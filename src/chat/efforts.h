// The levels of reasoning effort that a chat template takes, found by trying each.
#pragma once

#include <map>

#include "chat/chat_template.h"

namespace infer::chat {

class Efforts {
 public:
  Efforts(const ChatTemplate& probed, Json variables);

  /// The template's own name for the effort.
  const char* variable() const { return variable_; }
  /// The variables, with their effort under that name and at a level that the template takes.
  Json fitted(Json variables) const;

 private:
  const char* variable_;
  std::map<std::string, std::string> stand_ins_;  ///< for each level, the nearest that it takes
  bool is_switch_ = false;                        ///< the level "none" is its only way to turn thinking off
};

}  // namespace infer::chat
