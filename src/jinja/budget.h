// Templates come with downloaded models, so one rendering may use only so much time, memory and stack.
#pragma once

#include <cstddef>

namespace infer::jinja {

struct Limits {
  size_t steps = 200'000'000;       ///< a step is one node evaluated, one item visited, or eight bytes read or written
  size_t memory = size_t{1} << 30;  ///< bytes in strings, lists and dicts that are alive together
};

constexpr size_t kLongestSource = size_t{1} << 20;
constexpr size_t kLongestText = size_t{128} << 20;
constexpr size_t kLongestList = size_t{8} << 20;
constexpr size_t kMostArguments = 256;
constexpr int kDeepestSyntax = 200;
constexpr int kDeepestValue = 200;
constexpr int kDeepestEvaluation = 1000;

/// What one rendering has left. It must outlive every value made with it.
class Budget {
 public:
  explicit Budget(Limits limits) : limits_(limits) {}
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  void spend(size_t steps) {
    steps_ += steps;
    if (steps_ > limits_.steps) out_of_steps();
  }
  void spend_on_bytes(size_t count) { spend(1 + count / 8); }

  /// Memory that counts against the budget until this is destroyed.
  class Lease {
   public:
    explicit Lease(Budget& budget) : budget_(budget) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { budget_.memory_ -= bytes_; }

    void add(size_t bytes);
    Budget& budget() const { return budget_; }

   private:
    Budget& budget_;
    size_t bytes_ = 0;
  };

  /// One level of recursion, and one step.
  class Level {
   public:
    explicit Level(Budget& budget);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --budget_.depth_; }

   private:
    Budget& budget_;
  };

 private:
  [[noreturn]] void out_of_steps() const;

  Limits limits_;
  size_t steps_ = 0;
  size_t memory_ = 0;
  int depth_ = 0;
};

}  // namespace infer::jinja
