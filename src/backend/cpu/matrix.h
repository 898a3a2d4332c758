// The two sides of a product on the CPU, as the kernels want them.
#pragma once

#include "backend/cpu/context.h"
#include "graph/parallel_rows.h"

namespace infer::cpu {

/// Whole strips of whole column steps. It stays in the mapped file, but for a last
/// strip that is not whole, which is copied and padded with zeros. A matrix of an odd width is copied altogether.
class Matrix {
 public:
  Matrix(const Linear& linear, Value input, const Context& context)
      : kernel(context.product(linear.weight.encoding, input)),
        rows(linear.weight.rows()),
        columns(round_up(linear.weight.columns(), kColumnStep)),
        scale(linear.scale),
        view(linear.weight.view.get()),
        row_bytes_(info(linear.weight.encoding).bytes(columns)),
        rows_in_view_(view != nullptr && columns == linear.weight.columns() ? rows - rows % kStripRows : 0),
        bias_(linear.bias) {
    if (!bias_.empty()) bias_.resize(round_up(rows, kStripRows));
    if (rows_in_view_ == rows) return;
    copy_ = Buffer(round_up(rows - rows_in_view_, kStripRows) * row_bytes_);
    if (view == nullptr && columns == linear.weight.columns()) {
      read_in_parallel(context.loaders(), linear.weight, 0, rows, copy_.data());
    } else {
      for (size_t row = rows_in_view_; row < rows; ++row)
        linear.weight.read_rows(row, 1, copy_.data() + (row - rows_in_view_) * row_bytes_);
    }
  }

  /// Fills totals[token][kStripRows] for the strip that starts at `row`, and gives them.
  float* multiply(size_t row, const std::byte* prepared, size_t tokens, float* totals, float* scratch,
                  const Kernels& kernels) const {
    const std::byte* strip =
        row < rows_in_view_ ? view + row * row_bytes_ : copy_.data() + (row - rows_in_view_) * row_bytes_;
    kernel.multiply(strip, columns, prepared + tokens * prepared_offset, tokens, totals, scratch);
    if (scale != 1) kernels.scale(totals, tokens * kStripRows, scale, totals);
    return totals;
  }

  const float* bias(size_t row) const { return data_or_null(bias_, row); }

  ProductKernel kernel;
  size_t rows;
  size_t columns;
  float scale;
  const std::byte* view;       ///< the tensor's own, or a copy of that
  size_t prepared_offset = 0;  ///< of this matrix's form of the input, in bytes a token

 private:
  size_t row_bytes_;
  size_t rows_in_view_;
  Buffer copy_;
  std::vector<float> bias_;
};

/// The forms of one input that its matrices' encodings need, one after the other.
class InputForms {
 public:
  explicit InputForms(size_t width) : width_(width), columns_(round_up(width, kColumnStep)) {}

  void add(Matrix& matrix) {
    auto form = std::ranges::find(forms_, matrix.kernel.prepare, &Form::prepare);
    if (form == forms_.end()) {
      form = forms_.insert(form, {matrix.kernel.prepare, forms_bytes_});
      forms_bytes_ += round_up(matrix.kernel.prepared_bytes(columns_), 64);
    }
    matrix.prepared_offset = form->offset;
  }

  /// For each token.
  size_t bytes() const { return forms_bytes_ + (columns_ == width_ ? 0 : columns_ * sizeof(float)); }

  void prepare(const float* input, size_t token, size_t tokens, std::byte* prepared) const {
    if (columns_ != width_) {
      float* padded = reinterpret_cast<float*>(prepared + tokens * forms_bytes_) + token * columns_;
      std::fill(std::copy_n(input, width_, padded), padded + columns_, 0.0F);
      input = padded;
    }
    for (const Form& form : forms_) form.prepare(input, columns_, token, tokens, prepared + tokens * form.offset);
  }

 private:
  struct Form {
    decltype(ProductKernel::prepare) prepare;
    size_t offset;
  };

  size_t width_;
  size_t columns_;
  std::vector<Form> forms_;
  size_t forms_bytes_ = 0;
};

/// A thread's own memory: scratch, and the totals for a matrix and its factor.
constexpr size_t thread_floats(size_t tokens) { return kScratchFloats + round_up(2 * tokens * kStripRows, 1024); }

/// Multiplies one strip, and fills in the epilogue but for where its results go.
inline Epilogue multiply_strip(const Matrix& matrix, const Matrix* factor, Activation activation, size_t row,
                               const std::byte* prepared, size_t tokens, float* own, const Kernels& kernels) {
  float* totals = own + kScratchFloats;
  return {.totals = matrix.multiply(row, prepared, tokens, totals, own, kernels),
          .bias = matrix.bias(row),
          .nonlinearity = nonlinearity(activation),
          .factors = factor != nullptr
                         ? factor->multiply(row, prepared, tokens, totals + tokens * kStripRows, own, kernels)
                         : nullptr,
          .factor_bias = factor != nullptr ? factor->bias(row) : nullptr,
          .stride = matrix.rows,
          .rows = std::min(kStripRows, matrix.rows - row),
          .tokens = tokens};
}

}  // namespace infer::cpu
