// The records that a run has yet to answer: those of its shard, after those that an earlier run answered.
#pragma once

#include <deque>

#include "hub/checksum.h"
#include "tools/batch/journal.h"

namespace infer::cli {

/// The records whose position leaves the remainder `index`.
struct Shard {
  size_t index = 0;
  size_t count = 1;

  bool has(size_t position) const { return position % count == index; }
};

class Feed {
 public:
  struct Next {
    Record record;
    InputMark mark;
  };

  /// Of the lines that an earlier run wrote.
  struct Resumed {
    size_t lines = 0;
    size_t failed = 0;
  };

  Feed(Records records, const Shard& shard) : records_(std::move(records)), shard_(shard) {}

  /// Passes over the records that an earlier run answered, and begins the journal. Throws, having changed nothing, if
  /// they are not the same.
  Resumed resume(Journal& journal, const Origin& origin, const PromptFields& fields, bool uses_template);
  std::optional<Next> take();

 private:
  /// The next record of any shard.
  std::optional<Next> read();

  Records records_;
  Shard shard_;
  hub::Checksum hash_;
  size_t records_read_ = 0;
  std::deque<Next> backlog_;  ///< read while resuming
};

/// Bad records that are also reported on stderr.
constexpr size_t kMostComplaints = 10;

}  // namespace infer::cli
