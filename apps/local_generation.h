// Generating for the terminal: what `onset chat` and `onset generate` share.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime.h"

namespace onset {

// What is unset takes the model's default.
struct SamplingFlags {
  std::optional<int> max_tokens;
  std::optional<float> temperature;
  std::optional<float> top_p;
  std::optional<int> top_k;
  std::optional<uint64_t> seed;
  std::vector<std::string> stop;
  bool ignore_eos = false;
};

void add_sampling_flags(CLI::App& command, SamplingFlags& flags);

struct LocalPrompt {
  std::string text;
  bool add_special_tokens = true;
};

struct LocalReply {
  std::vector<TokenId> prompt_tokens;
  std::vector<TokenId> tokens;
  std::string text;
  FinishReason finish = FinishReason::kNone;
  LatencyRecord latency;
  Duration decode_time{};  // From the first token to the last.
};

// Passes the text to `on_text` as it comes. Ctrl-C ends the reply early, with kAborted. Throws Failure.
LocalReply generate_locally(Runtime& runtime, const LocalPrompt& prompt, const SamplingFlags& flags,
                            const std::function<void(std::string_view)>& on_text);

}  // namespace onset
