#include "media/image.h"

#include <algorithm>
#include <cstring>

#include "media/codecs.h"

namespace infer::media {
namespace {

struct Format {
  size_t place;  ///< of its signature
  std::string_view signature;
  std::string_view name;  ///< its media type, if it is read
  Stored (*read)(std::string_view file, bool has_pixels) = nullptr;
};

constexpr Format kFormats[] = {{0, "\xff\xd8\xff", "image/jpeg", read_jpeg},
                               {0, "\x89PNG", "image/png", read_png},
                               {8, "WEBP", "image/webp", read_webp},
                               {4, "ftypavif", "AVIF"},
                               {4, "ftyphei", "HEIC"},
                               {4, "ftypmif1", "HEIC"},
                               {0, "GIF8", "GIF"},
                               {0, "II*", "TIFF"},
                               {0, {"MM\0*", 4}, "TIFF"},
                               {0, "BM", "BMP"},
                               {0, "%PDF", "PDF"}};

const Format& format_of(std::string_view file) {
  if (file.empty()) throw UsageError("the image is empty");
  for (const Format& format : kFormats) {
    if (!file.substr(std::min(format.place, file.size())).starts_with(format.signature)) continue;
    if (format.read == nullptr)
      throw UsageError("the image is in the {} format; save it as JPEG, PNG or WebP", format.name);
    return format;
  }
  throw UsageError("the image is not a JPEG, PNG or WebP file");
}

/// How the stored pixels become upright: first each side may be reversed, and then the two may be exchanged.
struct Orientation {
  bool reverses_x = false, reverses_y = false, exchanges = false;

  Extent upright(Extent stored) const { return exchanges ? Extent{stored.height, stored.width} : stored; }
};

/// From the first directory. As in viewers, one that is missing or damaged changes nothing.
Orientation orientation_of(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  if (exif.starts_with("Exif")) exif.remove_prefix(std::min<size_t>(6, exif.size()));
  const auto number_at = [&](size_t place, size_t bytes) {
    size_t number = 0;
    for (size_t i = 0; i < bytes && place + bytes <= exif.size(); ++i)
      number |= size_t{static_cast<uint8_t>(exif[place + i])} << 8 * (exif[0] == 'M' ? bytes - 1 - i : i);
    return number;
  };
  const size_t directory = number_at(4, 4);
  for (size_t i = 0; i < number_at(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number_at(entry, 2) != kOrientationTag) continue;
    const size_t code = number_at(entry + 8, 2);
    return {code == 2 || code == 3 || code == 7 || code == 8, code == 3 || code == 4 || code == 6 || code == 7,
            code >= 5 && code <= 8};
  }
  return {};
}

void lay_on_white(Stored& stored) {
  if (stored.channels == Pixels::kChannels) return;
  for (size_t i = 0; i < stored.extent.area(); ++i) {
    const unsigned opacity = stored.bytes[4 * i + 3];
    for (size_t channel = 0; channel < Pixels::kChannels; ++channel)
      stored.bytes[Pixels::kChannels * i + channel] =
          (stored.bytes[4 * i + channel] * opacity + 255 * (255 - opacity) + 127) / 255;
  }
  stored.bytes.resize(Pixels::kChannels * stored.extent.area());
}

Pixels turned(Pixels stored, const Orientation& orientation) {
  if (!orientation.reverses_x && !orientation.reverses_y && !orientation.exchanges) return stored;
  const auto [width, height] = stored.extent;
  Pixels upright = {orientation.upright(stored.extent), std::vector<uint8_t>(stored.bytes.size())};
  for (size_t y = 0; y < height; ++y) {
    for (size_t x = 0; x < width; ++x) {
      const uint8_t* pixel =
          stored.at(orientation.reverses_x ? width - 1 - x : x, orientation.reverses_y ? height - 1 - y : y);
      std::memcpy(&upright.bytes[(orientation.exchanges ? x * height + y : y * width + x) * Pixels::kChannels], pixel,
                  Pixels::kChannels);
    }
  }
  return upright;
}

}  // namespace

Extent extent_of(std::string_view file) {
  const Stored header = format_of(file).read(file, false);
  if (header.extent.area() > kMostPixels)
    throw UsageError("the image has {} x {} pixels, and the limit is {} megapixels", header.extent.width,
                     header.extent.height, kMostPixels / 1'000'000);
  return orientation_of(header.exif).upright(header.extent);
}

Pixels decode(std::string_view file) {
  extent_of(file);
  Stored stored = format_of(file).read(file, true);
  lay_on_white(stored);
  return turned({stored.extent, std::move(stored.bytes)}, orientation_of(stored.exif));
}

std::string_view media_type(std::string_view file) { return format_of(file).name; }

}  // namespace infer::media
