#include "chat/dialect.h"

#include <algorithm>

#include "base/strings.h"

namespace infer::chat {

// Each looks for its family in the evidence. Where two know a model's calls, the earlier one wins.
namespace dialects {
void harmony(const Evidence&, Dialect&);
void inkling(const Evidence&, Dialect&);
void muse(const Evidence&, Dialect&);
void apertus(const Evidence&, Dialect&);
void apriel(const Evidence&, Dialect&);
void deepseek(const Evidence&, Dialect&);
void gemma(const Evidence&, Dialect&);
void granite(const Evidence&, Dialect&);
void kimi(const Evidence&, Dialect&);
void lfm(const Evidence&, Dialect&);
void llama(const Evidence&, Dialect&);
void minicpm(const Evidence&, Dialect&);
void mirothinker(const Evidence&, Dialect&);
void mistral(const Evidence&, Dialect&);
void hermes(const Evidence&, Dialect&);
}  // namespace dialects

void Dialect::add_thinking(ThinkingTags tags) {
  const auto opens_alike = [&](const ThinkingTags& known) { return trimmed(known.open) == trimmed(tags.open); };
  if (std::ranges::none_of(thinking, opens_alike)) thinking.push_back(std::move(tags));
}

Dialect completed(Dialect derived, const Evidence& evidence) {
  using namespace dialects;
  for (const auto add : {harmony, inkling, muse, apertus, apriel, deepseek, gemma, granite, kimi, lfm, llama, minicpm,
                         mirothinker, mistral, hermes})
    add(evidence, derived);
  return derived;
}

}  // namespace infer::chat
