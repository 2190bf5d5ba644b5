#pragma once

#include <cstdint>
#include <optional>

#include "base/error.h"

namespace onset {

struct CapacityInputs {
  int64_t page_bytes = 0;
  int max_positions = 0;  // The model's own limit.
  int max_running = 0;
  int64_t free_bytes = 0;  // With the weights loaded.
  // The user's choices.
  std::optional<int64_t> pool_bytes;
  std::optional<int> max_model_len;
};

struct Capacity {
  int pages = 0;
  // Never more than the pool holds, so that any request that is accepted can finish.
  int max_model_len = 0;
  int warm_pages = 0;
};

// Sizes the KV pool and the context.
Result<Capacity> plan_capacity(const CapacityInputs& inputs);

}  // namespace onset
