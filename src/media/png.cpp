// PNG, through libpng.
#include <png.h>

#include <cstring>

#include "base/at_exit.h"
#include "media/codecs.h"

namespace infer::media {
namespace {

/// The library reports an error by a long jump, so what that would skip lives here.
struct PngReading {
  std::string_view unread;
  png_structp state = nullptr;
  png_infop header = nullptr;
  std::string message;
  Stored stored;
};

[[noreturn]] void fail_png(png_structp state, const char* message) {
  static_cast<PngReading*>(png_get_error_ptr(state))->message = message;
  png_longjmp(state, 1);
}

void feed_png(png_structp state, png_bytep to, size_t bytes) {
  std::string_view& unread = static_cast<PngReading*>(png_get_io_ptr(state))->unread;
  if (bytes > unread.size()) png_error(state, "it is cut short");
  std::memcpy(to, unread.data(), bytes);
  unread.remove_prefix(bytes);
  // The library would allocate whatever length a chunk claims.
  if ((png_get_io_state(state) & PNG_IO_CHUNK_HDR) != 0 && png_get_uint_32(to) > unread.size())
    png_error(state, "it is cut short");
}

bool run_png(PngReading& reading, bool has_pixels) {
  png_structp state = reading.state;
  Stored& stored = reading.stored;
  if (setjmp(png_jmpbuf(state)) != 0) return false;
  png_set_read_fn(state, &reading, feed_png);
  png_set_keep_unknown_chunks(state, PNG_HANDLE_CHUNK_NEVER, reinterpret_cast<png_const_bytep>("zTXt\0iTXt\0iCCP"), 3);
  png_read_info(state, reading.header);
  stored.extent = {png_get_image_width(state, reading.header), png_get_image_height(state, reading.header)};
  png_bytep exif = nullptr;
  if (png_uint_32 length = 0; png_get_eXIf_1(state, reading.header, &length, &exif) != 0)
    stored.exif.assign(exif, exif + length);
  if (!has_pixels) return true;
  png_set_expand(state);
  png_set_scale_16(state);
  png_set_gray_to_rgb(state);
  const int passes = png_set_interlace_handling(state);
  png_read_update_info(state, reading.header);
  stored.channels = png_get_channels(state, reading.header);
  stored.bytes.resize(stored.extent.area() * stored.channels);
  for (size_t row = 0; row < passes * stored.extent.height; ++row)
    png_read_row(state, &stored.bytes[row % stored.extent.height * stored.extent.width * stored.channels], nullptr);
  return true;
}

}  // namespace

Stored read_png(std::string_view file, bool has_pixels) {
  PngReading reading{file};
  reading.state =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, &reading, fail_png, [](png_structp, const char* /*warning*/) {});
  reading.header = png_create_info_struct(reading.state);
  const AtExit release([&] { png_destroy_read_struct(&reading.state, &reading.header, nullptr); });
  if (reading.header == nullptr) throw std::bad_alloc();
  if (!run_png(reading, has_pixels)) throw damaged_image("PNG", reading.message);
  return std::move(reading.stored);
}

}  // namespace infer::media
