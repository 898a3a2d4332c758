#include "arch/towers/tower.h"

#include <algorithm>
#include <cmath>

#include "arch/family.h"
#include "arch/towers/kinds.h"
#include "base/strings.h"

namespace infer {
namespace {

constexpr const char* kVisionKeys = "clip.vision";

const std::vector<towers::Kind>& tower_kinds() {
  using namespace towers;
  static const std::vector<Kind> all = {gemma3_kind(), gemma4_kind(), idefics3_kind(), pixtral_kind(), qwen_kind()};
  return all;
}

const towers::Kind& kind_of(const Metadata& metadata) {
  if (metadata.text("general.architecture") != "clip") throw Error("it is no mmproj file");
  if (metadata.flag("clip.has_vision_encoder") == false) throw Error("it has no vision tower");
  const std::string name =
      metadata.text("clip.vision.projector_type").value_or(metadata.text("clip.projector_type").value_or(""));
  std::vector<std::string_view> known;
  for (const towers::Kind& kind : tower_kinds()) {
    if (kind.name == name) return kind;
    known.push_back(kind.name);
  }
  throw Error("the projector type {} is not supported; these are: {}", quote(name), join(known, ", "));
}

void leave_out_audio(Checkpoint& checkpoint) {
  const auto is_audio = [](const Tensor& tensor) {
    return tensor.name.starts_with("a.") || tensor.name.starts_with("mm.a.");
  };
  for (const Tensor& tensor : checkpoint.tensors) {
    if (is_audio(tensor)) checkpoint.left_out[std::string(kAudioTower)] += tensor.packed_bytes();
  }
  std::erase_if(checkpoint.tensors, is_audio);
  checkpoint.metadata.erase("clip.has_audio_encoder");
}

std::array<float, Pixels::kChannels> channels_of(const Network& net, std::string_view name) {
  const std::vector<float> numbers = net.metadata().numbers(net.key(name));
  if (numbers.size() != Pixels::kChannels || !std::isfinite(numbers[0] + numbers[1] + numbers[2]))
    throw Error("its {} is not three numbers", net.key(name));
  return {numbers[0], numbers[1], numbers[2]};
}

/// Newer folders have it as a part of their processor's file.
Config image_processor_in(const std::string& folder) {
  const std::optional<Config> part = Config::if_present(folder + "/processor_config.json").section("image_processor");
  return part ? *part : Config::if_present(folder + "/preprocessor_config.json");
}

}  // namespace

Tower build_tower(Checkpoint checkpoint) {
  constexpr size_t kLargestPatch = 128;
  const towers::Kind& kind = kind_of(checkpoint.metadata);
  leave_out_audio(checkpoint);
  Tower tower{.checkpoint = checkpoint};
  for (Tensor& tensor : checkpoint.tensors) {
    if (tensor.name.starts_with("v.")) tensor.name.erase(0, 2);
  }
  Network net(checkpoint, kVisionKeys, {}, {.is_bidirectional = true, .keeps_all_rows = true});
  tower.patch_size = net.count("patch_size");
  if (tower.patch_size > kLargestPatch)
    throw Error("its patches have {} pixels a side, and the limit is {}", tower.patch_size, kLargestPatch);
  tower.mean = channels_of(net, "image_mean");
  tower.deviation = channels_of(net, "image_std");
  if (std::ranges::min(tower.deviation) <= 0) throw Error("its image_std is not positive");
  kind.build({net, tower});
  tower.filter =
      static_cast<Filter>(checkpoint.metadata.integer(net.key("resample")).value_or(static_cast<int>(tower.filter)));
  if (tower.filter < Filter::lanczos || tower.filter > Filter::bicubic)
    throw Error("its way to resample images is not supported; bilinear, bicubic and Lanczos are");
  if (tower.framed.empty()) tower.framed = tower.marker;
  return tower;
}

Checkpoint import_tower(const Config& config, const Checkpoint& source, const std::string& folder) {
  const std::string type = config.text("model_type").value_or("");
  const auto kind = std::ranges::find_if(
      tower_kinds(), [&](const towers::Kind& each) { return std::ranges::count(each.model_types, type) > 0; });
  if (kind == tower_kinds().end()) throw Error("the vision tower of {} is not supported", quote(type));

  Checkpoint part{.format = source.format, .files = source.files, .packing = source.packing};
  std::ranges::copy_if(source.tensors, std::back_inserter(part.tensors), [](const Tensor& tensor) {
    return is_of_vision_tower(tensor.name.starts_with("model.") ? after(tensor.name, ".")
                                                                : std::string_view(tensor.name));
  });
  part.metadata.set("general.architecture", std::string("clip"));
  part.metadata.set("general.type", std::string("mmproj"));
  part.metadata.set("clip.has_vision_encoder", true);
  part.metadata.set("clip.projector_type", std::string(kind->name));
  Importer importer(config.section("vision_config").value_or(Config::of_nothing(folder + "/config.json")), kVisionKeys,
                    std::move(part));
  for (const char* prefix : {"model.", "visual.", "vision_tower.", "vision_model."}) importer.replace_prefix(prefix);
  const Config processor = image_processor_in(folder);
  kind->import({importer, config, processor});
  return std::move(importer).finish();
}

void count_deepstack_layers(const Checkpoint& tower, Metadata& model) {
  const auto count = static_cast<uint32_t>(std::ranges::count_if(tower.tensors, [](const Tensor& tensor) {
    return tensor.name.starts_with("v.deepstack.") && tensor.name.ends_with(".norm.weight");
  }));
  if (count > 0) model.set(str("{}.n_deepstack_layers", family_named(model).name), count);
}

}  // namespace infer
