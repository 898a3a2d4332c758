#include "api/embeddings/embeddings.h"

#include <nlohmann/json.hpp>

#include <numeric>

#include "api/fields.h"
#include "api/request_size.h"
#include "base/base64.h"

namespace infer::api {
namespace {

/// In one response, which then has up to 120 MB.
constexpr size_t kMostNumbers = 1 << 23;

/// An error says which of several it is about.
std::vector<PreparedText> prepared_each(const Json& list, std::string_view key,
                                        const std::function<PreparedText(const Json&)>& prepare) {
  std::vector<PreparedText> texts;
  texts.reserve(list.size());
  try {
    for (const Json& item : list) texts.push_back(prepare(item));
  } catch (const UsageError& error) {
    throw UsageError("{}[{}]: {}", key, texts.size(), error.what());
  }
  return texts;
}

/// `input` is a text, a list of token ids, or a list of those.
EmbeddingRequest read_inputs(const Json& body, const Embedder& embedder, bool truncates_by_default) {
  TextOptions options = {.truncates = flag_in(body, "truncate").value_or(truncates_by_default)};
  if (!member(body, "prompt_name").is_null()) options.prompt_name = text_in(body, "prompt_name");
  const auto prepare = [&](const Json& input) {
    if (input.is_string()) return embedder.prepare(input.get_ref<const std::string&>(), options);
    if (!is_token_list(input)) throw UsageError("an input must be a text or a list of token ids");
    return embedder.prepare(input.get<std::vector<Token>>(), options.truncates);
  };
  EmbeddingRequest request = {.options = {count_in(body, "dimensions").value_or(0), true}};
  const Json& input = member(body, "input");
  if (input.size() * embedder.dimensions() > kMostNumbers && !is_token_list(input))
    throw TooLarge("the request has {} inputs, and the limit for this model is {}", input.size(),
                   kMostNumbers / embedder.dimensions());
  if (input.is_array() && (input.empty() || !input[0].is_number())) {
    request.texts = prepared_each(input, "input", prepare);
  } else if (!input.is_null()) {
    request.texts = {prepare(input)};
  }
  return request;
}

std::string usage_text(size_t tokens) { return dump_json({{"prompt_tokens", tokens}, {"total_tokens", tokens}}); }

}  // namespace

std::string vector_text(std::span<const float> vector) { return str("[{}]", join(vector, ",")); }

size_t token_count(std::span<const PreparedText> texts) {
  return std::accumulate(texts.begin(), texts.end(), size_t{0},
                         [](size_t sum, const PreparedText& text) { return sum + text.tokens.size(); });
}

std::vector<size_t> best_first(std::span<const float> scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t number) { return scores[number]; });
  return order;
}

EmbeddingRequest decode_openai_embeddings(const Json& body, const Embedder& embedder) {
  const std::string format = text_in(body, "encoding_format");
  if (!format.empty() && format != "float" && format != "base64")
    throw UsageError("encoding_format must be float or base64");
  if (count_in(body, "dimensions") == 0U) throw UsageError("dimensions must be at least 1");
  EmbeddingRequest request = read_inputs(body, embedder, false);
  if (request.texts.empty()) throw UsageError("the request has no input");
  request.write = [format, tokens = token_count(request.texts)](const auto& vectors, const std::string& model,
                                                                double /*seconds*/) {
    std::string text = R"({"object":"list","data":[)";
    for (size_t i = 0; i < vectors.size(); ++i) {
      const std::string_view bytes(reinterpret_cast<const char*>(vectors[i].data()), vectors[i].size() * sizeof(float));
      text += str(R"({}{{"object":"embedding","index":{},"embedding":{}}})", i == 0 ? "" : ",", i,
                  format == "base64" ? str("\"{}\"", to_base64(bytes)) : vector_text(vectors[i]));
    }
    return text += str(R"(],"model":{},"usage":{}}})", dump_json(model), usage_text(tokens));
  };
  return request;
}

EmbeddingRequest decode_ollama_embed(const Json& body, const Embedder& embedder) {
  EmbeddingRequest request = read_inputs(body, embedder, true);
  if (member(body, "input") == Json("")) request.texts.clear();  // as with none, the model is only loaded
  request.write = [tokens = token_count(request.texts)](const auto& vectors, const std::string& model, double seconds) {
    std::string text = str(R"({{"model":{},"embeddings":[)", dump_json(model));
    for (size_t i = 0; i < vectors.size(); ++i) text.append(i == 0 ? "" : ",").append(vector_text(vectors[i]));
    return text +=
           str(R"(],"total_duration":{:.0f},"load_duration":0,"prompt_eval_count":{}}})", seconds * 1e9, tokens);
  };
  return request;
}

EmbeddingRequest decode_ollama_embeddings(const Json& body, const Embedder& embedder) {
  EmbeddingRequest request;
  if (const std::string prompt = text_in(body, "prompt"); !prompt.empty())
    request.texts = {embedder.prepare(prompt, {.truncates = flag_in(body, "truncate").value_or(true)})};
  request.write = [](const auto& vectors, const std::string& /*model*/, double /*seconds*/) {
    return str(R"({{"embedding":{}}})", vectors.empty() ? "[]" : vector_text(vectors[0]));
  };
  return request;
}

EmbeddingRequest decode_rerank(const Json& body, const Embedder& embedder) {
  constexpr size_t kMostQueryBytes = 32 << 20;  // in all pairs together
  const std::string query = name_in(body, "query", "the request");
  const Json& documents = list_in(body, "documents");
  if (documents.is_null()) throw UsageError("the request needs a list of documents");
  if (query.size() * documents.size() > kMostQueryBytes)
    throw TooLarge("the query is too long for so many documents; send fewer at once");
  const bool returns_documents = flag_in(body, "return_documents").value_or(false);
  std::vector<std::string> returned;
  EmbeddingRequest request;
  request.texts = prepared_each(documents, "documents", [&](const Json& document) {
    const Json& text = document.is_object() ? member(document, "text") : document;
    if (!text.is_string()) throw UsageError("a document must be a text, or an object with a `text`");
    if (returns_documents) returned.push_back(str(R"(,"document":{{"text":{}}})", dump_json(text)));
    return embedder.prepare_pair(query, text.get_ref<const std::string&>(), flag_in(body, "truncate").value_or(false));
  });
  request.write = [returned = std::move(returned), most = count_in(body, "top_n").value_or(SIZE_MAX),
                   tokens = token_count(request.texts)](const auto& results, const std::string& model,
                                                        double /*seconds*/) {
    std::vector<float> scores(results.size());
    std::ranges::transform(results, scores.begin(), [](const std::vector<float>& result) { return result[0]; });
    const std::vector<size_t> order = best_first(scores);
    std::string text = str(R"({{"object":"list","model":{},"results":[)", dump_json(model));
    for (size_t rank = 0; rank < std::min(most, order.size()); ++rank) {
      text += str(R"({}{{"index":{},"relevance_score":{}{}}})", rank == 0 ? "" : ",", order[rank], scores[order[rank]],
                  returned.empty() ? "" : returned[order[rank]]);
    }
    return text += str(R"(],"usage":{}}})", usage_text(tokens));
  };
  return request;
}

}  // namespace infer::api
