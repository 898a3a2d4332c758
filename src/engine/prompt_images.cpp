#include "engine/prompt_images.h"

#include <algorithm>

#include "base/log.h"
#include "base/stopwatch.h"

namespace infer {

PromptImages::PromptImages(List images, const ModelGraph::ImageInputs& inputs)
    : images_(std::move(images)), is_bidirectional_(inputs.is_bidirectional) {
  for (const auto& image : images_) {
    if (inputs.has_coordinates) add_coordinates(*image);
  }
}

/// An image's rows count from the same place on each axis. What follows it goes on from the greatest of them.
void PromptImages::add_coordinates(const PromptImage& image) {
  uint32_t next = coordinates_.empty() ? 0 : coordinates_.back()[0] + 1;
  for (; coordinates_.size() < image.positions.front(); ++next) coordinates_.push_back({next, next, next});
  const Extent grid = image.grids.front();
  for (uint32_t y = 0; y < grid.height; ++y) {
    for (uint32_t x = 0; x < grid.width; ++x) coordinates_.push_back({next, next + y, next + x});
  }
  next += std::max(grid.width, grid.height);
  coordinates_.push_back({next, next, next});
}

void PromptImages::name_rows(std::vector<CacheToken>& prompt) const {
  for (const auto& image : images_) {
    std::array<uint64_t, sizeof(Digest) / sizeof(uint64_t)> words{};
    std::memcpy(words.data(), image->digest.data(), sizeof words);
    for (size_t row = 0; row < image->positions.size(); ++row)
      prompt[image->positions[row]] = static_cast<CacheToken>(words[row % words.size()] | uint64_t{1} << 63);
  }
}

PromptImages::Stretch PromptImages::stretch_from(size_t start, size_t most) const {
  const auto next = std::ranges::find_if(images_, [&](const auto& image) { return image->positions.back() >= start; });
  if (!is_bidirectional_ || next == images_.end()) return {most, false};
  const std::vector<size_t>& positions = (*next)->positions;
  if (start < positions.front()) return {std::min(most, positions.front() - start), false};
  return {positions.back() + 1 - start, true};
}

bool PromptImages::open_at(const PromptImage& image, size_t row, ImageEncoder& encoder,
                           const std::atomic<bool>* abandon) {
  if (open_.image != &image) open_ = {&image, image.decode()};
  if (row >= open_.first_row && row < open_.end_row) return true;
  size_t tile = 0;
  size_t first = 0;
  while (row >= first + image.grids[tile].area()) first += image.grids[tile++].area();
  const Stopwatch stopwatch;
  std::vector<float> rows = encoder.encode(open_.tiles[tile], abandon);
  if (rows.empty()) return false;
  log::debug("encoded tile {} of {} of an image in {:.3f} s", tile + 1, image.grids.size(), stopwatch.seconds());
  open_.rows = std::move(rows);
  open_.first_row = first;
  open_.end_row = first + image.grids[tile].area();
  return true;
}

bool PromptImages::write_rows(size_t start, std::span<float> is_token, std::span<float> rows, ImageEncoder& encoder,
                              const std::atomic<bool>* abandon) {
  const size_t width = rows.size() / is_token.size();
  if (open_.image != nullptr && open_.image->positions.back() < start) open_ = {};
  for (const auto& image : images_) {
    const std::vector<size_t>& positions = image->positions;
    for (size_t row = std::ranges::lower_bound(positions, start) - positions.begin();
         row < positions.size() && positions[row] < start + is_token.size(); ++row) {
      if (!open_at(*image, row, encoder, abandon)) return false;
      is_token[positions[row] - start] = 0;
      std::copy_n(&open_.rows[(row - open_.first_row) * width], width, &rows[(positions[row] - start) * width]);
    }
  }
  return true;
}

}  // namespace infer
