// Each codec of the server: a body is read, and an answer with every kind of event is written for it.
#include <nlohmann/json.hpp>

#include "api/anthropic/anthropic.h"
#include "api/embeddings/embeddings.h"
#include "api/llama/llama.h"
#include "api/ollama/ollama.h"
#include "api/responses/responses.h"
#include "api/responses/store.h"
#include "library/facts.h"
#include "tests/fuzz/targets.h"
#include "tests/support/testing.h"
#include "tools/serve/access.h"
#include "tools/serve/requests.h"

namespace infer::test {
namespace {

api::ResponseStore& stored_responses() {
  static api::ResponseStore store;
  static std::once_flag is_filled;
  std::call_once(is_filled, [] {
    store.keep(cli::digest_of(""), "resp_1",
               {"{}", {R"({"role":"assistant","content":"a"})"}, {{Role::user, {Text{"a"}}}}});
  });
  return store;
}

void write_answer(const cli::ServedRequest& request) {
  const size_t choices = request.prepared.size() * request.prepared[0].choices();
  for (size_t choice = 0; choice < choices; ++choice) {
    const End end = {.ending = choice % 2 == 0 ? Ending::tool_calls : Ending::length, .is_last = choice + 1 == choices};
    for (const ChatEvent::What& what : std::initializer_list<ChatEvent::What>{
             NewToken{1}, Thinking{"a"}, Text{"b"}, CallStart{"1", "f"}, CallArguments{R"({"input":1})"},
             CallStart{"2", "n__g"}, CallArguments{"{"}, end}) {
      if (request.streams && choice == 0) request.writer->keep_alive();
      request.writer->add({0, choice, what});
      if (request.streams && choice == 0) request.writer->take_stream();
    }
  }
  if (!request.streams) dump_json(request.writer->whole());
}

/// The first decoder reads a body that has the key, and the second any other.
FuzzTarget codec_target(const char* key, api::Decoder with_key, api::Decoder without, std::vector<std::string> seeds) {
  return {std::move(seeds), [=](const std::string& input) {
            const Json body = parse_json(input, "the body");
            try {
              write_answer(cli::read_request(body.contains(key) ? with_key : without, body, generator(), "model",
                                             {.keeps_seed = true, .store = &stored_responses()}));
            } catch (const api::Refusal&) {
            }
          }};
}

FuzzTarget completion_bodies() {
  return codec_target(
      "messages", api::openai::decode_chat, api::openai::decode_text,
      {R"({"model":"model","prompt":[1,2],"logprobs":2,"stream":true,"stream_options":{"include_usage":true},"n":1})",
       R"({"prompt":"a","stop":["x"],"max_tokens":3,"logit_bias":{"5":1},"grammar":"root ::= [a]","lora":[]})",
       R"({"prompt":[[1,200],"é a"],"echo":true,"logprobs":1,"n":2})", R"({"prompt":["a"],"suffix":"b"})",
       R"({"messages":[{"role":"user","content":"a"}],"response_format":{"type":"json_object"},"logprobs":true})",
       R"({"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,iVA="}}]}]})",
       R"({"messages":[{"role":"assistant","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"}}]},
           {"role":"tool","tool_call_id":"1","content":"a"}],"tool_choice":{"type":"function","function":{"name":"f"}},
           "tools":[{"type":"function","function":{"name":"f","strict":true,"parameters":{"type":"object"}}}]})"});
}

FuzzTarget anthropic_bodies() {
  return codec_target(
      "", api::anthropic::decode, api::anthropic::decode,
      {R"({"system":[{"type":"text","text":"a"}],"messages":[{"role":"user","content":"a"}],"stop_sequences":["x"],
           "thinking":{"type":"enabled","budget_tokens":5},"max_tokens":9,"stream":true,
           "output_config":{"effort":"low","format":{"type":"json_schema","schema":{"const":1}}}})",
       R"({"tools":[{"name":"f","input_schema":{"type":"object"}},{"name":"g","defer_loading":true},{"type":"web"}],
           "tool_choice":{"type":"tool","name":"f","disable_parallel_tool_use":true},"messages":[
           {"role":"assistant","content":[{"type":"thinking","thinking":"a"},{"type":"tool_use","id":"1","name":"f","input":{}}]},
           {"role":"user","content":[{"type":"tool_result","tool_use_id":"1","is_error":true,"content":[
             {"type":"tool_reference","tool_name":"g"},{"type":"image"},{"type":"search_result","title":"a","content":"a"}]},
             {"type":"document","source":{"type":"text","data":"a"}}]},
           {"role":"system","clear_at":"never","content":[{"type":"tool_addition","tool":{"definition":{"name":"h"}}},
             {"type":"tool_removal","tool":{"name":"h"}}]}]})"});
}

