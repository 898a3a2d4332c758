// What can be typed in a chat: a message, or a command that starts with a slash.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/chat/session.h"

namespace infer::cli {

class ChatCommands {
 public:
  ChatCommands(Session& session, const GenerationFlags& flags) : session_(session), flags_(flags) {}

  /// False if the user wants to leave.
  bool obey(std::string_view typed);
  /// As a message, whatever it looks like.
  void send(std::string_view text);
  /// To the next message.
  void attach_image(const std::string& path);
  /// Each longer text that the start of a command may become.
  std::vector<std::string> complete(const std::string& typed) const;

 private:
  struct Command {
    std::string_view name;
    std::string_view argument;
    void (ChatCommands::*run)(const std::string& argument);
    std::string_view summary;
  };

  static std::span<const Command> commands();

  void help(const std::string& argument);
  void model(const std::string& name);
  void system(const std::string& text);
  void set(const std::string& argument);
  void think(const std::string& choice);
  void retry(const std::string& argument);
  void undo(const std::string& argument);
  void clear(const std::string& argument);
  void file(const std::string& path);
  void image(const std::string& path);
  void save(const std::string& path);
  void load(const std::string& path);
  void stats(const std::string& argument);

  Session& session_;
  const GenerationFlags& flags_;
  Json settings_ = Json::object();     ///< that /set has changed, which another model gets too
  std::vector<std::string> attached_;  ///< the names and texts of files that wait for the next message
  Json images_ = Json::array();        ///< that wait too, as its parts
};

}  // namespace infer::cli
