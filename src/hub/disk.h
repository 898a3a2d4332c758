// The small operations on files that the caches share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace infer::hub {

namespace fs = std::filesystem;

/// The size of a regular file, through links.
std::optional<uint64_t> size_of(const fs::path& path);

/// The absolute path, through links to folders, but not through a link at its end.
fs::path place_of(const fs::path& path);

/// Creates the folders above `path`, and returns it.
std::string with_parents(std::string path);

/// Whole or not at all, with the folders above it.
void write_file(const std::string& path, std::string_view content);

/// Makes a symbolic link unless there is one. False where there can be none, as on FAT and for most users of Windows.
bool try_link(const fs::path& link, const fs::path& target);

/// Nothing if the folder is absent, and what can be read if it is not ours.
std::vector<fs::path> entries_in(const fs::path& folder);

/// As entries_in, at every depth. A folder comes before what it holds, and links are not followed.
std::vector<fs::path> entries_below(const fs::path& folder);

/// Removes a file or a link, if it is there. Returns the bytes that this frees.
uint64_t remove_file(const fs::path& path);

/// Removes the folders that hold no file, `folder` among them.
void remove_empty_folders(const fs::path& folder);

}  // namespace infer::hub