FuzzTarget response_bodies() {
  return codec_target(
      "", api::responses::decode, api::responses::decode,
      {R"({"input":"a","instructions":"b","previous_response_id":"resp_1","max_output_tokens":3,"stream":true,
           "reasoning":{"effort":"low"},"text":{"format":{"type":"json_schema","schema":{"const":1}}},"include":[]})",
       R"({"store":false,"tool_choice":{"type":"allowed_tools","mode":"auto","tools":[{"name":"f"},{"name":"n"}]},
           "tools":[{"type":"custom","name":"f","format":{"definition":"a"}},{"type":"web_search"},
             {"type":"namespace","name":"n","tools":[{"type":"function","name":"g","parameters":{}}]}],
           "input":[{"role":"developer","content":[{"type":"input_text","text":"a"}]},{"id":"msg_1_0"},
             {"type":"reasoning","summary":[],"content":[{"text":"a"}]},{"type":"additional_tools","tools":[]},
             {"type":"function_call","call_id":"1","namespace":"n","name":"g","arguments":"{}"},
             {"type":"function_call_output","call_id":"1","output":[{"type":"input_image"}]},
             {"type":"custom_tool_call","name":"f","input":"a"},{"type":"custom_tool_call_output","output":"a"}]})"});
}

api::DecodedRequest decode_generation(const Json& body, const api::RequestContext& context) {
  if (api::ollama::is_empty_request(body) && api::ollama::asks_to_unload(body)) throw api::Refusal{};
  return api::ollama::decode_generate(body, context);
}

FuzzTarget ollama_bodies() {
  return codec_target(
      "messages", api::ollama::decode_chat, decode_generation,
      {R"({"prompt":"a","system":"b","raw":false,"format":"json","think":"low","logprobs":true,"top_logprobs":1,
           "options":{"num_predict":-1,"num_ctx":9,"stop":["x"],"seed":1},"context":[],"template":""})",
       R"({"keep_alive":"0s","suffix":""})",
       R"({"stream":false,"think":true,"format":{"const":1},"tools":[{"function":{"name":"f","parameters":{}}}],
           "messages":[{"role":"assistant","thinking":"a","tool_calls":[{"function":{"name":"f","arguments":{"a":1}}}]},
             {"role":"tool","tool_name":"f","content":"a","images":[]}]})"});
}

/// The model has no tokens for filling in, so the text before the gap is continued.
api::DecodedRequest decode_gap(const Json& body, const api::RequestContext& context) {
  api::DecodedRequest decoded = api::llama::decode_infill(body, context);
  decoded.chat.prompt = context.model.tokenize(std::exchange(decoded.chat.infill, std::nullopt)->prefix);
  return decoded;
}

FuzzTarget llama_bodies() {
  FuzzTarget target = codec_target(
      "", decode_gap, decode_gap,
      {R"({"input_prefix":"a","input_suffix":"b","prompt":"c","input_extra":[{"filename":"a","text":"b"}],"n_indent":2,
           "t_max_predict_ms":5,"samplers":["top_k","infill"],"response_fields":["content","timings/prompt_n"]})",
       R"({"content":"é a","add_special":true,"parse_special":false,"with_pieces":true})", R"({"tokens":[1,200]})"});
  target.run = [infill = target.run](const std::string& input) {
    const Json body = parse_json(input, "the body");
    if (!body.contains("tokens") && !body.contains("content")) return infill(input);
    dump_json((body.contains("tokens") ? api::llama::detokenize : api::llama::tokenize)(
        body, tokenizer_of(generator().model)));
  };
  return target;
}

/// The first byte chooses the route.
void read_embedding_body(const std::string& input) {
  constexpr std::array kDecoders = {api::decode_openai_embeddings, api::decode_ollama_embed,
                                    api::decode_ollama_embeddings, api::decode_rerank};
  static const Embedder embedder(Model(fixture("encoders/bert")), {.threads = 1});
  static const Embedder reranker(Model(fixture("encoders/bert-reranker")), {.threads = 1});
  if (input.empty()) return;
  const api::EmbeddingDecoder decode = kDecoders[static_cast<uint8_t>(input[0]) % kDecoders.size()];
  try {
    const api::EmbeddingRequest request =
        decode(parse_json(input.substr(1), "the body"), decode == api::decode_rerank ? reranker : embedder);
    if (!Json::accept(request.write({request.texts.size(), {0.5F}}, "model", 1))) std::abort();
  } catch (const api::Refusal&) {
  }
}

FuzzTarget embedding_bodies() {
  return {{R"(0{"input":["a","é b"],"encoding_format":"base64","dimensions":4})", R"(0{"input":[[1,2],[3]]})",
           R"(1{"input":"a","truncate":false,"dimensions":2,"options":{"num_ctx":9}})", R"(2{"prompt":"a"})",
           R"(3{"query":"a","documents":["b",{"text":"c"}],"top_n":1,"return_documents":true})"},
          read_embedding_body};
}

}  // namespace

FuzzTargets protocol_targets() {
  return {{"requests", completion_bodies}, {"anthropic", anthropic_bodies}, {"responses", response_bodies},
          {"ollama", ollama_bodies},       {"llama", llama_bodies},         {"embeddings", embedding_bodies}};
}

}  // namespace infer::test
