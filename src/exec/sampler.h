#pragma once

#include <span>
#include <vector>

#include "contract/event.h"
#include "contract/request.h"
#include "exec/logit_math.h"

namespace onset {

// Turns logits into tokens. It keeps only scratch memory between calls, so one per thread serves all
// requests.
class Sampler {
 public:
  explicit Sampler(int vocab_size);

  // Draws the token that follows `tokens`, which are the request's prompt and its output so far.
  TokenId draw(std::span<const float> logits, const Request& request, std::span<const TokenId> tokens);
  // Fills in the log-probability of the event's token, and the `top` likeliest tokens.
  void score(std::span<const float> logits, int top, Event& event);

 private:
  std::span<const float> adjust(std::span<const float> logits, const Request& request,
                                std::span<const TokenId> tokens);
  void penalize(const SamplingParams& params, std::span<const TokenId> tokens, size_t prompt_length);
  void gather_candidates(const SamplingParams& params, double total);

  std::vector<float> adjusted_;
  std::vector<float> weights_;
  std::vector<int> counts_;  // All zero between calls.
  std::vector<Candidate> candidates_;
};

}  // namespace onset
