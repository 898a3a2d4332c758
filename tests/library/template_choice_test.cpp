#include "library/template_choice.h"

#include "tests/support/testing.h"
#include "text/tokenizer/keys.h"

namespace infer {
namespace {

using Spellings = std::vector<std::string>;

/// What matters of a published file that has lost its template.
struct Bare {
  std::string architecture;
  Spellings tokens;  ///< the end token first
  std::string name;
  std::string file = "model.gguf";
  uint32_t width = 4096;
  uint32_t width_per_layer = 0;
  std::string tokenizer = "gpt2";
  size_t vocabulary = 0;

  Checkpoint checkpoint() const {
    Checkpoint result{.format = "gguf", .files = {"/chat/" + file}};
    Spellings all = tokens;
    all.resize(std::max(all.size(), vocabulary));
    result.metadata.set("general.architecture", architecture);
    if (!name.empty()) result.metadata.set("general.name", name);
    result.metadata.set(architecture + ".embedding_length", width);
    result.metadata.set(architecture + ".embedding_length_per_layer_input", width_per_layer);
    result.metadata.set(tokenizing::key::kModel, tokenizer);
    result.metadata.set(tokenizing::key::kTokens, std::move(all));
    result.metadata.set(tokenizing::key::kEos, uint32_t{0});
    return result;
  }
};

/// The name of the template that stands in, or else "base", "unknown" or "chat".
std::string_view verdict_on(const Bare& model, const hub::Preset& preset = {}) {
  const TemplateChoice choice = choose_template(model.checkpoint(), preset);
  if (choice.stand_in() != nullptr) return choice.format->name;
  return choice.tuning == Tuning::base ? "base" : choice.tuning == Tuning::chat ? "chat" : "unknown";
}

Spellings qwen_tokens(const std::string& end = "<|im_end|>") { return {end, "<|im_start|>", "<tool_call>"}; }
Spellings gemma_tokens() { return {"<eos>", "<start_of_turn>", "<end_of_turn>"}; }
Bare spm_llama(const std::string& name, const std::string& file = "model.gguf") {
  return {.architecture = "llama", .tokens = {"</s>"}, .name = name, .file = file, .tokenizer = "llama"};
}

TEST(TemplateChoice, TheVocabularyTellsTheFormat) {
  EXPECT_EQ(verdict_on({"llama", {"<|eot_id|>", "<|start_header_id|>"}}), "llama3");
  EXPECT_EQ(verdict_on({"llama", {"<|eot_id|>", "<|start_header_id|>", "<|eom_id|>"}}), "llama3.1");
  EXPECT_EQ(verdict_on({"llama", {"<|eot_id|>", "<|start_header_id|>", "<|eom_id|>"}, "", "a.gguf", 3072}), "llama3.2");
  EXPECT_EQ(verdict_on({"llama", {"<|im_end|>", "<|im_start|>", "<|start_header_id|>"}, "dolphin-2.9-llama3-8b"}),
            "chatml");
  EXPECT_EQ(verdict_on({"qwen2", qwen_tokens()}), "qwen2.5");
  EXPECT_EQ(verdict_on({.architecture = "qwen2",
                        .tokens = {"<｜end▁of▁sentence｜>", "<｜User｜>", "<tool_call>"},
                        .vocabulary = 152064}),
            "deepseek-r1");
  EXPECT_EQ(verdict_on({"phi3", {"<|im_end|>", "<|im_start|>", "<|im_sep|>"}}), "phi4");
  EXPECT_EQ(verdict_on({"phi3", {"<|endoftext|>", "<|assistant|>", "<|end|>"}, "Phi 4 Mini"}), "phi4-mini");
  EXPECT_EQ(
      verdict_on(
          {.architecture = "phi3", .tokens = {"<|endoftext|>", "<|assistant|>", "<|end|>"}, .tokenizer = "llama"}),
      "phi3");
  EXPECT_EQ(verdict_on({"gpt-oss", {"<|endoftext|>", "<|start|>", "<|message|>", "<|end|>"}}), "gpt-oss");
  EXPECT_EQ(verdict_on({"deepseek2", {"<|endoftext|>", "[gMASK]", "<|assistant|>"}}), "glm-4.7");
  EXPECT_EQ(verdict_on({"granite", {"<|end_of_text|>", "<|start_of_role|>"}}), "granite");
  EXPECT_EQ(verdict_on({"granite", {"<|end_of_text|>", "<|start_of_role|>", "<tool_response>"}}), "granite-4.0");
  EXPECT_EQ(verdict_on({"smollm3", {"<|im_end|>", "<|im_start|>", "<|start_header_id|>"}}), "smollm3");
  EXPECT_EQ(verdict_on({"llama", {"</s>", "[INST]"}, "Mistral Nemo Instruct 2407"}), "mistral-v3-tekken");
  EXPECT_EQ(verdict_on({"mistral3", {"</s>", "[INST]", "[SYSTEM_PROMPT]", "[ARGS]", "[CALL_ID]"}}), "mistral-v11");
  EXPECT_EQ(verdict_on({"mistral3", {"</s>", "[INST]", "[ARGS]", "[CALL_ID]", "[THINK]"}}), "mistral-v13");
}

TEST(TemplateChoice, ANameOrASizeTellsTheVariant) {
  EXPECT_EQ(verdict_on({"qwen3", qwen_tokens(), "Qwen3 8B"}), "qwen3");
  EXPECT_EQ(verdict_on({"qwen3", qwen_tokens(), "Qwen3 4B Instruct 2507"}), "qwen3-instruct");
  EXPECT_EQ(verdict_on({"qwen3", qwen_tokens(), "Qwen3 4B Thinking 2507"}), "qwen3-thinking");
  EXPECT_EQ(verdict_on({"qwen3moe", qwen_tokens(), "Qwen3-Coder-30B-A3B-Instruct"}), "qwen3-coder");
  EXPECT_EQ(verdict_on({"qwen2", qwen_tokens(), "QwQ 32B"}), "qwq");
  EXPECT_EQ(verdict_on({"deepseek2", {"<|im_end|>", "<|im_middle|>"}, "Kimi K2 Thinking"}), "kimi-k2-thinking");
  EXPECT_EQ(verdict_on({"mistral3", {"</s>", "[INST]", "[ARGS]"}, "Ministral 3 3B Reasoning 2512"}),
            "ministral-reasoning");
  EXPECT_EQ(verdict_on({"qwen35", qwen_tokens(), "", "a.gguf", 1024}), "qwen3.5-small");
  EXPECT_EQ(verdict_on({"qwen35moe", qwen_tokens(), "", "a.gguf", 2048}), "qwen3.5");
  EXPECT_EQ(verdict_on({"lfm2", qwen_tokens(), "LFM2.5-1.2B-Instruct"}), "lfm2.5");
  EXPECT_EQ(verdict_on({"gemma3", gemma_tokens(), "Gemma 3 270m It"}), "gemma");
  EXPECT_EQ(verdict_on({"gemma4", {"<eos>", "<|turn>"}, "", "a.gguf", 2560, 256}), "gemma4-small");
  EXPECT_EQ(verdict_on({"gemma4", {"<eos>", "<|turn>"}}), "gemma4");
  EXPECT_EQ(verdict_on(spm_llama("LLaMA v2", "llama-2-7b-chat.Q4_K_M.gguf")), "llama2");
  EXPECT_EQ(verdict_on(spm_llama("mistralai_mistral-7b-instruct-v0.1")), "mistral-v1");
  EXPECT_EQ(verdict_on(spm_llama("LLaMA v2", "solar-10.7b-instruct-v1.0.Q4_K_M.gguf")), "chat");
}

TEST(TemplateChoice, ABaseModelGetsNone) {
  EXPECT_EQ(verdict_on({"gemma3", gemma_tokens(), "Gemma 3 270m"}), "base");
  EXPECT_EQ(verdict_on({"gemma3", gemma_tokens(), "", "gemma-3-1b-pt-Q4_0.gguf"}), "base");
  EXPECT_EQ(verdict_on({"qwen3", qwen_tokens("<|endoftext|>")}), "base");
  EXPECT_EQ(verdict_on({"lfm2", qwen_tokens(), "LFM2.5-1.2B-Base"}), "base");
  EXPECT_EQ(verdict_on({"llama", {"<|end_of_text|>", "<|start_header_id|>"}, "Meta-Llama-3-8B"}), "base");
  EXPECT_EQ(verdict_on({"llama", {"</s>", "[INST]"}, "Mistral-7B-v0.3"}), "base");
  EXPECT_EQ(verdict_on({"granite", {"<|end_of_text|>", "<|start_of_role|>"}, "Granite 3.3 2b Base"}), "base");
  EXPECT_EQ(verdict_on({"deepseek2", {"<｜end▁of▁sentence｜>"}, "DeepSeek-V2-Lite"}), "base");
  EXPECT_EQ(verdict_on(spm_llama("LLaMA v2", "llama-2-7b.Q4_K_M.gguf")), "base");
  EXPECT_EQ(verdict_on({"gpt2", qwen_tokens()}), "unknown");
  EXPECT_REFUSED(throw no_template(choose_template(Bare{"gemma3", gemma_tokens(), "Gemma 3 270m"}.checkpoint(), {})),
                 "give --chat-template gemma ");
}

TEST(TemplateChoice, OllamasEntryComesFirst) {
  const auto go = [](const std::string& source) { return hub::Preset{.name = "a:latest", .go_template = source}; };
  const Bare llama = spm_llama("LLaMA v2");
  EXPECT_EQ(verdict_on(llama, go("[INST] <<SYS>>{{ .System }}<</SYS>>\n\n{{ .Prompt }} [/INST]")), "llama2");
  EXPECT_EQ(verdict_on(llama, go("[INST] {{ .System }} {{ .Prompt }} [/INST]")), "mistral-v1");
  EXPECT_EQ(verdict_on(llama, go("<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n")), "chatml");
  EXPECT_EQ(verdict_on(llama, go("{{ .System }}\nUSER: {{ .Prompt }}\nASSISTANT: ")), "vicuna");
  EXPECT_EQ(verdict_on({"qwen3", qwen_tokens()}, go("<｜User｜>{{ .Prompt }}<｜Assistant｜>")), "deepseek-r1");
  EXPECT_EQ(verdict_on({"qwen3moe", qwen_tokens()}, {.name = "a:latest", .renderer = "qwen3-coder"}), "qwen3-coder");

  // A format that we lack is not replaced by the family's.
  EXPECT_EQ(verdict_on({"gemma3", gemma_tokens()}, {.name = "a:latest", .renderer = "functiongemma"}), "chat");
  EXPECT_EQ(verdict_on({"gemma3", gemma_tokens()}, go("{{ .System }}\n### User:\n{{ .Prompt }}")), "chat");

  EXPECT_EQ(verdict_on(llama, go("{{ .Prompt }}")), "base");
  EXPECT_EQ(verdict_on({"gemma2", gemma_tokens()}, {.name = "gemma2:2b-text-q4_0"}), "base");
  EXPECT_EQ(verdict_on({"gemma2", gemma_tokens()}, {.name = "gemma2:2b"}), "gemma");
  EXPECT_EQ(verdict_on({"qwen2", qwen_tokens()},
                       go("{{ if .Suffix }}<|fim_prefix|>{{ .Prompt }}<|fim_suffix|>{{ else }}{{ .Prompt }}{{ end }}")),
            "base");
}

TEST(TemplateChoice, AFilesOwnTemplateStays) {
  Checkpoint checkpoint = Bare{"qwen3", qwen_tokens()}.checkpoint();
  checkpoint.metadata.set(tokenizing::key::kChatTemplate, std::string("{{ messages }}"));
  EXPECT_EQ(choose_template(checkpoint, {.name = "a:latest", .renderer = "qwen3-coder"}).stand_in(), nullptr);
}

}  // namespace
}  // namespace infer
