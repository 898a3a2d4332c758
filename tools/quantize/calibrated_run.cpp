#include "tools/quantize/calibrated_run.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/output_file.h"
#include "base/signals.h"
#include "formats/gguf.h"
#include "quantize/estimate.h"
#include "quantize/gpu_for_passes.h"
#include "quantize/work_folder.h"
#include "tools/files/outputs.h"
#include "tools/quantize/calibration_source.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkTokens = 512;
constexpr size_t kMostMeasuredChunks = 8;

std::string rough_duration(double seconds) {
  if (seconds < 90) return "a minute or less";
  return seconds < 5400 ? str("about {:.0f} minutes", seconds / 60) : str("about {:.1f} hours", seconds / 3600);
}

/// Numbers the phases, so that the time left is not taken for that of the whole run.
Progress in_phases(ProgressBar& bar, int count) {
  const auto seen = std::make_shared<std::set<std::string, std::less<>>>();
  return [&bar, count, seen](std::string_view what, uint64_t done, uint64_t total) {
    if (total > 0) seen->emplace(what);
    bar.update(str("{} ({} of {})", what, seen->size(), count), done, total);
  };
}

/// Nothing if the work cannot be kept beside the output.
std::optional<std::string> work_path(const QuantizeFlags& given) {
  if (given.work_folder) return given.work_folder;
  const bool is_file = given.output != kStdout && (!fs::exists(given.output) || fs::is_regular_file(given.output));
  return is_file && !given.dry_run ? std::optional(given.output + ".work") : std::nullopt;
}

class CalibratedRun {
 public:
  CalibratedRun(Quantizer& quantizer, const Model& model, const LoadedModel& whole, const QuantizeFlags& given,
                Machine& machine)
      : quantizer_(quantizer),
        model_(model),
        whole_(whole),
        given_(given),
        machine_(machine),
        length_(std::min(kChunkTokens, model.context_length())),
        source_(read_calibration_source(model, *given.text_path, given.text_form, length_, given.chunks)) {}

  std::optional<Evaluation> run(const std::function<void()>& after_writing) {
    machine_.gpu = gpu_for_passes(whole_, given_.machine, machine_);
    if (given_.dry_run && !given_.options.budget) {
      estimate();
      return std::nullopt;
    }
    const DeferredInterrupt deferred;
    folder_.emplace(work_path(given_), given_.work_folder.has_value());
    const uint64_t disk_bytes = estimate();
    saved_ = saved_work_for(whole_.checkpoint, folder_->path());
    const SavedWork mark = mark_of_command();
    start_or_resume(mark, disk_bytes);
    const Progress progress = in_phases(bar_, phase_count());
    Corpus held_out;
    try {
      held_out = write(progress);
      after_writing();
    } catch (const Interrupted&) {
      bar_.erase();
      if (work_path(given_) && folder_->bytes() > 0)
        log::warning("the work so far is in {}; the same command goes on from there", folder_->path().string());
      throw;
    }
    mark.remove_all();
    if (given_.dry_run) return std::nullopt;
    given_.work_folder ? quantizer_.rounded_tensors().remove_all() : folder_->clear();
    return measure(held_out, progress);
  }

 private:
  static constexpr std::string_view kMarkName = "started";

  int phase_count() const {
    constexpr int kAfterGradients = 3;  // rounding, writing and measuring
    return (std::holds_alternative<CorpusPlan>(source_) ? 1 : 0) + (quantizer_.rescales() ? 1 : 0) + 1 +
           (given_.dry_run ? 0 : kAfterGradients);
  }

  /// Says what the run will take, and gives its need of disk.
  uint64_t estimate() const {
    const auto* plan = std::get_if<CorpusPlan>(&source_);
    const size_t chunks = plan != nullptr ? plan->chunks : std::get<Corpus>(source_).chunks().count();
    const bool writes_text = plan != nullptr && needs_answers(*plan);
    const CalibrationSize size = {given_.options.effort, chunks - chunks / kHeldOutOneIn, length_, writes_text};
    const CalibrationNeeds needs = calibration_needs(StagedModel(whole_), size, machine_);
    const uint64_t writer_bytes = writes_text ? gguf_bytes(plain_quantizer().outline()) : 0;
    const uint64_t disk_bytes = std::max(needs.disk_bytes + quantizer_.file_bytes(), writer_bytes);
    const bool is_default = plan != nullptr && plan->is_default();
    const char* kind = is_default ? "the model's own text" : plan != nullptr ? "conversations" : "text";
    log::info("calibrating on {}{} tokens of {} on {} takes {}, {} of memory and {} {}",
              plan != nullptr && !is_default ? "up to " : "", chunks * length_, kind,
              machine_.gpu ? machine_.gpu->info().name : "the CPU", rough_duration(needs.seconds),
              human_bytes(needs.memory_bytes), human_bytes(disk_bytes),
              folder_ ? "in " + folder_->path().string() : "of disk");
    warn_if_memory_is_short("calibrating", needs.memory_bytes);
    if (writes_text && writer_bytes + kWritingCacheBytes > needs.memory_bytes && writer_bytes > needs.memory_bytes / 2)
      log::info("writing the text is slow unless {} of memory is free; a finished text for --calibrate skips that step",
                human_bytes(writer_bytes + kWritingCacheBytes));
    return disk_bytes;
  }

