#pragma once

#include <optional>
#include <vector>

#include "contract/request.h"

namespace onset {

// What a checkpoint asks for when a request is silent.
struct GenerationDefaults {
  SamplingParams sampling;
  std::optional<int> max_tokens;
  std::vector<TokenId> eos_tokens;
};

}  // namespace onset
