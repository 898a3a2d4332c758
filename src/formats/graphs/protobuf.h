// Going through the fields of protobuf messages, of which a file may have only so many.
#pragma once

#include <protozero/pbf_reader.hpp>

#include "formats/checkpoint.h"
#include "formats/graphs/graph.h"

namespace infer::graphs {

using Message = protozero::pbf_reader;

constexpr uint32_t bytes_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}
constexpr uint32_t integer_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}

inline std::string_view text_of(Message& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

inline Message message_in(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

class ProtobufReader {
 protected:
  explicit ProtobufReader(std::string path) : path_(std::move(path)) {}

  /// `read_field` takes the message and a field's number and type, and says whether it has read that.
  void for_each_field(Message message, const auto& read_field) {
    while (message.next()) {
      count_item();
      if (!read_field(message, message.tag_and_type())) message.skip();
    }
  }

  /// A repeated field may be packed or not.
  template <class T>
  void add_integers(Message& message, std::vector<T>& list) {
    if (message.wire_type() == protozero::pbf_wire_type::varint)
      return list.push_back(static_cast<T>(message.get_int64()));
    for (const int64_t number : message.get_packed_int64()) {
      count_item();
      list.push_back(static_cast<T>(number));
    }
  }

  /// The bytes of each field with that number.
  std::vector<std::string_view> all_of(std::string_view whole, uint32_t number) {
    std::vector<std::string_view> found;
    for_each_field(message_in(whole), [&](Message& message, uint32_t field) {
      if (field == bytes_field(number)) found.push_back(text_of(message));
      return field == bytes_field(number);
    });
    return found;
  }

  /// Those of the last, or none.
  std::string_view one_of(std::string_view whole, uint32_t number) {
    const std::vector<std::string_view> all = all_of(whole, number);
    return all.empty() ? "" : all.back();
  }

  const std::string path_;

 private:
  void count_item() {
    if (++items_ > kMostItems)
      throw Error("{} has over {} nodes, tensors and names, which is the limit", path_, kMostItems);
  }

  size_t items_ = 0;
};

/// Turns protozero's exceptions into an Error about that file.
void with_protobuf_errors(const std::string& path, const auto& read) {
  try {
    read();
  } catch (const protozero::exception& /*error*/) {
    throw damaged_file(path, "it is cut off, or has lengths out of range");
  }
}

}  // namespace infer::graphs
