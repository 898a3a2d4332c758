#define FMT_HEADER_ONLY
#ifndef SPDLOG_FMT_EXTERNAL
#define SPDLOG_FMT_EXTERNAL
#endif
#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <array>
#include <memory>
#include <mutex>

#include "base/descriptor.h"

namespace infer::log {
namespace {

spdlog::level::level_enum native(Level level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels[static_cast<size_t>(level)];
}

/// spdlog's own sink would garble what is not ASCII on a Windows console.
class StderrSink final : public spdlog::sinks::base_sink<std::mutex> {
 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    standard(Stream::err).write(std::string(message.payload.begin(), message.payload.end()) + '\n');
  }
  void flush_() override {}
};

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("infer", std::make_shared<StderrSink>());
    made.set_level(spdlog::level::warn);
    return made;
  }();
  return instance;
}

thread_local std::vector<std::string>* recorded = nullptr;

}  // namespace

WarningRecorder::WarningRecorder(std::vector<std::string>& list) { recorded = &list; }

WarningRecorder::~WarningRecorder() { recorded = nullptr; }

void set_level(Level level) { logger().set_level(native(level)); }

bool enabled(Level level) { return logger().should_log(native(level)); }

void write(Level level, std::string_view message) {
  if (recorded != nullptr && level == Level::warning) recorded->emplace_back(message);
  if (!enabled(level)) return;
  const char* label = level == Level::error ? "error: " : level == Level::warning ? "warning: " : "";
  const std::string line = label + printable(message);
  logger().log(native(level), spdlog::string_view_t(line.data(), line.size()));
}

}  // namespace infer::log
