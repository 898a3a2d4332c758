// Work that is done when a scope is left, in whatever way.
#pragma once

#include <utility>

namespace infer {

template <class Work>
class AtExit {
 public:
  explicit AtExit(Work work) : work_(std::move(work)) {}
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit() { work_(); }

 private:
  Work work_;
};

}  // namespace infer
