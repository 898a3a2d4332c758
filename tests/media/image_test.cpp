// Decoding against Pillow, and resizing against torchvision.
#include "media/image.h"

#include <zlib.h>

#include "base/files.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "media/resize.h"
#include "tests/support/models.h"

namespace infer::test {
namespace {

std::string picture(const std::string& name) { return read_file(fixture("pictures/" + name)); }

void expect_pixels(const Pixels& pixels, const Tensor& expected) {
  ASSERT_EQ(pixels.extent, (Extent{expected.shape[1], expected.shape[0]})) << expected.name;
  const std::vector<float> levels(pixels.at(0, 0), pixels.at(0, 0) + expected.weights());
  EXPECT_EQ(largest_difference(levels, expected.decode_all()), 0) << expected.name;
}

TEST(Images, DecodeAsInPillow) {
  size_t count = 0;
  for (const Tensor& expected : read_gguf(fixture("pictures/expected.gguf")).tensors) {
    if (!contains(expected.name, ".")) continue;
    const Pixels pixels = media::decode(picture(expected.name));
    expect_pixels(pixels, expected);
    EXPECT_EQ(media::extent_of(picture(expected.name)), pixels.extent) << expected.name;
    ++count;
  }
  EXPECT_EQ(count, 27);
}

TEST(Images, ResizeAsInTorchvision) {
  const Checkpoint expected = read_gguf(fixture("pictures/expected.gguf"));
  for (const auto& [name, filter] :
       {std::pair{"bilinear", Filter::bilinear}, {"bicubic", Filter::bicubic}, {"lanczos", Filter::lanczos}}) {
    for (const Extent extent : {Extent{7, 5}, {30, 13}, {8, 29}})
      expect_pixels(media::resized(media::decode(picture("plain.png")), extent, filter),
                    tensor(expected, str("{} {}x{}", name, extent.width, extent.height)));
  }
}

TEST(Images, MayHaveMoreAfterTheirEnd) {  // as a phone's motion photo has its film
  const Checkpoint expected = read_gguf(fixture("pictures/expected.gguf"));
  for (const char* name : {"plain.jpg", "plain.png", "plain.webp"})
    expect_pixels(media::decode(picture(name) + "....ftypmp42" + std::string(100, '\xff')), tensor(expected, name));
}

TEST(Images, ThatAreCutShortAreRefused) {
  for (const char* name : {"plain.jpg", "progressive.jpg", "plain.png", "plain.webp", "animated.webp"}) {
    const std::string whole = picture(name);
    for (size_t size = 16; size < whole.size() - 24; size += 7)
      EXPECT_REFUSED(media::decode(whole.substr(0, size)), "damaged") << name << " at " << size;
  }
}

TEST(Images, CannotClaimMoreThanTheirFileHas) {
  std::string file = picture("turned6.png");
  file[file.find("eXIf") - 4] = 0x60;
  EXPECT_REFUSED(media::extent_of(file), "cut short");
  EXPECT_REFUSED(media::extent_of(picture("wide.png").substr(0, 900)), "cut short");
}

TEST(Images, OfOtherFormatsAreNamed) {
  using namespace std::string_literals;
  EXPECT_REFUSED(media::extent_of("\0\0\0\x18"
                                  "ftypheic\0\0\0\0"s),
                 "HEIC");
  EXPECT_REFUSED(media::extent_of("GIF89a.........."), "GIF");
  EXPECT_REFUSED(media::extent_of("just some words here"), "JPEG, PNG");
  EXPECT_REFUSED(media::extent_of(""), "empty");
}

/// With another size in its header, and far too few pixels for that.
std::string png_claiming(uint32_t width, uint32_t height) {
  std::string file = picture("plain.png");
  const auto put = [&](size_t at, uint32_t number) {
    for (size_t i = 0; i < 4; ++i) file[at + i] = static_cast<char>(number >> (24 - 8 * i));
  };
  put(16, width);
  put(20, height);
  put(29, crc32(0, reinterpret_cast<const Bytef*>(&file[12]), 17));
  return file;
}

TEST(Images, HaveALimitAboveWhatCamerasMake) {
  EXPECT_EQ(media::extent_of(png_claiming(16320, 12240)), (Extent{16320, 12240}));
  EXPECT_REFUSED(media::extent_of(png_claiming(20000, 20000)), "20000 x 20000");
  EXPECT_REFUSED(media::decode(png_claiming(20000, 20000)), "limit");
}

}  // namespace
}  // namespace infer::test
