#include "formats/packed/packed.h"

#include <algorithm>
#include <filesystem>

#include "base/strings.h"
#include "formats/packed/tensorrt_llm.h"
#include "formats/packed/unpacker.h"
#include "formats/weight_files.h"

namespace infer {
namespace {

using packed::Unpacker;

struct Packing {
  std::string format;
  std::string_view title;
  std::function<void(Unpacker&)> unpack;
};

Packing gptq(const Config& settings, bool stores_zeros_less_one) {
  return {"gptq", "GPTQ", [=](Unpacker& unpacker) { packed::unpack_gptq(unpacker, settings, stores_zeros_less_one); }};
}

Packing gptq_by_version(const Config& settings) {
  if (settings.flag("is_marlin_format") == true) throw settings.unsupported("is_marlin_format", "false");
  const char* key = settings.text("checkpoint_format") ? "checkpoint_format" : "format";
  const std::string version = lower_case(settings.text(key).value_or("gptq"));
  if (version != "gptq" && version != "gptq_v2") throw settings.unsupported(key, "gptq, gptq_v2");
  if (settings.text("rotation")) throw settings.unsupported("rotation");
  return gptq(settings, version == "gptq");
}

Packing with(const Config& settings, std::string format, std::string_view title,
             void (*unpack)(Unpacker&, const Config&)) {
  return {std::move(format), title, [=](Unpacker& unpacker) { unpack(unpacker, settings); }};
}

Packing auto_round(const Config& settings) {
  const char* key = settings.text("packing_format") ? "packing_format" : "backend";
  const std::string layout = settings.text(key).value_or("auto");
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, layout) > 0;
  };
  if (is_one_of({"auto_round:auto_awq", "auto_round:awq"})) return with(settings, "awq", "AWQ", packed::unpack_awq);
  if (is_one_of({"auto_round:auto_gptq", "auto_round:gptq", "auto"})) return gptq(settings, true);
  if (is_one_of({"auto_round", "auto_round:gptqmodel"})) return gptq(settings, false);
  throw settings.unsupported(key, "auto_round, auto_round:auto_gptq, auto_round:auto_awq");
}

Packing exl2(const Config& config) {
  return {"exl2", "EXL2",
          [=](Unpacker& unpacker) { packed::unpack_exl2(unpacker, config.optional_count("vocab_size")); }};
}

/// Early tools left config.json as it was.
std::optional<Packing> unannounced_packing(const std::string& folder, const Config& config, const Checkpoint& stored) {
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(stored.tensors, [&](const Tensor& tensor) { return tensor.name.ends_with(ending); });
  };
  if (has(".q_weight")) return exl2(config);
  if (!has(".qweight")) return std::nullopt;
  return gptq_by_version(Config(folder + "/quantize_config.json"));
}

std::optional<Packing> packing_of(const std::string& folder, const Config& config) {
  if (const auto settings = config.section("quantization")) return with(*settings, "mlx", "MLX", packed::unpack_mlx);
  const std::optional<Config> settings = config.section("quantization_config");
  const std::string method = lower_case(settings ? settings->text("quant_method").value_or("") : "");
  // Model Optimizer's earlier folders name no method, but have a file of their own.
  if (method.starts_with("modelopt") || (method.empty() && std::filesystem::exists(folder + "/hf_quant_config.json")))
    return Packing{"modelopt", "Model Optimizer", packed::unpack_modelopt};
  if (!settings) return std::nullopt;
  if (method == "bitsandbytes" || (method.empty() && settings->is_set("load_in_8bit")))
    return Packing{"bitsandbytes", "bitsandbytes", packed::unpack_bitsandbytes};
  // These tensors have names of their own, which only a family that knows them takes.
  if (method == "mxfp4") return std::nullopt;
  if (method == "gptq") return gptq_by_version(*settings);
  if (method == "awq") return with(*settings, method, "AWQ", packed::unpack_awq);
  if (method == "auto-round") return auto_round(*settings);
  if (method == "compressed-tensors")
    return with(*settings, method, "compressed-tensors", packed::unpack_compressed_tensors);
  if (method == "fp8") return with(*settings, method, "FP8", packed::unpack_fp8);
  if (method == "exl2") return exl2(config);
  throw settings->unsupported("quant_method",
                              "gptq, awq, auto-round, compressed-tensors, fp8, exl2, mxfp4, bitsandbytes, modelopt");
}

}  // namespace

Checkpoint read_unpacked(const std::string& folder, const Config& config) {
  if (tensorrt_llm::is_checkpoint(config)) return tensorrt_llm::read_ranks(folder, config);
  std::optional<Packing> packing = packing_of(folder, config);
  Checkpoint stored = read_weight_files(folder);
  if (!packing) packing = unannounced_packing(folder, config, stored);
  if (!packing) return stored;
  std::string place = stored.files.size() == 1 ? stored.files[0] : folder;
  Unpacker unpacker(std::move(stored), std::move(place));
  packing->unpack(unpacker);
  return std::move(unpacker).finish(packing->format, packing->title);
}

}  // namespace infer
