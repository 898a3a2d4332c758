#include "tools/serve/model_watch.h"

#include "base/error.h"
#include "base/log.h"
#include "base/signals.h"
#include "library/facts.h"

namespace infer::cli {

ModelWatch::ModelWatch(const Model& model, const std::optional<Model>& draft) : models_{model} {
  if (draft) models_.push_back(*draft);
  read_lost_pages_as_zeros();
}

std::optional<Refusal> ModelWatch::refusal() {
  const std::scoped_lock lock(mutex_);
  if (refusal_) return refusal_;
  try {
    for (const Model& model : models_) checkpoint_of(model).watch.check();
  } catch (const Error& error) {
    log::warning("no more requests for this model are answered: {}", error.what());
    // The path would show the machine's folders to every client.
    refusal_ = {503, "the model's file was written to, or became unreadable, while in use; restart the server",
                "model_file_changed"};
  }
  return refusal_;
}

void ModelWatch::check() {
  if (const std::optional<Refusal> found = refusal()) throw Refusal(*found);
}

}  // namespace infer::cli
