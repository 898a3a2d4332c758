#include "tools/launch/agents.h"

#include <nlohmann/json.hpp>

#include <array>

#include "base/format.h"
#include "base/json.h"

namespace infer::cli {
namespace {

/// A CPU can take many minutes over a long prompt.
constexpr int kPatienceSeconds = 3600;

/// Agents keep this much of the context free for an answer.
size_t longest_answer(const AgentTarget& target) { return std::min<size_t>(32'000, target.context / 4); }

std::vector<std::string> point_claude_at(const AgentTarget& target, Environment& environment) {
  Environment settings = {{"ANTHROPIC_BASE_URL", target.url},
                          {"ANTHROPIC_AUTH_TOKEN", target.key},
                          {"ANTHROPIC_API_KEY", ""},
                          {"CLAUDE_CODE_USE_BEDROCK", ""},
                          {"CLAUDE_CODE_USE_VERTEX", ""},
                          {"CLAUDE_CODE_USE_FOUNDRY", ""},
                          {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(target.context)},
                          {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", std::to_string(longest_answer(target))},
                          {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
                          {"API_TIMEOUT_MS", std::to_string(1000 * kPatienceSeconds)},
                          {"CLAUDE_STREAM_IDLE_TIMEOUT_MS", std::to_string(1000 * kPatienceSeconds)}};
  for (const char* name : {"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
                           "ANTHROPIC_DEFAULT_OPUS_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"})
    settings[name] = target.model;
  for (const auto& [name, value] : settings) environment[name] = value;
  // The user's settings file overrides the environment, and this one overrides that.
  return {"--settings", target.folder.write("settings.json", dump_json({{"env", settings}}))};
}

std::vector<std::string> point_codex_at(const AgentTarget& target, Environment& environment) {
  environment["INFER_LAUNCH_KEY"] = target.key;
  // The values are TOML, whose strings JSON's are.
  const std::array settings = {
      str("model={}", dump_json(target.model)),
      str("model_context_window={}", target.context),
      str("model_provider=\"infer_launch\""),
      str(R"(model_providers.infer_launch={{name="infer",base_url="{}/v1",wire_api="responses",env_key="INFER_LAUNCH_KEY"}})",
          target.url),
      str("analytics.enabled=false"),
      str("check_for_update_on_startup=false")};
  std::vector<std::string> arguments;
  for (const std::string& setting : settings) arguments.insert(arguments.end(), {"-c", setting});
  return arguments;
}

std::vector<std::string> point_aider_at(const AgentTarget& target, Environment& environment) {
  environment["AIDER_OPENAI_API_KEY"] = environment["OPENAI_API_KEY"] = target.key;
  environment["OPENAI_BASE_URL"] = target.url + "/v1";
  environment["LITELLM_LOCAL_MODEL_COST_MAP"] = "True";
  const std::string model = "openai/" + target.model;
  const Json facts = {{"litellm_provider", "openai"},       {"mode", "chat"},
                      {"max_input_tokens", target.context}, {"max_output_tokens", longest_answer(target)},
                      {"input_cost_per_token", 0},          {"output_cost_per_token", 0}};
  return {"--model=" + model,
          "--weak-model=" + model,
          "--editor-model=" + model,
          str("--openai-api-base={}/v1", target.url),
          "--model-metadata-file=" + target.folder.write("models.json", dump_json({{model, facts}})),
          str("--timeout={}", kPatienceSeconds),
          "--no-gitignore",
          "--no-analytics",
          "--no-check-update"};
}

constexpr std::array kAgents = {
    Agent{"claude", "npm install -g @anthropic-ai/claude-code", 12'000, true, point_claude_at},
    Agent{"codex", "npm install -g @openai/codex", 9'000, true, point_codex_at},
    Agent{"aider", "pipx install aider-chat", 2'500, false, point_aider_at},
};

}  // namespace

std::span<const Agent> agents() { return kAgents; }

}  // namespace infer::cli
