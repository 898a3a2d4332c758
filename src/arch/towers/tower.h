// A vision tower with its projector: from an image's pixels to rows that stand for tokens in a prompt.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/pixels.h"
#include "formats/checkpoint.h"
#include "formats/config.h"
#include "graph/graph.h"

namespace infer {

/// What a model's processor makes of an image of some size.
struct ImageLayout {
  /// A part that the tower takes by itself.
  struct Tile {
    size_t resize;  ///< it is cut from the result of this one
    size_t left, top;
    Extent extent;
  };

  /// In the prompt, some text and then the next of the tiles' rows.
  struct Run {
    std::string before;
    size_t rows;
  };

  std::vector<Extent> resizes;  ///< each from the result of the one before
  std::vector<Tile> tiles;
  std::vector<Run> runs;
  std::string after;
};

struct Tower {
  Checkpoint checkpoint;  ///< as an mmproj file has it

  /// Its rows are a tile's patches, square by square of `merge` x `merge`. Each has its channels one after the other.
  Graph body;
  Value patches{};
  std::optional<Value> positions;  ///< given: what `position` gives for each patch
  /// Its rows are those squares. Each kept value of the body is given to it, with a square's rows side by side.
  Graph head;
  Value output{};

  size_t patch_size = 0;
  size_t merge = 1;
  Filter filter = Filter::bicubic;
  std::array<float, Pixels::kChannels> mean{}, deviation{};  ///< of channels from 0 to 1
  /// The learned position of one patch in a grid of them.
  std::function<std::vector<float>(Extent grid, size_t x, size_t y)> position;

  /// For an image that is to take at most `most_rows`, as far as the tower has a choice.
  std::function<ImageLayout(Extent image, size_t most_rows)> lay_out;
  std::string marker;             ///< in a rendered conversation, the text that the layout replaces
  std::string framed;             ///< what chat templates write for an image; it has the marker in it
  std::string filler;             ///< the token that a row counts as
  std::string opener;             ///< a token that only the language models for this tower have
  bool has_coordinates = false;   ///< the language model takes rows and columns, through M-RoPE
  size_t deepstack_layers = 0;    ///< of the language model, each of which gets one more part of a row
  size_t bidirectional_rows = 0;  ///< the most of one image, if they may see each other in the language model

  size_t width() const { return head.width(output); }
  /// In rows of the output.
  Extent grid_of(Extent tile) const { return {tile.width / patch_size / merge, tile.height / patch_size / merge}; }
};

/// Throws unless it is a whole tower of a known kind. A tower for sound beside it is left out.
Tower build_tower(Checkpoint checkpoint);

/// From the tensors of a multimodal folder, under their own names. Throws if its kind of tower is not supported.
Checkpoint import_tower(const Config& config, const Checkpoint& source, const std::string& folder);

/// llama.cpp takes their number from the language model's keys.
void count_deepstack_layers(const Checkpoint& tower, Metadata& model);

}  // namespace infer
