// From bytes in another encoding to UTF-8, by iconv or by Windows's code pages.
#pragma once

#include <memory>
#include <string>

namespace infer {

class Decoder {
 public:
  /// Throws a UsageError if there is no such encoding.
  explicit Decoder(const std::string& encoding);
  ~Decoder();

  /// Takes whole characters out of `bytes`, or all of it if no more will follow. It leaves no whole line. What is not
  /// valid in the encoding becomes the byte 0xff, which is not valid in UTF-8 either.
  std::string decode(std::string& bytes, bool is_last);

 private:
  struct Converter;
  std::unique_ptr<Converter> converter_;
};

}  // namespace infer
