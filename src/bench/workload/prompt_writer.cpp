#include "bench/workload/prompt_writer.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "bench/workload/prompt_text.h"

namespace onset::bench {

Passage Passage::sequel(uint64_t number) const { return {mix_bits(mix_bits(family) ^ member), number}; }

PromptWriter::PromptWriter(const TextTools& tools, uint64_t seed)
    : tools_(tools),
      lexicon_(tools.tokenizer != nullptr ? tokenizer_lexicon(*tools.tokenizer) : common_lexicon()),
      root_{seed, 0},
      special_tokens_(count_prompt_tokens(tools, "a") - count_tokens(tools, "a")) {}

void PromptWriter::append(Passage passage, int words, bool opens_text, std::string& text) const {
  // The first words spell the member's number, each digit shifted by a hash of the words before it.
  uint64_t hash = passage.family;
  uint64_t digits = passage.member;
  for (int i = 0; i < words; ++i) {
    const std::vector<std::string>& choices = opens_text && i == 0 ? lexicon_.openers : lexicon_.followers;
    const uint64_t choice = ((hash >> 1) + digits) % choices.size();
    text += choices[choice];
    digits /= choices.size();
    hash = mix_bits(hash ^ choice);
  }
}

Turn PromptWriter::prompt(std::span<const Part> parts, int output_tokens) {
  std::string text;
  int words = 0;
  for (const Part& part : parts) {
    const int end = std::max(part.end - special_tokens_, &part == &parts.back() ? 1 : 0);
    append(part.passage, end - words, words == 0, text);
    words = std::max(words, end);
  }
  return finish(std::move(text), words, special_tokens_, output_tokens);
}

Turn PromptWriter::later_turn(Passage passage, int tokens, int output_tokens) {
  std::string text;
  append(passage, tokens, true, text);
  return finish(std::move(text), tokens, 0, output_tokens);
}

Turn PromptWriter::finish(std::string text, int words, int special_tokens, int output_tokens) {
  const int tokens = lexicon_.words_may_merge ? count_tokens(tools_, text) : words;
  if (tokens != words) ++missed_;
  text.shrink_to_fit();
  return {std::move(text), tokens + special_tokens, output_tokens, {}};
}

void PromptWriter::add_warnings(Workload& workload) const {
  if (missed_ == 0) return;
  workload.warnings.push_back(fmt::format(
      "{} prompts miss their length, because this tokenizer joins neighbouring words; their counts are true",
      missed_));
}

}  // namespace onset::bench
