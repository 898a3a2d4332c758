// WebP, through libwebp. Its decoder of animations takes still images too.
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

  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> frames(WebPAnimDecoderNew(&data, nullptr),
                                                                                  WebPAnimDecoderDelete);
  uint8_t* first = nullptr;
  if (int time = 0; !frames || WebPAnimDecoderGetNext(frames.get(), &first, &time) == 0)
    throw damaged_image("WebP", "its pixels cannot be decoded");
  stored.channels = 4;
  stored.bytes.assign(first, first + stored.extent.area() * stored.channels);
  return stored;
}

}  // namespace infer::media
