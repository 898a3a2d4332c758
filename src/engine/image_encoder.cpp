#include "engine/image_encoder.h"

#include "base/error.h"
#include "sample/sampler.h"

namespace infer {

void ImageEncoder::add_patch(const Pixels& tile, size_t x, size_t y, std::vector<float>& numbers) const {
  const size_t size = tower_.patch_size;
  for (size_t channel = 0; channel < Pixels::kChannels; ++channel) {
    const float mean = 255 * tower_.mean[channel];
    const float factor = 1 / (255 * tower_.deviation[channel]);
    for (size_t row = y * size; row < (y + 1) * size; ++row) {
      for (size_t column = x * size; column < (x + 1) * size; ++column)
        numbers.push_back((static_cast<float>(tile.at(column, row)[channel]) - mean) * factor);
    }
  }
}

std::vector<float> ImageEncoder::encode(const Pixels& tile, const std::atomic<bool>* abandon) {
  const size_t merge = tower_.merge;
  const Extent squares = tower_.grid_of(tile.extent);
  std::vector<Coordinates> coordinates(squares.area() * merge * merge);
  std::vector<float> patches;
  std::vector<float> positions;
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const size_t square = i / merge / merge;
    const auto x = static_cast<uint32_t>(square % squares.width * merge + i % merge);
    const auto y = static_cast<uint32_t>(square / squares.width * merge + i / merge % merge);
    coordinates[i] = {0, y, x};
    add_patch(tile, x, y, patches);
    if (!tower_.position) continue;
    const std::vector<float> own = tower_.position({squares.width * merge, squares.height * merge}, x, y);
    positions.insert(positions.end(), own.begin(), own.end());
  }

  const auto batch_of = [&](size_t rows) {
    return Batch{.tokens = std::vector<int32_t>(rows),
                 .segments = {{.count = rows, .is_bidirectional = true, .coordinates = coordinates}},
                 .abandon = abandon};
  };
  Pass::Given given = {{tower_.patches, patches}};
  if (tower_.positions) given[*tower_.positions] = positions;
  if (Batch batch = batch_of(coordinates.size()); !body_.run(batch, given)) return {};
  given.clear();
  for (size_t i = 0; i < tower_.body.kept().size(); ++i)
    given[tower_.head.splits().front().given[i]] = body_.read(tower_.body.kept()[i]);
  if (Batch batch = batch_of(squares.area()); !head_.run(batch, given)) return {};
  const std::span<const float> rows = head_.read(tower_.output);
  if (!all_finite(rows)) throw Error("the vision tower's results are not finite; its weights are damaged");
  return {rows.begin(), rows.end()};
}

}  // namespace infer
