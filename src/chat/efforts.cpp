#include "chat/efforts.h"

#include "chat/probe.h"

namespace infer::chat {

Efforts::Efforts(const ChatTemplate& probed, Json variables)
    : variable_(probed.reads("reasoning_strength") ? "reasoning_strength" : kEffortVariable) {
  const auto takes = [&](const char* level) {
    variables[variable_] = level;
    return !Prober(probed, variables).render({probe::message("user", probe::kUser)}, {.asks_for_answer = true}).empty();
  };
  if (!probed.reads(variable_) || takes(probe::kText)) return;  // then it takes any word
  is_switch_ = !probed.reads(kThinkingSwitch) && takes("none");

  constexpr std::array kLevels = {"none", "minimal", "low", "medium", "high", "xhigh", "max"};
  std::vector<int> taken;  // the highest first, which wins a tie
  for (int level = kLevels.size() - 1; level > 0; --level) {
    if (takes(kLevels[level])) taken.push_back(level);
  }
  if (taken.empty()) return;
  for (int level = takes("none") ? 1 : 0; level < std::ssize(kLevels); ++level)
    stand_ins_[kLevels[level]] = kLevels[std::ranges::min(taken, {}, [&](int each) { return std::abs(each - level); })];
}

Json Efforts::fitted(Json variables) const {
  Json effort = member(variables, kEffortVariable);
  if (const auto found = effort.is_string() ? stand_ins_.find(effort) : stand_ins_.end(); found != stand_ins_.end())
    effort = found->second;
  if (is_switch_ && member(variables, kThinkingSwitch) == false) effort = "none";
  if (!effort.is_null()) variables[variable_] = std::move(effort);
  return variables;
}

}  // namespace infer::chat
