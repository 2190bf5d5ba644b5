#pragma once

#include <vector>

#include "contract/token.h"
#include "text/tokenizer/setting.h"

namespace onset::tokenizer {

// The special tokens that go around an encoded text.
struct SpecialFrame {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

SpecialFrame read_post_processor(const Setting& post_processor, TokenId vocabulary_size);

}  // namespace onset::tokenizer
