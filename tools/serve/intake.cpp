#include "tools/serve/intake.h"

#include "base/memory.h"
#include "tools/serve/http.h"

namespace infer::cli {
namespace {

/// Every request may hold this much whatever the others do. The number of connections bounds the sum.
constexpr size_t kSmallRequest = 256 << 10;
/// Beyond that, for all together.
constexpr size_t kMostHeld = 8 * kLargestBody;
/// Of the bodies that have their turn in one lane. A larger one has it alone.
constexpr size_t kLaneBytes = 4 * kSmallRequest;

}  // namespace

Intake::Intake() { keep_little_freed_memory(); }

void Intake::Share::resize(size_t bytes) {
  const size_t counted = left_after(bytes, kSmallRequest);
  const std::scoped_lock lock(intake_.mutex_);
  const size_t others = intake_.held_ - counted_;
  if (counted > counted_ && others > 0 && others + counted > kMostHeld)
    throw Refusal{429, "the server holds too many large requests; try again shortly", "rate_limit_exceeded"};
  intake_.held_ = others + (counted_ = counted);
}

Intake::Share::~Share() {
  const std::scoped_lock lock(intake_.mutex_);
  intake_.held_ -= counted_;
}

Intake::Turn::Turn(Intake& intake, size_t body_bytes)
    : intake_(intake), bytes_(body_bytes), lane_(body_bytes > kSmallRequest ? intake.large_lane_ : intake.small_lane_) {
  std::unique_lock lock(intake_.mutex_);
  intake_.turn_ended_.wait(lock, [&] { return lane_ == 0 || lane_ + bytes_ <= kLaneBytes; });
  lane_ += bytes_;
}

Intake::Turn::~Turn() {
  constexpr size_t kWorthReturning = 64 << 10;
  if (bytes_ > kWorthReturning) return_freed_memory();
  const std::scoped_lock lock(intake_.mutex_);
  lane_ -= bytes_;
  intake_.turn_ended_.notify_all();
}

}  // namespace infer::cli
