// An input is a fixture's name on a line, then what replaces the part of that file that is not weights.
#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>
#include <regex>

#include "base/files.h"
#include "base/format.h"
#include "base/strings.h"
#include "engine/loaded_model.h"
#include "formats/gguf.h"
#include "infer/engine.h"
#include "library/checkpoint_file.h"
#include "library/opening.h"
#include "media/image.h"
#include "media/resize.h"
#include "quantize/convert.h"
#include "quantize/importance_file.h"
#include "tests/fuzz/targets.h"
#include "tests/support/encoders.h"
#include "tests/support/seeing.h"
#include "tests/support/testing.h"

namespace infer::test {
namespace {

namespace fs = std::filesystem;

/// A fixture with one part that can be replaced, in a copy of its folder.
class Specimen {
 public:
  /// With `is_whole`, that part is all of the file.
  Specimen(const fs::path& path, bool is_whole)
      : is_whole_(is_whole),
        name_(path.lexically_relative(folder_of(path))),
        whole_(read_file(path)),
        end_(whole_.size()) {
    if (!stands_alone()) fs::copy(folder_of(path), scratch_.path(), fs::copy_options::recursive);
    if (is_whole) return;
    if (name_.ends_with(".gguf")) {
      const Checkpoint file = read_gguf(path);
      end_ -= std::min(end_, file.tensor_bytes() / file.files.size());
      end_ -= end_ % kGgufAlignment;
      for (const fs::path shard : file.files) fs::copy(shard, scratch_.path());
    } else if (name_.ends_with(".safetensors")) {
      start_ = sizeof end_;
      std::memcpy(&end_, whole_.data(), sizeof end_);
      end_ += start_;
    } else if (name_.ends_with(".bin")) {  // the zip's first entry is the pickle
      start_ = whole_.find("\x80\x02");
      end_ = whole_.find("PK\x07\x08", start_);
    }
  }

  std::string part() const { return whole_.substr(start_, end_ - start_); }

  /// Gives the path to open.
  std::string with(std::string part) const {
    std::string before = whole_.substr(0, start_);
    const size_t length = part.size();
    if (name_.ends_with(".gguf")) part.append(-length % kGgufAlignment, '\0');
    if (start_ == sizeof length) std::memcpy(before.data(), &length, sizeof length);
    if (name_.ends_with(".bin") && !is_whole_) part.resize(end_ - start_);
    const std::string path = scratch_.write(name_, before + part + whole_.substr(end_));
    return stands_alone() ? path : scratch_.path();
  }

 private:
  static constexpr size_t kGgufAlignment = 32;

  /// For a file in a Core ML package, the folder that has the package.
  static fs::path folder_of(const fs::path& path) {
    return fs::path(before(path.native(), ".mlpackage")).parent_path();
  }

  bool stands_alone() const { return name_.ends_with(".gguf") || name_.ends_with(".dat"); }

