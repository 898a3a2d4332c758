// JPEG, through libjpeg-turbo.
#include <csetjmp>
#include <cstdio>

// clang-format off: these need the above, and each other
#include <jerror.h>
#include <jpeglib.h>
// clang-format on

#include "base/at_exit.h"
#include "media/codecs.h"

namespace infer::media {
namespace {

/// The library reports an error by a long jump, so what that would skip lives here.
struct JpegReading {
  jpeg_decompress_struct state{};
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  std::jmp_buf exit{};
  char message[JMSG_LENGTH_MAX] = "it has too many scans";
  Stored stored;

  static JpegReading& of(j_common_ptr state) { return *static_cast<JpegReading*>(state->client_data); }
};

[[noreturn]] void fail_jpeg(j_common_ptr state) {
  state->err->format_message(state, JpegReading::of(state).message);
  std::longjmp(JpegReading::of(state).exit, 1);
}

/// Cameras write stray bytes and odd markers, which do no harm. After these warnings, pixels are made up.
void note_jpeg(j_common_ptr state, int /*level*/) {
  const int code = state->err->msg_code;
  const bool lacks_scans = code == JWRN_JPEG_EOF && JpegReading::of(state).state.progressive_mode != 0;
  if (lacks_scans || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)
    fail_jpeg(state);
}

/// Each scan of a progressive file takes a pass over the image, however short it is. Encoders write about ten.
void limit_scans(j_common_ptr state) {
  constexpr int kMostScans = 100;
  if (JpegReading::of(state).state.input_scan_number > kMostScans) std::longjmp(JpegReading::of(state).exit, 1);
}

bool run_jpeg(JpegReading& reading, std::string_view file, bool has_pixels) {
  jpeg_decompress_struct& state = reading.state;
  Stored& stored = reading.stored;
  if (setjmp(reading.exit) != 0) return false;
  jpeg_create_decompress(&state);
  state.progress = &reading.progress;
  jpeg_mem_src(&state, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_save_markers(&state, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&state, TRUE);
  stored.extent = {state.image_width, state.image_height};
  for (jpeg_saved_marker_ptr marker = state.marker_list; marker != nullptr && stored.exif.empty();
       marker = marker->next) {
    const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (content.starts_with("Exif")) stored.exif = content;
  }
  if (!has_pixels) return true;
  stored.channels = state.num_components == 4 ? 4 : Pixels::kChannels;
  state.out_color_space = stored.channels == 4 ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&state);
  stored.bytes.resize(stored.extent.area() * stored.channels);
  while (state.output_scanline < state.output_height) {
    uint8_t* row = &stored.bytes[state.output_scanline * stored.extent.width * stored.channels];
    jpeg_read_scanlines(&state, &row, 1);
  }
  return true;
}

/// Inks are stored inverted, so a colour is its ink times the black.
void mix_inks(std::vector<uint8_t>& bytes) {
  for (size_t i = 0; i < bytes.size(); i += 4) {
    for (size_t channel = 0; channel < Pixels::kChannels; ++channel)
      bytes[i + channel] = (bytes[i + channel] * bytes[i + 3] + 127) / 255;
    bytes[i + 3] = 255;
  }
}

}  // namespace

Stored read_jpeg(std::string_view file, bool has_pixels) {
  JpegReading reading;
  reading.state.client_data = &reading;
  reading.state.err = jpeg_std_error(&reading.errors);
  reading.errors.error_exit = fail_jpeg;
  reading.errors.emit_message = note_jpeg;
  reading.progress.progress_monitor = limit_scans;
  const AtExit release([&] { jpeg_destroy_decompress(&reading.state); });
  if (!run_jpeg(reading, file, has_pixels)) throw damaged_image("JPEG", reading.message);
  if (reading.stored.channels == 4) mix_inks(reading.stored.bytes);
  return std::move(reading.stored);
}

}  // namespace infer::media
