// The cache's tier on disk, for one model and one kind of arithmetic. A thread of its own writes the pages.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "base/page_kinds.h"
#include "cache/page_files.h"

namespace infer {

/// Nothing here throws for a fault of the disk: the cache then warns once, and goes without.
class DiskCache {
 public:
  using Time = PageFiles::Time;

  /// In tokens. Shorter sequences stay off the disk.
  static constexpr size_t kShortest = 1024;

  struct Options {
    std::filesystem::path folder;
    uint64_t most_bytes;
    /// Of all that shapes a page but its key and tokens. It may be slow, so it is asked for once, at the first use.
    std::function<Digest()> identity;
    double seconds_per_token;  ///< that computing would take
    size_t shortest = kShortest;
  };

  struct Page {
    Digest entry;
    PageKind kind;

    bool operator<(const Page& other) const { return std::tie(entry, kind) < std::tie(other.entry, other.kind); }
  };

  explicit DiskCache(Options options) : options_(std::move(options)), files_(options_.folder) {}
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;
  /// Writes what is still waiting.
  ~DiskCache();

  size_t shortest() const { return options_.shortest; }

  /// Whether it can be used. It must have said so before the next three are called.
  bool open();
  bool has(const Page& page) const { return files_.has(name_of(page)); }
  bool read(const Page& page, std::span<std::byte> bytes) const { return files_.read(name_of(page), bytes); }
  void remove(const Page& page) const { files_.remove(name_of(page)); }
  /// Whether reading so many tokens in this time has been quicker than computing them. If not, the disk is left alone
  /// for a while.
  bool keeps_up(double seconds, size_t tokens);

  /// Returns at once. The content must stay as it is until cancel_write(). A page that is on disk only counts as used.
  void write_later(const Page& page, PageContent content, Time used);
  /// It waits at most for a copy of the page in memory, never for the disk.
  void cancel_write(const Page& page);
  void cancel_writes();

 private:
  struct Write {
    Page page;
    PageContent content;
    Time used;
  };

  Digest name_of(const Page& page) const;
  void write_all();
  void write_first(std::unique_lock<std::mutex>& lock);

  Options options_;
  PageFiles files_;
  std::once_flag opening_;
  std::optional<Digest> identity_;  ///< once it is open
  std::atomic<std::chrono::steady_clock::time_point> paused_until_{};

  std::mutex mutex_;  ///< for the rest
  std::condition_variable has_changed_;
  std::list<Write> waiting_;
  std::map<Page, std::list<Write>::iterator> places_;
  std::optional<Page> being_copied_;
  bool is_closing_ = false;

  // For the thread alone.
  std::vector<std::byte> copy_;
  bool has_trimmed_ = false;
  bool has_warned_ = false;
  std::thread thread_;
};

}  // namespace infer
