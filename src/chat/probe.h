// Rendering made-up conversations with a chat template, to see what it does with each part.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>

#include "chat/chat_template.h"

namespace infer::chat {

/// Words that no template has of its own. A call's id has the nine letters and digits that Mistral asks for.
namespace probe {
constexpr const char* kUser = "Uxq1";
constexpr const char* kText = "Txq1";
constexpr const char* kThought = "Rxq1";
constexpr std::array<const char*, 2> kNames = {"fxqa", "fxqb"};
constexpr std::array<const char*, 2> kIds = {"idxqa0001", "idxqb0002"};
constexpr std::array<const char*, 2> kKeys = {"kxqa", "kxqb"};
constexpr std::array<const char*, 2> kValues = {"vxqa", "vxqb"};
constexpr int kNumber = 7391;

inline Json message(const char* role, const char* content) { return {{"role", role}, {"content", content}}; }
/// To the first or the second function.
Json call(size_t which, const Json& arguments);
/// The same, with one string as its argument.
inline Json call(size_t which) { return call(which, {{kKeys[which], kValues[which]}}); }
}  // namespace probe

class Prober {
 public:
  /// Both must outlive it.
  Prober(const ChatTemplate& probed, const Json& variables) : template_(probed), variables_(variables) {}

  struct Options {
    bool has_tools = false;
    bool asks_for_answer = false;
    bool thinks = true;
  };

  /// Empty if the template refuses.
  std::string render(const std::vector<Json>& messages, const Options& options) const;

 private:
  const ChatTemplate& template_;
  const Json& variables_;
};

}  // namespace infer::chat
