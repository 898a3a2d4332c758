#include "tools/chat/conversation.h"

#include <filesystem>

#include "api/openai/messages.h"
#include "base/error.h"
#include "base/output_file.h"

namespace infer::cli {
namespace {

constexpr int kVersion = 1;

bool may_replace(const std::string& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent) || std::filesystem::is_empty(path)) return true;
  try {
    const Json file = read_json(path);
    return file.contains("messages") && file.contains("version") && file["version"] == kVersion;
  } catch (const Error&) {
    return false;
  }
}

void add_turns(const Json& messages, std::vector<Conversation::Turn>& turns) {
  for (const Json& message : messages) {
    if (&message == &messages[0] || message["role"] == "user") turns.emplace_back();
    turns.back().push_back(message);
  }
}

}  // namespace

Json Conversation::messages(size_t first) const {
  Json list = Json::array();
  if (system) list.push_back({{"role", "system"}, {"content", *system}});
  for (size_t turn = first; turn < turns.size(); ++turn) {
    for (const Json& message : turns[turn]) list.push_back(message);
  }
  return list;
}

void Conversation::save(const std::string& path, const std::string& model) const {
  if (!may_replace(path)) throw Error("{} exists and is not a saved chat; choose another name", path);
  Json content = {{"version", kVersion}, {"model", model}, {"messages", messages(dropped)}};
  for (size_t turn = 0; turn < dropped; ++turn) {
    for (const Json& message : turns[turn]) content["dropped"].push_back(message);
  }
  OutputFile file(path);
  file.write(dump_json(content, 2) + "\n");
  file.commit();
}

Conversation Conversation::load(const std::string& path) {
  Json file = read_json(path);
  if (file.is_array()) file = {{"messages", file}};
  if (!file.contains("messages")) throw Error("{} is not a saved chat: it has no messages", path);
  if (const Json version = file.value("version", Json(kVersion)); version != kVersion) {
    if (version.is_number_integer() && version > kVersion)
      throw Error("{} has version {}, and this infer reads version {}; upgrade infer", path, dump_json(version),
                  kVersion);
    throw Error("the version in {} must be the number {}, not {}", path, kVersion, dump_json(version));
  }
  Conversation conversation;
  try {
    if (file.contains("dropped")) add_turns(api::checked_messages(file["dropped"]), conversation.turns);
    conversation.dropped = conversation.turns.size();
    Json messages = api::checked_messages(file["messages"]);
    if (!messages.empty() && messages[0]["role"] == "system") {
      conversation.system = messages[0]["content"];
      messages.erase(0);
    }
    add_turns(messages, conversation.turns);
  } catch (const Error& error) {
    throw Error("in {}, {}", path, error.what());
  }
  return conversation;
}

}  // namespace infer::cli
