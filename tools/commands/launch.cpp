// infer launch: a coding agent, with a server of its own for as long as it runs.
#include <future>

#include "base/at_exit.h"
#include "base/error.h"
#include "base/log.h"
#include "tools/commands/commands.h"
#include "tools/launch/agents.h"
#include "tools/serve/model_facts.h"
#include "tools/serve/server.h"

namespace infer::cli {
namespace {

const Agent& agent_named(const std::vector<std::string>& words) {
  const auto found = std::ranges::find(agents(), words.empty() ? "" : words[0], &Agent::name);
  if (found == agents().end()) throw UsageError("name the agent first: infer launch claude|codex|aider -m MODEL");
  return *found;
}

void check_model_for(const Agent& agent, const Generator& generator, const ChatOptions& options) {
  if (!generator.uses_template || (agent.needs_tools && !abilities_of(generator.model, options).calls_tools))
    throw Error("{} needs a model that can {}, and {} cannot; choose another with -m", agent.name,
                agent.needs_tools ? "call tools" : "chat", printable(generator.name));
  if (const size_t context = generator.chat.options().context_size; context < agent.first_prompt * 3 / 2)
    log::warning("the context holds {} tokens, and {} needs about {} before any work", context, agent.name,
                 agent.first_prompt);
}

/// Prompts must not go out through a proxy.
void bypass_proxy(Environment& environment) {
  std::string& lower = environment["no_proxy"];
  std::string& upper = environment["NO_PROXY"];
  const std::string earlier = lower.empty() ? upper : lower;
  upper = lower = earlier == "*" ? earlier : str("{}{}{}", earlier, earlier.empty() ? "" : ",", kDefaultHost);
}

}  // namespace

void launch_command(Flags& flags) {
  std::vector<std::string> words;
  flags.add_words("claude|codex|aider [-- ARGS]", words, "The agent, and its own arguments");
  GenerationFlags generation(flags);
  if (!flags.parse(R"(infer launch claude -m smollm3-3b -- -p "Explain this folder")")) return;
  const Agent& agent = agent_named(words);
  const std::optional<std::filesystem::path> program = find_program(words[0]);
  if (!program)
    throw Error("{} is not installed, or not on the PATH; get it with `{}`", agent.name, agent.how_to_install);
  if (generation.source().adapters.size() > 1)
    throw UsageError("an agent can use one adapter; merge the others with `infer convert`");
  generation.prepare();

  Environment environment = current_environment();
  bypass_proxy(environment);
  // The key keeps the machine's other users out. It is new each time, and the next run must still find this one's
  // cache.
  const std::string key = random_digits();
  Server server(generation, {generation.source()}, {.port = 0, .access = {.keys = {key}, .has_one_user = true}});
  const ModelDirectory::Choice model = server.services().directory.all().back();
  const ModelPool::Lease served = server.services().pool.find(*model.listing);
  check_model_for(agent, served->generator(), generation.chat_options());

  const TemporaryFolder folder;
  std::vector<std::string> arguments(words.begin() + 1, words.end());
  agent.point_at({server.url(), key, model.name, served->generator().chat.options().context_size, folder}, arguments,
                 environment);
  if (!log::enabled(log::Level::debug)) log::set_level(log::Level::error);  // the terminal is the agent's

  std::atomic<bool> has_ended = false;
  std::future<int> status = std::async(std::launch::async, [&] {
    const AtExit stop_server([&] { has_ended = true; });
    return run_program(*program, arguments, environment);
  });
  server.run(has_ended);
  if (const int code = status.get(); code != 0) throw ExitStatus{code};
}

}  // namespace infer::cli
