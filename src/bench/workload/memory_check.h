#pragma once

#include "base/error.h"
#include "base/machine.h"
#include "bench/workload/workload.h"

namespace onset::bench {

// Throws Failure, before any text is written, if a workload of this size cannot be held.
inline void require_memory(double turns, double prompt_tokens) {
  constexpr double kBytesPerToken = 8;
  const double needed = turns * (sizeof(Session) + sizeof(Turn)) + prompt_tokens * kBytesPerToken;
  const auto available = static_cast<double>(available_memory_bytes());
  if (needed > available) {
    fail(ErrorCode::kInvalid,
         "the prompts need about {:.1f} GB of memory and {:.1f} GB is free; lower --num-prompts or the "
         "lengths",
         needed / 1e9, available / 1e9);
  }
}

}  // namespace onset::bench
