// WebP, through libwebp. A still image is an animation of one frame.
#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "media/codecs.h"

namespace infer::media {

Stored read_webp(std::string_view file, bool has_pixels) {
  const WebPData data = {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data), WebPDemuxDelete);
  if (!chunks) throw damaged_image("WebP", "it is cut short, or its chunks do not fit together");
  Stored stored{
      {WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH), WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT)}};
  if (WebPChunkIterator exif; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    stored.exif.assign(exif.chunk.bytes, exif.chunk.bytes + exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
  }
  if (!has_pixels) return stored;

  WebPIterator frame;
  if (WebPDemuxGetFrame(chunks.get(), 1, &frame) == 0) throw damaged_image("WebP", "it has no frame");
  stored.channels = 4;
  stored.bytes.resize(stored.extent.area() * stored.channels);  // transparent, where the frame does not reach
  const size_t row_bytes = stored.extent.width * stored.channels;
  const size_t start = frame.y_offset * row_bytes + frame.x_offset * stored.channels;
  WebPDecoderConfig config;
  WebPInitDecoderConfig(&config);
  config.output.colorspace = MODE_RGBA;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {stored.bytes.data() + start, static_cast<int>(row_bytes), stored.bytes.size() - start};
  const VP8StatusCode status = WebPDecode(frame.fragment.bytes, frame.fragment.size, &config);
  WebPDemuxReleaseIterator(&frame);
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status != VP8_STATUS_OK) throw damaged_image("WebP", "its pixels cannot be decoded");
  return stored;
}

}  // namespace infer::media
