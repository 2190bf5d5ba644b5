#pragma once

#include <algorithm>

#include "backend/backend.h"
#include "base/arithmetic.h"
#include "base/region.h"

namespace onset {

// A Buffer in main memory. Rows are padded with zeros, so that kernels need no code for a ragged edge.
class HostBuffer final : public Buffer {
 public:
  static constexpr int kPadding = 128;

  HostBuffer(int rows, int cols)
      : cols_(cols), stride_(round_up(cols, kPadding) + kSkew), memory_(rows * stride_ * sizeof(float)) {}

  static const HostBuffer& of(const Buffer& buffer) { return static_cast<const HostBuffer&>(buffer); }

  int cols() const { return cols_; }
  size_t stride() const { return stride_; }
  float* row(int index) const { return memory_.data<float>() + index * stride_; }
  HostRows view() const { return {row(0), stride_}; }

  void keep_rows(std::span<const int32_t> rows) const {
    for (int to = 0; to < static_cast<int>(rows.size()); ++to) {
      if (rows[to] != to) std::copy_n(row(rows[to]), stride_, row(to));
    }
  }

 private:
  // One cache line more per row keeps a column's entries out of the same cache set.
  static constexpr int kSkew = 16;

  int cols_;
  size_t stride_;
  Region memory_;
};

}  // namespace onset
