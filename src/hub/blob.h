// Bringing one file into a cache: locked against other processes, resumed, and verified before it is named.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "hub/connection.h"

namespace infer::hub {

/// Ends the name of a blob until it is whole.
constexpr std::string_view kIncomplete = ".incomplete";

/// A file on a server, and its place in a cache.
struct Blob {
  std::string name;  ///< for messages
  std::string url;
  std::string checksum;  ///< SHA-256, or git's SHA-1
  uint64_t size = 0;
  std::string path;
  std::string lock;
  std::string link;          ///< where it appears under its own name; empty for nowhere
  bool is_editable = false;  ///< a text file, such as config.json, that the user may have changed
  std::set<FileId> damaged;  ///< the files that find_damage() saw, so another process's repair is not among them
};

/// Told often how many of a file's bytes are done.
using Report = std::function<void(uint64_t bytes)>;

/// Whether its file is whole, as far as is known.
bool is_stored(const Blob& blob);

/// How much of it is in the cache, whole or incomplete.
uint64_t bytes_present(const Blob& blob);

/// Reads all of the file.
bool has_checksum(const std::string& path, const std::string& checksum, const Report& report);

/// Reads what the cache holds of a finished download. A copy with the wrong checksum counts as missing from then on.
void find_damage(Blob& blob, const Report& report);

/// Completes the blob, and makes its link. A damaged copy stays until the new one is verified, and if it is editable it
/// is then kept beside the link, under another name.
void download_blob(Connection& connection, const Blob& blob, const Report& report);

/// Whether a process holds this lock.
bool is_downloading(const std::string& lock);

}  // namespace infer::hub
