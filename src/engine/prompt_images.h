// The images in a request's prompt. Each is decoded and encoded only when its rows are not in the KV cache.
#pragma once

#include "arch/network.h"
#include "cache/cache_shape.h"
#include "cache/digest.h"
#include "engine/image_encoder.h"

namespace infer {

struct PromptImage {
  Digest digest;  ///< of its file and its layout
  /// Gives the tiles of its layout. Throws if the file is damaged.
  std::function<std::vector<Pixels>()> decode;
  std::vector<Extent> grids;      ///< of each tile's rows
  std::vector<size_t> positions;  ///< of all those rows, rising; the prompt has a filler token at each
};

class PromptImages {
 public:
  using List = std::vector<std::shared_ptr<const PromptImage>>;

  /// They are in the order of their positions.
  PromptImages(List images, const ModelGraph::ImageInputs& inputs);

  /// Gives each row a name that only the same row of the same image has.
  void name_rows(std::vector<CacheToken>& prompt) const;
  /// As a Segment takes them.
  std::span<const Coordinates> coordinates() const { return coordinates_; }

  struct Stretch {
    size_t count;
    bool is_bidirectional;  ///< and so it cannot be cut
  };
  /// How many positions from `start` on may go into one segment, up to `most` unless they are bidirectional.
  Stretch stretch_from(size_t start, size_t most) const;

  /// Writes the rows of the images within [start, start + is_token.size()), and clears their flags. False if it was
  /// abandoned. Throws if an image is damaged.
  bool write_rows(size_t start, std::span<float> is_token, std::span<float> rows, ImageEncoder& encoder,
                  const std::atomic<bool>* abandon);

  bool empty() const { return images_.empty(); }

 private:
  /// What is kept of the image whose rows are being evaluated.
  struct Open {
    const PromptImage* image = nullptr;
    std::vector<Pixels> tiles;
    size_t first_row = 0, end_row = 0;  ///< of the tile that was encoded last
    std::vector<float> rows;
  };

  void add_coordinates(const PromptImage& image);
  bool open_at(const PromptImage& image, size_t row, ImageEncoder& encoder, const std::atomic<bool>* abandon);

  List images_;
  bool is_bidirectional_;
  std::vector<Coordinates> coordinates_;
  Open open_;
};

}  // namespace infer
