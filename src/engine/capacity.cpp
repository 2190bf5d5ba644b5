#include "engine/capacity.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "contract/page.h"

namespace onset {
namespace {

// Enough that a typical request after a pause meets no page fault.
constexpr int64_t kWarmBytes = int64_t{16} << 20;
constexpr int64_t kMaxPages = INT32_MAX / kPageTokens;

}  // namespace

Result<Capacity> plan_capacity(const CapacityInputs& inputs) {
  const int64_t length = inputs.max_model_len.value_or(inputs.max_positions);
  if (length > inputs.max_positions) {
    return make_error(ErrorCode::kInvalid,
                      "--max-model-len is {}, but the model supports {} tokens; ask for no more", length,
                      inputs.max_positions);
  }
  // By default half is left for the page cache and other programs.
  const int64_t bytes = inputs.pool_bytes.value_or(inputs.free_bytes / 2);
  if (bytes < inputs.page_bytes) {
    return make_error(
        ErrorCode::kInvalid,
        "the KV pool has {} bytes, and one page needs {}; free memory or raise --kv-cache-memory-bytes",
        bytes, inputs.page_bytes);
  }
  // Each running sequence at full length, with the spare page that admission asks for.
  const int64_t useful = (ceil_div(length, kPageTokens) + 1) * inputs.max_running;
  const int64_t pages = std::min({bytes / inputs.page_bytes, useful, kMaxPages});
  if (pages * inputs.page_bytes > inputs.free_bytes) {
    return make_error(
        ErrorCode::kInvalid,
        "the KV pool could grow to {} MiB, and {} MiB of memory is free; lower --kv-cache-memory-bytes",
        pages * inputs.page_bytes >> 20, inputs.free_bytes >> 20);
  }
  return Capacity{static_cast<int>(pages), static_cast<int>(std::min(length, pages * kPageTokens)),
                  static_cast<int>(kWarmBytes / inputs.page_bytes)};
}

}  // namespace onset
