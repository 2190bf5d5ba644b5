#pragma once

#include <string>
#include <vector>

#include "bench/workload/workload.h"

namespace onset::bench {

// Words that are one token each, so that an opener and n - 1 followers make a text of n tokens.
struct Lexicon {
  std::vector<std::string> openers;    // With no space in front: chat templates trim it.
  std::vector<std::string> followers;  // With their space.
  bool words_may_merge = false;        // The tokenizer can join neighbours, so texts have to be counted.
};

// Short, common English words, which most tokenizers keep whole.
Lexicon common_lexicon();
Lexicon tokenizer_lexicon(const Tokenizer& tokenizer);

}  // namespace onset::bench
