// A NumPy file of float32 rows, written as they come.
#pragma once

#include <span>
#include <string>

#include "base/format.h"
#include "base/output_file.h"

namespace infer::cli {

constexpr size_t kNpyHeaderBytes = 128;

/// The magic, version 1.0, the length of the rest, and a padded Python literal.
inline std::string npy_header(size_t rows, size_t columns) {
  const std::string fields = str("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + str("{:117}\n", fields);
}

class NpyFile {
 public:
  NpyFile(std::string path, size_t columns) : file_(std::move(path)), columns_(columns) { file_.write(header()); }

  void add_row(std::span<const float> row) {
    file_.write(std::as_bytes(row));
    ++rows_;
  }

  void commit() {
    file_.overwrite(0, header());
    file_.commit();
  }

 private:
  std::string header() const { return npy_header(rows_, columns_); }

  OutputFile file_;
  size_t columns_;
  size_t rows_ = 0;
};

}  // namespace infer::cli
