#pragma once

#include <optional>
#include <vector>

#include "engine/channel.h"
#include "exec/executor.h"

namespace onset {

// When a step ran, and what it held.
struct StepRecord {
  TimePoint start;
  TimePoint end;
  Duration sampling{};
  int tokens = 0;
  Duration prefill{};  // The estimated part of its time that prompts added.
};

// One request inside the engine: its tokens, when it ends, and where its time went.
// After construction only the engine's thread may use it, but for channel().
class Sequence {
 public:
  Sequence(Request request, int max_model_len, Duration predicted, std::function<void()> wake);

  Channel& channel() { return channel_; }
  int prompt_tokens() const { return static_cast<int>(request_.prompt.size()); }
  int max_tokens() const { return max_tokens_; }
  bool is_finished() const { return finished_; }
  SequenceWork work() const;

  // Takes a step's results for this sequence, and sends them on as events.
  void advance(const PlanEntry& entry, std::span<const StepOutput> outputs, const StepRecord& step);
  // Names what is keeping it from its next token.
  void note_stall(GapCause cause);
  void end(FinishReason reason, TimePoint now);

  std::optional<SequenceId> id;  // Set while the scheduler knows it.

 private:
  void stamp_prefill(const PlanEntry& entry, const StepRecord& step);
  void add_token(Event event, const StepRecord& step);
  GapCause gap_cause(const StepRecord& step) const;

  Request request_;
  int max_tokens_;  // Prompt and output together.
  std::vector<TokenId> tokens_;
  int next_output_;
  bool started_ = false;
  bool finished_ = false;
  Channel channel_;

  EngineTimeline timeline_;
  Duration own_prefill_{};
  TimePoint last_token_at_;
  std::optional<GapCause> stall_;
};

}  // namespace onset