  Scratch scratch_;
  bool is_whole_;
  std::string name_;
  std::string whole_;
  size_t start_ = 0;
  size_t end_;
};

using Specimens = std::map<std::string, Specimen>;

std::shared_ptr<Specimens> fixtures(const char* pattern, bool is_whole = false) {
  const std::regex wanted(pattern);
  auto specimens = std::make_shared<Specimens>();
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(fixture(""))) {
    const std::string name = file.path().lexically_relative(fixture(""));
    if (std::regex_match(name, wanted)) specimens->try_emplace(name, file.path(), is_whole);
  }
  return specimens;
}

/// With each family's folder, converted.
std::shared_ptr<Specimens> gguf_files() {
  auto specimens = fixtures("models/(gpt2|qwen.|llama-.*).gguf");
  const Scratch scratch;
  for (const char* kind : {"models", "encoders"}) {
    for (const fs::directory_entry& folder : fs::directory_iterator(fixture(kind))) {
      if (!folder.is_directory()) continue;
      write_gguf(converted(open_checkpoint(folder.path()), ""), scratch / "model.gguf");
      specimens->try_emplace(kind / folder.path().filename(), scratch / "model.gguf", false);
    }
  }
  return specimens;
}

/// As the repack cache keeps them.
std::shared_ptr<Specimens> repacked_files() {
  auto specimens = std::make_shared<Specimens>();
  const Scratch scratch;
  for (const char* name : {"packed/exl2-mixed", "packed/awq-4"}) {
    save_checkpoint(open_checkpoint(fixture(name)), {}, scratch / "model.gguf", {});
    specimens->try_emplace(name, scratch / "model.gguf", false);
  }
  return specimens;
}

FuzzTarget target_of(const std::shared_ptr<Specimens>& specimens, void (*open)(const std::string& path)) {
  FuzzTarget target;
  for (const auto& [name, specimen] : *specimens) target.seeds.push_back(name + "\n" + specimen.part());
  target.run = [specimens, open](const std::string& input) {
    const size_t end = input.find('\n');
    const auto found = specimens->find(input.substr(0, end));
    if (found != specimens->end()) open(found->second.with(input.substr(end + 1)));
  };
  return target;
}

void take_a_step(const Model& model) {
  Engine engine(model, {.context_size = 16, .batch_size = 2, .threads = 1, .cache_size = 10'000'000});
  engine.submit({.prompt = {1, 2}, .sampling = model.recommended_sampling(), .max_tokens = 1});
  while (!engine.idle()) engine.step();
}

void look_at_a_picture(const Model& model) {
  Chat chat(model, {.context_size = 128, .threads = 1, .cache_size = 10'000'000},
            {.chat_template = "chatml", .max_image_tokens = 8});
  chat.answer({.messages = {{Role::user, {image_fixture("plain.png")}}}, .max_tokens = 1});
}

void run_model(const std::string& path) {
  const Model model(path);
  model.tokenize("in the sea");
  if (model.can_see()) look_at_a_picture(model);
  if (model.generates_text()) return take_a_step(model);
  Embedder embedder(model, {.threads = 1});
  const PreparedText text =
      embedder.ranks() ? embedder.prepare_pair("\ufb01", "a") : embedder.prepare("\u6d77 e\u0301\xff");
  encoder_results(embedder, {&text, 1});
}

void read_repacked(const std::string& path) {
  Checkpoint checkpoint;
  try {
    checkpoint = SavedCheckpoint(path).checkpoint();
  } catch (const std::exception&) {  // the cache then opens the model's own files
    return;
  }
  for (const Tensor& tensor : checkpoint.tensors) tensor.decode_all();
}

FuzzTarget pictures() {
  FuzzTarget target = {.run = [](const std::string& file) {
    if (media::extent_of(file).area() < 100'000) media::resized(media::decode(file), {5, 9}, Filter::lanczos);
  }};
  for (const fs::directory_entry& file : fs::directory_iterator(fixture("pictures"))) {
    if (file.path().extension() != ".gguf") target.seeds.push_back(read_file(file.path()));
  }
  return target;
}

void run_adapter(const std::string& path) {
  const Adapter adapters[] = {{path}};
  take_a_step(Model(fixture("models/qwen3.gguf"), adapters));
}

void tokenize(const std::string& path) {
  const Tokenizer tokenizer(open_vocabulary(path));
  for (const Token token : tokenizer.encode("<s> It's 1234 in  the\n\u6d77 e\u0301\U0001f41f\xff<|im_end|>")) {
    tokenizer.piece(token);
  }
}

void check_importance(const std::string& path) {
  static const LoadedModel model(open_checkpoint(fixture("models/qwen2.gguf")));
  refuse_foreign(read_importance(path), path, model);
}

}  // namespace

FuzzTargets model_targets() {
  // Their orders of columns, lists of groups, settings, small constants, records and zip directory lie among the
  // weights.
  constexpr const char* kWithParsedData =
      "packed/(exl2-mixed|gptq-ordered-v1|bnb-nf4|torch-whole)/.*(safetensors|model.bin)|"
      "packed/(openvino-int4-qwen3|coreml-int4-scaled)/.*(model|weight).bin";
  const auto of = [](const char* pattern, void (*open)(const std::string&)) {
    return [=] { return target_of(fixtures(pattern), open); };
  };
  return {
      {"gguf", [] { return target_of(gguf_files(), run_model); }},
      {"repacked", [] { return target_of(repacked_files(), read_repacked); }},
      {"whole_files", [] { return target_of(fixtures(kWithParsedData, true), run_model); }},
      {"safetensors", of("(models|mlx|packed)/.*safetensors", run_model)},
      {"configs", of("(models|mlx|packed)/[^/]*/(|genai_|generation_|quantize_)config.json|.*index.json", run_model)},
      {"encoders", of("encoders/[^/]*/[^/]*.json", run_model)},
      {"towers", of("seeing/[^/]*/((|processor_)config.json|.*gguf)", run_model)},
      {"pictures", pictures},
      {"adapters", of("adapters/qwen3(.gguf|/.*)", run_adapter)},
      {"tokenizers", of("tiny_tokenizers/.*/(tokenizer|config).*", tokenize)},
      {"pickle", of("packed/.*/pytorch.*bin", run_model)},
      {"onnx", of("packed/(genai.*|optimum-qwen3)/model.onnx", run_model)},
      {"openvino", of("packed/openvino-(int4-qwen3|nf4|2024)/openvino_model.xml", run_model)},
      {"coreml", of("packed/coreml-(int.*|palette6.*|2024.*)/.*(mlmodel|Manifest.json)", run_model)},
      {"imatrix", of("imatrix.*", check_importance)}};
}

}  // namespace infer::test
