#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "bench/workload/lexicon.h"

namespace onset::bench {

// An endless run of words. Passages of one family differ in their first word, or if the family has more
// members than there are words, as early as they can.
struct Passage {
  uint64_t family = 0;
  uint64_t member = 0;

  // One of the passages that may follow this one.
  Passage sequel(uint64_t number) const;
};

// Writes texts of a given number of tokens. Failures are thrown.
class PromptWriter {
 public:
  struct Part {
    Passage passage;
    int end = 0;  // Tokens from the start of the prompt, BOS included.
  };

  PromptWriter(const TextTools& tools, uint64_t seed);

  // One of the passages that may start a prompt.
  Passage opening(uint64_t number) const { return root_.sequel(number); }
  // Prompts whose first parts are equal share exactly those parts' tokens. A prompt has at least one word.
  Turn prompt(std::span<const Part> parts, int output_tokens);
  // A text for the middle of a conversation: it has no BOS.
  Turn later_turn(Passage passage, int tokens, int output_tokens);
  void append(Passage passage, int words, bool opens_text, std::string& text) const;

  int special_tokens() const { return special_tokens_; }
  // Says so if some prompts missed their length.
  void add_warnings(Workload& workload) const;

 private:
  Turn finish(std::string text, int words, int special_tokens, int output_tokens);

  TextTools tools_;
  Lexicon lexicon_;
  Passage root_;
  int special_tokens_;
  int64_t missed_ = 0;
};

}  // namespace onset::bench
