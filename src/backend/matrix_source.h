// How weights reach a back end: a few rows at a time, so that no second copy of a model is ever in memory.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "backend/dtype.h"

namespace onset {

// A row-major matrix with one row per output.
struct MatrixSource {
  DType dtype = DType::kF32;
  int rows = 0;
  int cols = 0;
  // Copies `count` rows from `first` on. Several threads may call it at once. It throws Failure.
  std::function<void(int first, int count, std::byte* out)> read;
};

// The parts' rows one after another. Parts of different types are all widened to f32.
MatrixSource stack_rows(std::vector<MatrixSource> parts);

// Reads all of `source` now.
MatrixSource transpose(const MatrixSource& source);
std::vector<float> read_floats(const MatrixSource& source);

struct ColumnStatistics {
  std::vector<float> centres;
  std::vector<float> spreads;  // Above 0.
};

// Each column's mean and standard deviation, from an even sample of the rows.
ColumnStatistics sample_columns(const MatrixSource& source);

}  // namespace onset
