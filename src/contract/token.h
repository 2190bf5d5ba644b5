#pragma once

#include <cstdint>

namespace onset {

using TokenId = int32_t;

struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;

  bool operator==(const TokenLogprob&) const = default;
};

}  // namespace onset
