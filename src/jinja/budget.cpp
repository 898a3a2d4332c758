#include "jinja/budget.h"

#include "base/error.h"

namespace infer::jinja {

void Budget::out_of_steps() const { throw Error("rendering takes more than {} steps", limits_.steps); }

void Budget::Lease::add(size_t bytes) {
  if (bytes > budget_.limits_.memory - budget_.memory_) {
    throw Error("rendering needs more than {} of memory", human_bytes(budget_.limits_.memory));
  }
  budget_.memory_ += bytes;
  bytes_ += bytes;
}

Budget::Level::Level(Budget& budget) : budget_(budget) {
  budget.spend(1);
  if (budget.depth_ == kDeepestEvaluation) throw Error("recursion goes more than {} levels deep", kDeepestEvaluation);
  ++budget.depth_;
}

}  // namespace infer::jinja
