#include "backend/matrix_source.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "base/error.h"

namespace onset {
namespace {

MatrixSource widen_to_f32(const MatrixSource& source) {
  return {DType::kF32, source.rows, source.cols, [source](int first, int count, std::byte* out) {
            const size_t values = size_t{1} * count * source.cols;
            std::vector<std::byte> narrow(values * size_of(source.dtype));
            source.read(first, count, narrow.data());
            to_floats(source.dtype, narrow.data(), values, reinterpret_cast<float*>(out));
          }};
}

template <class Value>
void transpose_into(const MatrixSource& source, Value* out) {
  constexpr int kStripRows = 32;
  std::vector<Value> strip(size_t{kStripRows} * source.cols);
  for (int first = 0; first < source.rows; first += kStripRows) {
    const int count = std::min(kStripRows, source.rows - first);
    source.read(first, count, reinterpret_cast<std::byte*>(strip.data()));
    for (size_t col = 0; col < static_cast<size_t>(source.cols); ++col) {
      for (int row = 0; row < count; ++row) {
        out[col * source.rows + first + row] = strip[size_t{1} * row * source.cols + col];
      }
    }
  }
}

}  // namespace

MatrixSource stack_rows(std::vector<MatrixSource> parts) {
  const bool mixed = std::any_of(parts.begin(), parts.end(),
                                 [&](const MatrixSource& part) { return part.dtype != parts[0].dtype; });
  MatrixSource whole{mixed ? DType::kF32 : parts[0].dtype, 0, parts[0].cols, {}};
  for (MatrixSource& part : parts) {
    ONSET_CHECK(part.cols == whole.cols);
    if (mixed) part = widen_to_f32(part);
    whole.rows += part.rows;
  }
  const size_t row_bytes = whole.cols * size_of(whole.dtype);
  whole.read = [parts = std::move(parts), row_bytes](int first, int count, std::byte* out) {
    int start = 0;
    for (const MatrixSource& part : parts) {
      const int from = std::max(first, start);
      const int to = std::min(first + count, start + part.rows);
      if (from < to) part.read(from - start, to - from, out + (from - first) * row_bytes);
      start += part.rows;
    }
  };
  return whole;
}

MatrixSource transpose(const MatrixSource& source) {
  const size_t row_bytes = source.rows * size_of(source.dtype);
  const auto bytes = std::make_shared<std::vector<std::byte>>(row_bytes * source.cols);
  if (source.dtype == DType::kF32) {
    transpose_into(source, reinterpret_cast<uint32_t*>(bytes->data()));
  } else {
    transpose_into(source, reinterpret_cast<uint16_t*>(bytes->data()));
  }
  return {source.dtype, source.cols, source.rows, [bytes, row_bytes](int first, int count, std::byte* out) {
            std::memcpy(out, bytes->data() + first * row_bytes, count * row_bytes);
          }};
}

std::vector<float> read_floats(const MatrixSource& source) {
  std::vector<float> values(size_t{1} * source.rows * source.cols);
  widen_to_f32(source).read(0, source.rows, reinterpret_cast<std::byte*>(values.data()));
  return values;
}

ColumnStatistics sample_columns(const MatrixSource& source) {
  const int samples = std::min(source.rows, 1024);
  const MatrixSource wide = widen_to_f32(source);
  std::vector<float> row(source.cols);
  std::vector<double> means(source.cols);
  std::vector<double> squares(source.cols);
  for (int64_t sample = 0; sample < samples; ++sample) {
    wide.read(static_cast<int>(sample * source.rows / samples), 1, reinterpret_cast<std::byte*>(row.data()));
    for (size_t col = 0; col < row.size(); ++col) {
      means[col] += double{row[col]} / samples;
      squares[col] += double{row[col]} * row[col] / samples;
    }
  }
  ColumnStatistics statistics;
  float typical = 0;
  for (size_t col = 0; col < row.size(); ++col) {
    statistics.centres.push_back(static_cast<float>(means[col]));
    statistics.spreads.push_back(
        static_cast<float>(std::sqrt(std::max(squares[col] - means[col] * means[col], 0.0))));
    typical += statistics.spreads.back() / static_cast<float>(source.cols);
  }
  // A row outside the sample may stray in a column that looks constant, and must not swamp its group.
  for (float& spread : statistics.spreads) spread = typical > 0 ? std::max(spread, typical / 8) : 1;
  return statistics;
}

}  // namespace onset
