#include "chat/pictures.h"

#include <nlohmann/json.hpp>

#include <random>

#include "base/strings.h"
#include "media/image.h"
#include "media/resize.h"

namespace infer::chat {
namespace {

/// Of the number in an image's word.
constexpr size_t kImageDigits = 3;

std::vector<Pixels> tiles_of(const std::string& file, const ImageLayout& layout, Filter filter) {
  Pixels pixels = media::decode(file);
  std::vector<Pixels> tiles;
  for (size_t step = 0; step < layout.resizes.size(); ++step) {
    pixels = media::resized(std::move(pixels), layout.resizes[step], filter);
    for (const ImageLayout::Tile& tile : layout.tiles) {
      if (tile.resize == step) tiles.push_back(media::cropped(pixels, tile.left, tile.top, tile.extent));
    }
  }
  return tiles;
}

/// Appends [begin, end) of a text, with its marks.
void append_marked(const MarkedText& text, size_t begin, size_t end, MarkedText& into) {
  for (auto range = std::ranges::upper_bound(text.literal, begin, {}, &TextRange::end);
       range != text.literal.end() && range->begin < end; ++range)
    into.literal.push_back({std::max(range->begin, begin) - begin + into.text.size(),
                            std::min(range->end, end) - begin + into.text.size()});
  into.text.append(text.text, begin, end - begin);
}

/// The next that no message has spelled.
size_t find_own_marker(const MarkedText& text, const std::string& marker, size_t from) {
  for (size_t at = from; (at = text.text.find(marker, at)) != kNowhere; ++at) {
    const auto range = std::ranges::upper_bound(text.literal, at, {}, &TextRange::end);
    if (range == text.literal.end() || range->begin >= at + marker.size()) return at;
  }
  return kNowhere;
}

}  // namespace

void require_sight(const LoadedModel& model) {
  if (model.tower) return;
  const std::string& fault = model.checkpoint.tower_fault;
  throw UsageError("the model cannot see images: {}",
                   fault.empty() ? "it has no vision tower; if it has an mmproj file, give that with --mmproj" : fault);
}

Pictures::Pictures(const LoadedModel& model, size_t most_rows) : model_(model), most_rows_(most_rows) {}

std::string Pictures::word_for(Image image) {
  require_sight(model_);
  if (prefix_.empty()) {
    std::random_device device;
    prefix_ = str("y{:08x}{:08x}{:08x}", device(), device(), device());
  }
  ImageLayout layout = tower().lay_out(media::extent_of(image.bytes), most_rows_);
  taken_.push_back({std::make_shared<const std::string>(std::move(image.bytes)), std::move(layout)});
  return str("{}{:0{}}", prefix_, taken_.size() - 1, kImageDigits);
}

void Pictures::take_from(std::vector<ChatMessage>& messages) {
  const auto is_image = [](const MessagePart& part) { return std::holds_alternative<Image>(part); };
  size_t count = 0;
  for (const ChatMessage& message : messages) count += std::ranges::count_if(message.parts, is_image);
  if (count > kMostImages && model_.tower)
    throw UsageError("the conversation has {} images, and the limit is {}", count, kMostImages);
  for (ChatMessage& message : messages) {
    if (std::ranges::none_of(message.parts, is_image)) continue;
    if (message.role != Role::user && message.role != Role::tool)
      throw UsageError("only a user's message and a tool's result may have images");
    std::string text;
    std::string call_id;
    bool ends_with_text = false;
    const auto add_text = [&](const std::string& more) {
      if (!more.empty()) text.append(std::exchange(ends_with_text, true) ? "\n" : "").append(more);
    };
    for (MessagePart& part : message.parts) {
      if (const auto* result = std::get_if<ToolResult>(&part)) call_id = result->call_id;
      if (!is_image(part)) {
        add_text(ChatMessage{.parts = {part}}.text());
        continue;
      }
      try {
        text += word_for(std::get<Image>(std::move(part)));
        ends_with_text = false;
      } catch (const UsageError& error) {
        if (message.role != Role::tool) throw;
        add_text(str("[An image is left out here, since {}.]", model_.tower ? error.what() : "you can read only text"));
      }
    }
    message.parts = {message.role == Role::tool ? MessagePart(ToolResult{call_id, text}) : Text{text}};
  }
}

Json Pictures::content_of(const std::string& text, const std::optional<std::string>& marker) {
  if (is_empty() || !contains(text, prefix_)) return text;
  Json parts = Json::array();
  std::string joined;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(kImageDigits)) {
    const std::string_view words = before(rest, prefix_);
    joined += words;
    if (!words.empty()) parts.push_back({{"type", "text"}, {"text", words}});
    if (words.size() == rest.size()) break;
    rest = after(rest, prefix_);
    order_.push_back(std::stoul(std::string(rest.substr(0, kImageDigits))));
    joined += marker.value_or("");
    parts.push_back({{"type", "image"}});
  }
  return marker ? Json(joined) : parts;
}

std::vector<Token> Pictures::encode(const MarkedText& text) {
  std::vector<Token> tokens;
  MarkedText waiting;  // up to the next rows
  const auto flush = [&] {
    std::ranges::copy(model_.tokenizer.encode(waiting.text, {.add_special = false, .literal = waiting.literal}),
                      std::back_inserter(tokens));
    waiting = {};
  };
  const std::optional<Token> filler = model_.tokenizer.single_token(tower().filler);
  if (!filler) throw Error("the model has no token {} for its images", tower().filler);
  size_t done = 0;
  for (const size_t number : order_) {
    const size_t at = find_own_marker(text, tower().marker, done);
    if (at == kNowhere) throw Error("the chat template leaves out an image");
    append_marked(text, std::exchange(done, at + tower().marker.size()), at, waiting);
    Taken& image = taken_[number];
    image.positions.clear();
    for (const auto& [words, rows] : image.layout.runs) {
      waiting.text += words;
      flush();
      for (size_t row = 0; row < rows; ++row) {
        image.positions.push_back(tokens.size());
        tokens.push_back(*filler);
      }
    }
    waiting.text = image.layout.after;
  }
  append_marked(text, done, text.text.size(), waiting);
  flush();
  return tokens;
}

void Pictures::shift(size_t tokens) {
  for (Taken& image : taken_) {
    for (size_t& position : image.positions) position += tokens;
  }
}

PromptImages::List Pictures::placed() const {
  PromptImages::List images;
  images.reserve(order_.size());
  for (const size_t number : order_) {
    const Taken& own = taken_[number];
    PromptImage image = {
        chained(chained({}, std::span(own.layout.resizes)), *own.file),
        [file = own.file, layout = own.layout, filter = tower().filter] { return tiles_of(*file, layout, filter); },
        {},
        own.positions};
    std::ranges::transform(own.layout.tiles, std::back_inserter(image.grids),
                           [&](const ImageLayout::Tile& tile) { return tower().grid_of(tile.extent); });
    images.push_back(std::make_shared<const PromptImage>(std::move(image)));
  }
  return images;
}

}  // namespace infer::chat
