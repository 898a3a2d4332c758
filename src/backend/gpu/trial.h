// Trying a driver in another process, so that a crash or a hang does not take this one with it.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace infer::gpu {

/// A program that is given this first must pass the other arguments to serve_gpu_trial().
constexpr std::string_view kTrialFlag = "--gpu-trial";
/// Drivers print too, so each line of a trial starts with this. A word and a text follow.
constexpr std::string_view kTrialMark = "trial: ";

/// Without one, trials run in this process.
void set_trial_program(std::filesystem::path program);
bool has_trial_program();

using TrialListener = std::function<void(std::string_view word, std::string_view text)>;

/// Gives a verdict on how it ended; it may be silent for this many seconds. Throws if that says nothing of the driver,
/// as when memory was short.
std::string run_trial(std::vector<std::string> arguments, double seconds, const TrialListener& listen);

/// The usual seconds, unless INFER_GPU_TIMEOUT has others.
double time_limit(double usual);

}  // namespace infer::gpu
