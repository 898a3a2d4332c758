// The models that are loaded. They share one runtime, and make room for each other.
#pragma once

#include <set>

#include "tools/serve/model_directory.h"
#include "tools/serve/served_model.h"

namespace infer::cli {

/// Any threads may share it.
class ModelPool {
 public:
  using Listing = ModelDirectory::Listing;
  /// The model stays loaded while one of these lives.
  using Lease = std::shared_ptr<ServedModel>;

  struct Options {
    Dispatcher::Limits limits;
    std::optional<size_t> interleaved;
    uint64_t memory = 0;  ///< as in RuntimeOptions
  };

  ModelPool(const GenerationFlags& flags, const Options& options, Metrics& metrics);

  /// Null unless it is loaded.
  Lease find(const Listing& listing);
  /// Loads it if need be. If memory is short, the least recently used idle models are unloaded. If none is idle, it
  /// waits for one, and calls `while_waiting` often, which may throw. Throws a Refusal if the model cannot be loaded,
  /// or if too many requests wait.
  Lease use(const Listing& listing, const std::function<void()>& while_waiting);
  /// Before there are requests. It unloads nothing, and does nothing if there is no room. It throws the cause itself.
  void preload(const Listing& listing);
  /// As soon as it is idle.
  void unload(const Listing& listing);

  /// The latest to be used first.
  std::vector<api::ModelCard> loaded_cards();
  /// Throws a Refusal if the files of every loaded model have changed.
  void check_files();

 private:
  struct Slot {
    api::ModelCard card;
    std::unique_ptr<ServedModel> model;
    size_t users = 0;
    bool is_leaving = false;   ///< another model waits for its memory
    bool is_unwanted = false;  ///< it goes with its last user
  };

  using Slots = std::list<Slot>;

  /// These three need the lock.
  Slots::iterator slot_of(const Listing& listing);
  Lease lease(const Listing& listing);
  void remove(Slots::iterator slot, std::unique_lock<std::mutex>& lock, const char* reason);

  /// `make_room` is called once its size is known, before its engine is made.
  std::unique_ptr<ServedModel> open(const Listing& listing, const std::function<void(const Model&)>& make_room);
  Slot load(const Listing& listing, const std::function<void(const Model&)>& make_room);
  void make_room_for(const Model& model, const std::function<void()>& while_waiting);
  void wait_until(std::unique_lock<std::mutex>& lock, const std::function<bool()>& holds,
                  const std::function<void()>& while_waiting);

  const GenerationFlags& flags_;
  const Options options_;
  Metrics& metrics_;
  const Runtime runtime_;

  std::mutex mutex_;
  std::condition_variable has_changed_;
  Slots slots_;  ///< the latest to be used first
  bool is_loading_ = false;
  size_t unloading_ = 0;          ///< models that have left the slots, and still take memory
  size_t waiting_ = 0;            ///< requests in use()
  std::set<std::string> failed_;  ///< at their last try; for the thread that is loading
};

}  // namespace infer::cli
