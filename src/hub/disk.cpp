#include "hub/disk.h"

#include "base/output_file.h"

namespace infer::hub {
namespace {

template <class Iterator>
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code failure;
  for (Iterator entry(folder, fs::directory_options::skip_permission_denied, failure); !failure && entry != Iterator();
       entry.increment(failure)) {
    entries.push_back(entry->path());
  }
  return entries;
}

}  // namespace

std::optional<uint64_t> size_of(const fs::path& path) {
  std::error_code absent;
  const uint64_t size = fs::file_size(path, absent);
  return absent ? std::nullopt : std::optional(size);
}

fs::path place_of(const fs::path& path) {
  const fs::path whole = fs::absolute(path);
  return whole.has_filename() ? fs::weakly_canonical(whole.parent_path()) / whole.filename()
                              : fs::weakly_canonical(whole);
}

std::string with_parents(std::string path) {
  fs::create_directories(fs::path(path).parent_path());
  return path;
}

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(with_parents(path));
  file.write(content);
  file.commit();
}

// Wine reports success, and makes nothing.
bool try_link(const fs::path& link, const fs::path& target) {
  std::error_code failure;
  fs::create_symlink(fs::path(target).make_preferred(), with_parents(link.string()), failure);
  return fs::is_symlink(link, failure);
}

std::vector<fs::path> entries_in(const fs::path& folder) { return entries_of<fs::directory_iterator>(folder); }

std::vector<fs::path> entries_below(const fs::path& folder) {
  return entries_of<fs::recursive_directory_iterator>(folder);
}

uint64_t remove_file(const fs::path& path) {
  const bool is_last_name = fs::is_regular_file(fs::symlink_status(path)) && fs::hard_link_count(path) == 1;
  const uint64_t bytes = is_last_name ? fs::file_size(path) : 0;
  fs::remove(path);
  return bytes;
}

void remove_empty_folders(const fs::path& folder) {
  if (!fs::is_directory(fs::symlink_status(folder))) return;
  for (const fs::path& entry : entries_in(folder)) remove_empty_folders(entry);
  std::error_code not_empty;
  fs::remove(folder, not_empty);
}

}  // namespace infer::hub
