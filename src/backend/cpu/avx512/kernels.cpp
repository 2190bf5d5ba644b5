#include "backend/cpu/kernels.h"

// GCC 12 warns about the deliberately undefined values in its own AVX-512 header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "backend/cpu/avx512/primitives.h"
#include "backend/cpu/kernels/table.h"

constinit const onset::cpu::Kernels onset::cpu::kAvx512Kernels = kernel_table("avx512");
