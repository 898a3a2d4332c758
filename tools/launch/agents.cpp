#include "tools/launch/agents.h"

#include <nlohmann/json.hpp>

#include <array>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/strings.h"

namespace infer::cli {
namespace {

using Arguments = std::vector<std::string>;

/// A CPU can take many minutes over a long prompt.
constexpr int kPatienceSeconds = 3600;

/// Agents keep this much of the context free for an answer.
size_t longest_answer(const AgentTarget& target) { return std::min<size_t>(32'000, target.context / 4); }

/// Claude Code reads only the last --settings, so the user's is taken out of the arguments, to be joined with ours.
Json take_claude_settings(Arguments& arguments) {
  std::string given = "{}";
  for (auto word = arguments.begin(); word != arguments.end() && *word != "--";) {
    const int words = word->starts_with("--settings=")                       ? 1
                      : *word == "--settings" && word + 1 != arguments.end() ? 2
                                                                             : 0;
    if (words > 0) given = words == 1 ? std::string(after(*word, "=")) : word[1];
    word = words == 0 ? word + 1 : arguments.erase(word, word + words);
  }
  Json settings = parse_json(trimmed(given).starts_with('{') ? given : read_text_file(given), "the agent's --settings");
  if (!settings.is_object() || !settings.value("env", Json::object()).is_object())
    throw UsageError("the agent's --settings, and its env, must be JSON objects");
  return settings;
}

void point_claude_at(const AgentTarget& target, Arguments& arguments, Environment& environment) {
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
  // The user's settings file overrides the environment, and this one overrides that.
  Json file = take_claude_settings(arguments);
  for (const auto& [name, value] : settings) file["env"][name] = environment[name] = value;
  arguments.insert(arguments.begin(), {"--settings", target.folder.write("settings.json", dump_json(file))});
}

void point_codex_at(const AgentTarget& target, Arguments& arguments, Environment& environment) {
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
  for (const std::string& setting : settings) arguments.insert(arguments.begin(), {"-c", setting});
}

void point_aider_at(const AgentTarget& target, Arguments& arguments, Environment& environment) {
  environment["AIDER_OPENAI_API_KEY"] = environment["OPENAI_API_KEY"] = target.key;
  environment["LITELLM_LOCAL_MODEL_COST_MAP"] = "True";
  const std::string model = "openai/" + target.model;
  const Json facts = {{"litellm_provider", "openai"},       {"mode", "chat"},
                      {"max_input_tokens", target.context}, {"max_output_tokens", longest_answer(target)},
                      {"input_cost_per_token", 0},          {"output_cost_per_token", 0}};
  // A .env file overrides the environment, and the variable OPENAI_BASE_URL overrides the flag for the address.
  arguments.insert(arguments.begin(),
                   {"--model=" + model, "--weak-model=" + model, "--editor-model=" + model,
                    str("--openai-api-base={}/v1", target.url), str("--set-env=OPENAI_BASE_URL={}/v1", target.url),
                    "--model-metadata-file=" + target.folder.write("models.json", dump_json({{model, facts}})),
                    str("--timeout={}", kPatienceSeconds), "--no-gitignore", "--no-analytics", "--no-check-update"});
}

constexpr std::array kAgents = {
    Agent{"claude", "npm install -g @anthropic-ai/claude-code", 12'000, true, point_claude_at},
    Agent{"codex", "npm install -g @openai/codex", 9'000, true, point_codex_at},
    Agent{"aider", "pipx install aider-chat", 2'500, false, point_aider_at},
};

}  // namespace

std::span<const Agent> agents() { return kAgents; }

}  // namespace infer::cli