  /// It only tells the user whether a run resumes. Each saved file has a key of its own.
  SavedWork mark_of_command() const {
    SavedWork mark = saved_->after(str("{} {} {} {} {}", *given_.text_path, given_.chunks, given_.options.effort.name,
                                       quantizer_.file_bytes(), quantizer_.rescales()));
    for (const Tensor& tensor : quantizer_.outline().tensors) mark = mark.after(info(tensor.encoding).name);
    const auto* corpus = std::get_if<Corpus>(&source_);
    return corpus != nullptr ? mark.after(std::span(corpus->tokens)) : mark;
  }

  void start_or_resume(const SavedWork& mark, uint64_t disk_bytes) const {
    const bool resumes = mark.has(kMarkName);
    const std::string folder = folder_->path().string();
    if (resumes) log::info("what an earlier run has saved there is not done again");
    if (!resumes && !given_.work_folder && folder_->bytes() > 0)
      log::warning("{} holds the work of another model or command, and is emptied when this one ends", folder);
    // The output is usually on the same disk.
    const uint64_t needed = disk_bytes + (given_.work_folder ? 0 : quantizer_.file_bytes());
    refuse_without_room((folder_->path() / "*.saved").string(), left_after(needed, resumes ? folder_->bytes() : 0));
    mark.save(kMarkName, {Tensor::of_floats("unused", {1}, {0})});
  }

  std::optional<Evaluation> measure(const Corpus& held_out, const Progress& progress) {
    if (given_.output == kStdout || !fs::is_regular_file(given_.output)) return std::nullopt;
    try {
      const LoadedModel written(read_gguf(given_.output));
      return evaluate_by_stages(written, whole_, held_out.sample(kMostMeasuredChunks).chunks(), machine_, progress);
    } catch (const Interrupted&) {
      bar_.erase();
      log::warning("{} is complete, and only its measuring was stopped", given_.output);
      return std::nullopt;
    }
  }

  Quantizer plain_quantizer() const { return {whole_, {.allows_requantizing = true}, machine_}; }

  /// A plain copy in 4 bits writes about three times as fast as the original, and needs a third of the memory.
  Chat open_writer(const Progress& progress) const {
    if (!saved_->has("writer")) {
      Quantizer plain = plain_quantizer();
      write_gguf(plain.result(), saved_->path("writer"), [&](auto... /*counts*/) { progress("writing text", 0, 0); });
    }
    Model writer = model_;
    set_internals(writer, std::make_shared<LoadedModel>(saved_->load("writer")));
    EngineOptions options = given_.machine;
    options.context_size = std::min(4 * length_, model_.context_length());
    options.cache_size = kWritingCacheBytes;
    options.cache_type = "q8_0";
    options.speculate = options.fills_cache = false;
    if (!machine_.gpu) options.device = "cpu";
    return Chat(writer, options);
  }

  Corpus text(const Progress& progress) const {
    const auto* plan = std::get_if<CorpusPlan>(&source_);
    if (plan == nullptr) return std::get<Corpus>(source_);
    Corpus corpus = write_corpus(
        model_, *plan, [&] { return open_writer(progress); }, *saved_, progress);
    saved_->remove("writer");
    check_length(corpus, *given_.text_path, given_.chunks);
    return corpus;
  }

  /// Gives the chunks that were held out.
  Corpus write(const Progress& progress) {
    Corpus corpus = text(progress);
    Corpus held_out = corpus.hold_out();
    quantizer_.calibrate(corpus, *saved_, progress);
    if (given_.dry_run) return held_out;
    quantizer_.round(progress);
    write_gguf(quantizer_.result(), given_.output, progress);
    return held_out;
  }

  Quantizer& quantizer_;
  const Model& model_;
  const LoadedModel& whole_;
  const QuantizeFlags& given_;
  Machine& machine_;
  size_t length_;
  CalibrationSource source_;
  std::optional<WorkFolder> folder_;
  std::optional<SavedWork> saved_;
  ProgressBar bar_{ProgressBar::Unit::share};
};

}  // namespace

std::optional<Evaluation> write_calibrated(Quantizer& quantizer, const Model& model, const LoadedModel& whole,
                                           const QuantizeFlags& given, Machine& machine,
                                           const std::function<void()>& after_writing) {
  return CalibratedRun(quantizer, model, whole, given, machine).run(after_writing);
}

}  // namespace infer::cli
