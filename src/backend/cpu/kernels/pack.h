// Puts weights into panels, and input rows into tiles. kernels.h describes both layouts.
#pragma once

#include "backend/cpu/kernels/vector_math.h"

namespace onset::cpu {
namespace {

constexpr int kPanelRows = 2 * kLanes;
constexpr int kGroupVectors = kGroupCols / kLanes;

using Bytes = int8_t __attribute__((vector_size(kLanes)));

inline Floats load_as_floats(DType dtype, const std::byte* values, size_t index) {
  if (dtype == DType::kF32) return load(values + 4 * index);
  if (dtype == DType::kF16) return load_f16(values + 2 * index);
  return low_bf16(load_int16(values + 2 * index));
}

// [row][unit] to [unit][row]
template <class Unit>
inline void interleave_rows(const std::byte* rows, size_t units, std::byte* out) {
  for (size_t unit = 0; unit < units; ++unit) {
    for (size_t row = 0; row < kPanelRows; ++row) {
      store(out + (unit * kPanelRows + row) * sizeof(Unit),
            load<Unit>(rows + (row * units + unit) * sizeof(Unit)));
    }
  }
}

inline void pack_bf16(const std::byte* rows, size_t cols, std::byte* out) {
  // Two columns of two rows make two lanes, so the work is done on 32 bits at a time.
  for (size_t col = 0; col < cols; col += 2, out += 2 * sizeof(Ints)) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const auto low = load<uint32_t>(rows + 2 * (lane * cols + col));
      const auto high = load<uint32_t>(rows + 2 * ((kLanes + lane) * cols + col));
      store(out + 4 * lane, (low & 0xffff) | high << 16);
      store(out + 4 * (kLanes + lane), low >> 16 | (high & 0xffff0000));
    }
  }
}

inline void pack_int8(const PackedWeights& weights, DType dtype, const std::byte* rows, std::byte* out) {
  for (size_t group = 0; group < static_cast<size_t>(weights.groups); ++group) {
    std::byte quantized[kPanelRows * kGroupCols];
    uint16_t scales[kLanes][2];
    for (size_t row = 0; row < kPanelRows; ++row) {
      Floats values[kGroupVectors];
      for (int v = 0; v < kGroupVectors; ++v) {
        const size_t col = group * kGroupCols + v * kLanes;
        values[v] = load_as_floats(dtype, rows, row * weights.groups * kGroupCols + col);
        if (weights.centres != nullptr)
          values[v] = (values[v] - load(weights.centres + col)) / load(weights.spreads + col);
      }
      const float scale = int8_scale(largest_magnitude(values, kGroupCols));
      scales[row % kLanes][row / kLanes] = __builtin_bit_cast(uint32_t, scale) >> 16;
      for (int v = 0; v < kGroupVectors; ++v) {
        const Shorts steps = round_to_shorts(values[v] * (1 / scale));
        store(quantized + row * kGroupCols + v * kLanes, __builtin_convertvector(steps, Bytes));
      }
    }
    interleave_rows<uint16_t>(quantized, kGroupCols / 2, out);
    __builtin_memcpy(out + sizeof quantized, scales, sizeof scales);
    out += sizeof quantized + sizeof scales;
  }
}

inline void pack_panel(const PackedWeights& weights, int panel, DType dtype, const std::byte* rows) {
  std::byte* out = weights.data + panel * weights.panel_bytes;
  const size_t cols = size_t{kGroupCols} * weights.groups;
  switch (weights.format) {
    case WeightFormat::kF32: return interleave_rows<uint32_t>(rows, cols, out);
    case WeightFormat::kF16: return interleave_rows<uint16_t>(rows, cols, out);
    case WeightFormat::kBF16: return pack_bf16(rows, cols, out);
    case WeightFormat::kInt8: return pack_int8(weights, dtype, rows, out);
  }
}

inline int first_row_of(const MatmulArgs& args, int tile) { return args.rows * tile / args.tiles; }

// Inputs to int8 weights keep 16 bits: multiplying int16 is as fast on AVX2 as multiplying int8 without
// saturation, and outliers then cost no accuracy. A group's sum stays below 2^31.
inline void prepare_tile(const MatmulArgs& args, int tile) {
  const int first = first_row_of(args, tile);
  const int rows = first_row_of(args, tile + 1) - first;
  const int groups = args.weights.groups;
  for (int row = 0; row < rows; ++row) {
    const float* in = args.input + (first + row) * args.input_stride;
    const RowMoments moments = args.norm != nullptr ? moments_of(*args.norm, in) : RowMoments{};
    Floats centre_sums{};
    for (int group = 0; group < groups; ++group) {
      Floats values[kGroupVectors];
      for (int v = 0; v < kGroupVectors; ++v) {
        const int col = group * kGroupCols + v * kLanes;
        values[v] = args.norm != nullptr ? normalized(*args.norm, moments, in, col) : load(in + col);
        if (args.weights.centres == nullptr) continue;
        centre_sums = fma(values[v], load(args.weights.centres + col), centre_sums);
        values[v] *= load(args.weights.spreads + col);
      }
      const size_t slot = size_t{1} * first * groups + group * rows + row;
      if (args.weights.format == WeightFormat::kInt8) {
        args.tile_scales[slot] = store_as_int16(values, kGroupCols, args.tile_values + slot * kGroupCols * 2);
      } else {
        for (int v = 0; v < kGroupVectors; ++v) {
          store(args.tile_values + slot * sizeof values + v * sizeof(Floats), values[v]);
        }
      }
    }
    args.centre_sums[first + row] = sum_of(centre_sums);
  }
}

}  // namespace
}  // namespace onset::cpu
