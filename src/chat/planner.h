// All the work on a request that comes before the engine: checking it, rendering its prompt and compiling its grammar.
#pragma once

#include <list>
#include <mutex>

#include "chat/answer_grammar.h"
#include "infer/chat.h"

namespace infer::chat {

class Renderer;

/// It refers to the planner that made it.
struct Plan {
  Request request;  ///< for the first choice, without callbacks for its tokens
  const Syntax* syntax;
  Opening opening;
  std::shared_ptr<const AnswerGrammar> grammar;  ///< null if the answer has no format and no tools

  size_t choices;
  AnswerFormat::Kind format;
  bool is_parsed;       ///< if not, all that the model writes is Text
  bool starts_message;  ///< as in Prompt
  bool allows_several_calls;
  std::vector<std::string> stop;
  std::vector<std::string> spelled_ends;  ///< texts that end a turn, where the vocabulary has no token for that
  std::optional<size_t> logprobs;
  bool scores_prompt;
  LineLimits line_limits;
  std::optional<size_t> reasoning_budget;
  size_t bytes;
};

/// Any threads may share it.
class Planner {
 public:
  Planner(const Model& model, const ChatOptions& options);
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;
  ~Planner();

  std::shared_ptr<const Plan> plan(const ChatRequest& request) const;
  /// It is made at first use, since a raw prompt needs none. Throws if the model has no template.
  const Renderer& renderer(bool has_tools) const;

  /// For an Engine's own requests, where only a prompt's last tokens show whether it opens thinking.
  static Constraint constraint(const Model& model, const AnswerFormat& format);

 private:
  struct Kept {
    AnswerRules rules;
    const Syntax* syntax;
    std::string salt;
    std::shared_ptr<const AnswerGrammar> grammar;
  };

  void add_prompt(const ChatRequest& request, Plan& plan) const;
  void add_ends(Plan& plan) const;
  void add_grammar(const ChatRequest& request, Plan& plan) const;
  /// Keeps the latest few, since most requests repeat one. They are apart for each salt: a grammar remembers the masks
  /// that it has worked out, so its speed would show what others have asked for and been told.
  std::shared_ptr<const AnswerGrammar> grammar_for(Kept wanted) const;

  Model model_;
  ChatOptions options_;
  Syntax raw_syntax_;  ///< what the vocabulary alone shows

  mutable std::mutex rendering_;
  mutable std::array<std::unique_ptr<const Renderer>, 2>
      renderers_;  ///< the second for a template of its own for tools
  mutable std::mutex compiling_;
  mutable std::mutex keeping_;
  mutable std::list<Kept> kept_;  ///< the latest first
};

}  // namespace infer::chat
