// What each kind of vision tower supplies, and the parts that they share.
#pragma once

#include "arch/importer.h"
#include "arch/network.h"
#include "arch/towers/tower.h"

namespace infer::towers {

/// The importer's configuration is the `vision_config`, and its keys go under `clip.vision`.
struct Source {
  Importer& importer;
  const Config& model;
  const Config& processor;

  /// From the usual keys, or the defaults that the importer assumes.
  void import_sizes() const;
  /// The processor's statistics and filter, each with its default.
  void import_processor(const std::vector<float>& mean, const std::vector<float>& deviation, Filter filter) const;
  /// A convolution over patches, as {outputs, channels, height, width}.
  void take_patch_embedding(std::string_view module) const;
};

/// The network has the tensors without their prefix "v.". The tower has its patch size and its statistics.
struct Builder {
  Network& net;
  Tower& tower;

  size_t width() const { return net.count("embedding_length"); }
  Heads heads() const;
  Value rms_norm(std::string_view name, Value x, std::optional<size_t> size = {}) const;
  /// With the learned positions, if the tower has any.
  Value embed_patches() const;
  /// RoPE by a patch's row and column: pair i takes axes[2 i / pairs] and frequencies[i].
  static std::shared_ptr<const RopeParameters> axial_rope(std::vector<float> frequencies, std::array<uint8_t, 2> axes,
                                                          bool neighbours);
  /// Those that each axis has in most towers.
  std::vector<float> axial_frequencies(double usual_base) const;
  /// With LayerNorm and a plain feed-forward network.
  Value siglip_layer(Value x, const std::shared_ptr<const RopeParameters>& rope) const;
  /// The mean of each square's rows, times `scale`.
  Value average(Value squares, double scale = 1) const;
  /// With as many outputs as the matrix has.
  Value linear(std::string_view name, Value x, Activation activation = Activation::none) const;

  /// Ends the body at the features. `project` gets them by squares, and gives the output.
  void finish(const std::vector<Value>& features, const std::function<Value(const std::vector<Value>&)>& project) const;
};

constexpr std::array kClipMean = {0.48145466F, 0.4578275F, 0.40821073F};
constexpr std::array kClipDeviation = {0.26862954F, 0.26130258F, 0.27577711F};

constexpr uint8_t kRowAxis = 1;
constexpr uint8_t kColumnAxis = 2;

/// For an image that is resized once, and whose rows follow each other.
ImageLayout one_tile(Extent extent, size_t row_pixels, std::string before, std::string after);
/// Moves the channels of a matrix's columns from the innermost place to the outermost.
Tensor channels_first(const Tensor& matrix);

/// Qwen's patch embedding for each of its two frames, from a matrix with the columns of both.
std::vector<Tensor> frames_of(const Tensor& both, size_t patch_size);

struct Kind {
  std::string_view name;                      ///< an mmproj file's `projector_type`
  std::vector<std::string_view> model_types;  ///< config.json's
  void (*import)(const Source& source);
  void (*build)(const Builder& builder);
};

Kind idefics3_kind();
Kind gemma3_kind();
Kind gemma4_kind();
Kind pixtral_kind();
Kind qwen_kind();

}  // namespace infer::towers
