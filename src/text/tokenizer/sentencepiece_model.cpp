// Reads tokenizer.model, the protocol buffer of the SentencePiece library.
#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "base/files.h"
#include "text/tokenizer/description.h"

namespace infer::tokenizing {
namespace {

// Field numbers, from sentencepiece_model.proto.
enum ModelField { kPiece = 1, kTrainer = 2, kNormalizer = 3 };
enum PieceField { kSpelling = 1, kScore = 2, kType = 3 };
enum TrainerField { kModelType = 3, kSpaceAsSuffix = 24 };
enum NormalizerField { kCharacterMap = 2, kDummyPrefix = 3, kRemoveSpaces = 4, kEscapeSpaces = 5 };
constexpr uint64_t kBpe = 2;

constexpr size_t kMostPieces = 1 << 21;

using Message = protozero::pbf_reader;
using enum protozero::pbf_wire_type;

Error malformed() { return Error("it is not a SentencePiece model; get the model's tokenizer.json"); }

uint64_t integer(Message message, uint32_t number, uint64_t usual = 0) {
  return message.next(number, varint) ? message.get_uint64() : usual;
}

protozero::data_view bytes(Message message, uint32_t number) {
  return message.next(number, length_delimited) ? message.get_view() : protozero::data_view("");
}

Description::Entry describe_piece(int64_t id, Message piece) {
  const uint64_t type = integer(piece, kType, 1);
  if (type < 1 || type > static_cast<uint64_t>(TokenType::byte)) throw malformed();
  Description::Entry entry{id, bytes(piece, kSpelling).to_string(), static_cast<TokenType>(type)};
  if (piece.next(kScore, fixed32)) entry.score = piece.get_float();
  // Added tokens are sought before spaces are marked, so these must be left to merging.
  if (entry.type == TokenType::user_defined && entry.spelling.find(kSpaceMark) != std::string::npos) {
    entry.type = TokenType::normal;
  }
  return entry;
}

void require(bool condition, std::string_view feature) {
  if (!condition) throw Error("{} is not supported", feature);
}

Description describe(const Message& model) {
  Description result{.alphabet = Alphabet::sentencepiece};
  for (Message rest = model; rest.next(kPiece, length_delimited);) {
    if (result.entries.size() == kMostPieces) throw Error("it has more than {} pieces", kMostPieces);
    result.entries.push_back(describe_piece(std::ssize(result.entries), rest.get_message()));
  }
  if (result.entries.empty()) throw malformed();

  const Message trainer(bytes(model, kTrainer));
  const Message normalizer(bytes(model, kNormalizer));
  require(integer(trainer, kModelType) == kBpe, "a model other than BPE");
  require(integer(trainer, kSpaceAsSuffix) == 0, "treat_whitespace_as_suffix");
  require(bytes(normalizer, kCharacterMap).empty(), "a precompiled normalizer");
  require(integer(normalizer, kRemoveSpaces, 1) == 0, "remove_extra_whitespaces");
  require(integer(normalizer, kEscapeSpaces, 1) != 0, "turning off escape_whitespaces");
  result.adds_space = integer(normalizer, kDummyPrefix, 1) != 0;
  return result;
}

}  // namespace

Description describe_sentencepiece_model(const std::string& path) {
  const std::string content = read_file(path);
  try {
    return describe(Message(content));
  } catch (const protozero::exception& /*error*/) {
    throw malformed();
  }
}

}  // namespace infer::tokenizing
