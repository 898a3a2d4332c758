// Keeps the engine full of a file's records, and their lines in order.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "base/stopwatch.h"
#include "tools/batch/feed.h"
#include "tools/batch/requests.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {

struct Tally {
  size_t lines = 0;    ///< in the output, as are the next two
  size_t resumed = 0;  ///< from an earlier run
  size_t failed = 0;
  size_t cut_off = 0;  ///< in this run, as are the rest
  size_t longest = 0;  ///< prompt with its answer
  size_t prompt_tokens = 0;
  size_t reused_tokens = 0;
  size_t completion_tokens = 0;
};

class BatchRunner {
 public:
  struct Plan {
    Origin origin;
    Shard shard;
    size_t parallel;
    uint64_t lines = ProgressBar::kUnknown;  ///< that the output will have
  };

  BatchRunner(Generator& generator, const PromptMaker& prompts, Records records, InputWatch& input, Journal& journal,
              const Plan& plan);

  /// As Feed::resume().
  void resume();
  void run();
  /// Takes one step and writes what is ready. False if there was nothing to do.
  bool advance();

  const Tally& tally() const { return tally_; }

 private:
  /// A record of this shard, from when it is read until its line is written.
  struct Item {
    Label label;
    InputMark mark;
    std::optional<api::CompletionWriter> response;  ///< while it runs
    uint64_t seed = 0;
    std::string error;  ///< of the first choice that has failed
    std::optional<std::string> line;
    bool failed = false;
  };

  /// The next record, once the input is known to be unchanged. Before a fault of the input is thrown, the records
  /// before it are answered.
  std::optional<Feed::Next> take_checked();
  void start(const Feed::Next& next);
  void add(const ChatEvent& event);
  void fail(Item& item, std::string_view error);
  void write_ready();

  Generator& generator_;
  const PromptMaker& prompts_;
  Feed feed_;
  InputWatch& input_;
  Journal& journal_;
  Plan plan_;

  std::deque<Item> items_;
  std::map<uint64_t, Item*> running_;
  size_t running_choices_ = 0;
  bool is_mid_step_ = false;  ///< it stays so if advance() throws
  Tally tally_;
  size_t complaints_ = 0;
  Stopwatch stopwatch_;
  ProgressBar bar_{ProgressBar::Unit::items};
};

}  // namespace infer::cli
