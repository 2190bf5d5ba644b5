// The number formats that checkpoints use, with plain conversions.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace onset {

enum class DType : uint8_t { kF32, kF16, kBF16 };

inline constexpr float kLargestF16 = 65504;

constexpr size_t size_of(DType dtype) { return dtype == DType::kF32 ? 4 : 2; }
std::string_view name_of(DType dtype);

inline float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
float f16_to_float(uint16_t bits);

// Both round to the nearest, ties to even. float_to_f16 saturates at kLargestF16.
uint16_t float_to_bf16(float value);
uint16_t float_to_f16(float value);

void to_floats(DType dtype, const std::byte* in, size_t count, float* out);
void from_floats(DType dtype, const float* in, size_t count, std::byte* out);

}  // namespace onset
