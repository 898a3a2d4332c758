#include "media/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace infer::media {
namespace {

double radius_of(Filter filter) { return filter == Filter::lanczos ? 3 : filter == Filter::bicubic ? 2 : 1; }

double weight_at(Filter filter, double distance) {
  const auto sinc = [](double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); };
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::lanczos) return sinc(x) * sinc(x / 3);
  if (filter == Filter::bilinear) return 1 - x;
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;  // Catmull-Rom
}

/// How each place along a new side is summed from the old one.
struct Resampling {
  struct Taps {
    size_t first;
    std::vector<int16_t> weights;
  };

  Resampling(size_t old_size, size_t size, Filter filter) : places(size) {
    const double step = static_cast<double>(old_size) / size;
    const double spread = std::max(step, 1.0);
    const double reach = radius_of(filter) * spread;
    std::vector<std::vector<double>> exact(size);
    double largest = 0;
    for (size_t i = 0; i < size; ++i) {
      const double centre = (i + 0.5) * step;
      places[i].first = std::floor(std::max(centre - reach + 0.5, 0.0));
      const size_t end = std::min<size_t>(std::floor(centre + reach + 0.5), old_size);
      for (size_t at = places[i].first; at < end; ++at)
        exact[i].push_back(weight_at(filter, (at + 0.5 - centre) / spread));
      const double sum = std::accumulate(exact[i].begin(), exact[i].end(), 0.0);
      for (double& weight : exact[i]) largest = std::max(largest, weight /= sum);
    }
    constexpr int kMostBits = 22;
    while (bits < kMostBits && std::lround(std::ldexp(largest, bits + 1)) <= INT16_MAX) ++bits;
    for (size_t i = 0; i < size; ++i) {
      std::ranges::transform(exact[i], std::back_inserter(places[i].weights),
                             [&](double weight) { return std::lround(std::ldexp(weight, bits)); });
    }
  }

  int32_t half() const { return 1 << (bits - 1); }
  uint8_t byte_of(int32_t sum) const { return std::clamp(sum >> bits, 0, 255); }

  std::vector<Taps> places;
  int bits = 0;  ///< of the weights' fractions
};

Pixels with_width(const Pixels& pixels, size_t width, Filter filter) {
  const Resampling across(pixels.extent.width, width, filter);
  Pixels result = {{width, pixels.extent.height},
                   std::vector<uint8_t>(width * pixels.extent.height * Pixels::kChannels)};
  uint8_t* next = result.bytes.data();
  for (size_t y = 0; y < pixels.extent.height; ++y) {
    for (const auto& [first, weights] : across.places) {
      int32_t red = across.half(), green = red, blue = red;  // NOLINT(readability-isolate-declaration)
      const uint8_t* source = pixels.at(first, y);
      for (const int32_t weight : weights) {
        red += weight * *source++;
        green += weight * *source++;
        blue += weight * *source++;
      }
      for (const int32_t sum : {red, green, blue}) *next++ = across.byte_of(sum);
    }
  }
  return result;
}

Pixels with_height(const Pixels& pixels, size_t height, Filter filter) {
  const Resampling down(pixels.extent.height, height, filter);
  std::vector<int32_t> sums(pixels.extent.width * Pixels::kChannels);
  Pixels result = {{pixels.extent.width, height}, std::vector<uint8_t>(sums.size() * height)};
  auto next = result.bytes.begin();
  for (const auto& [first, weights] : down.places) {
    std::ranges::fill(sums, down.half());
    const uint8_t* source = pixels.at(0, first);
    for (const int32_t weight : weights) {
      for (int32_t& sum : sums) sum += weight * *source++;
    }
    next = std::ranges::transform(sums, next, [&](int32_t sum) { return down.byte_of(sum); }).out;
  }
  return result;
}

}  // namespace

Pixels resized(Pixels pixels, Extent extent, Filter filter) {
  // A tall strip that is widened first could take far more memory than any picture.
  constexpr size_t kMostBetween = 1 << 28;
  if (extent.width * pixels.extent.height > kMostBetween) pixels = with_height(pixels, extent.height, filter);
  if (extent.width != pixels.extent.width) pixels = with_width(pixels, extent.width, filter);
  return extent.height != pixels.extent.height ? with_height(pixels, extent.height, filter) : pixels;
}

Pixels cropped(const Pixels& pixels, size_t left, size_t top, Extent extent) {
  Pixels part = {extent};
  for (size_t y = top; y < top + extent.height; ++y)
    part.bytes.insert(part.bytes.end(), pixels.at(left, y), pixels.at(left, y) + extent.width * Pixels::kChannels);
  return part;
}

}  // namespace infer::media
