#include "arch/adapter_import.h"

#include <algorithm>

#include "arch/family.h"
#include "arch/importer.h"
#include "arch/llama_like.h"
#include "formats/adapter.h"

namespace infer {
namespace {

Error misfit(const std::string& path, std::string_view cause) {
  return Error("the adapter {} does not fit this model: {}; use the base that it was made for", path, cause);
}

std::vector<Tensor> under_gguf_names(Checkpoint peft, const Metadata& base, const std::string& path) {
  const Family& family = family_named(base);
  peft.metadata = base;
  Importer importer(Config::of_nothing(path), family.name, std::move(peft));
  importer.replace_prefix("model.");
  importer.keep_text_model();
  try {
    if (family.take_matrices != nullptr) family.take_matrices(importer);
    take_usual_names(importer);
  } catch (const Error& error) {
    throw misfit(path, error.what());
  }
  importer.take("lm_head", "output");
  if (const std::optional<std::string> left = importer.first_left()) {
    const std::string module = left->substr(0, left->rfind(".weight"));
    if (module.find(".experts.") != std::string::npos || module.ends_with("kv_b_proj"))
      throw Error("{} changes {}, which cannot be adapted here; merge it into its base with peft", path, quote(module));
    throw misfit(path, str("it changes {}, which the model lacks", quote(module)));
  }
  return std::move(importer).finish().tensors;
}

}  // namespace

LoadedAdapter import_adapter(const std::string& path, float scale, const Checkpoint& base) {
  Checkpoint source = read_adapter(path);
  if (base.metadata.contains(kRescaledKey))
    throw Error("the model's channels were rescaled, so {} does not fit it; quantize it with --no-rescale", path);
  const std::string_view family = family_named(base.metadata).name;
  if (const auto own = source.metadata.text("general.architecture"); own && *own != family)
    throw misfit(path, str("it is for the family {}, not {}", quote(*own), family));
  const auto rows = static_cast<int64_t>(base.find("token_embd.weight")->rows());
  if (const int64_t own = source.metadata.integer(kAdapterVocabulary).value_or(rows); own != rows)
    throw misfit(path, str("it has a vocabulary of {}, and the model {}", own, rows));
  const std::vector<Tensor> tensors =
      source.format == "peft" ? under_gguf_names(std::move(source), base.metadata, path) : std::move(source.tensors);

  LoadedAdapter adapter{path, scale};
  for (const Tensor& tensor : tensors) {
    LoadedAdapter::Factors& factors = adapter.factors[tensor.name.substr(0, tensor.name.size() - kFactorA.size())];
    (tensor.name.ends_with(kFactorA) ? factors.a : factors.b) = tensor.in_memory();
  }
  if (adapter.factors.empty()) throw misfit(path, "it changes nothing that reads or writes text");
  for (const auto& [name, factors] : adapter.factors) {
    const Tensor* matrix = base.find(name);
    if (matrix == nullptr && name == "output.weight") matrix = base.find("token_embd.weight");
    if (matrix == nullptr) throw misfit(path, str("it changes {}, which the model lacks", quote(name)));
    if (const Shape shape = {factors.b.rows(), factors.a.columns()}; shape != Shape{matrix->rows(), matrix->columns()})
      throw misfit(path, str("its {} is {}, and the model's {}", name, join(shape, " x "), join(matrix->shape, " x ")));
  }
  return adapter;
}

}  // namespace infer
