#include "engine/sequence.h"

#include <algorithm>
#include <utility>

namespace onset {

Sequence::Sequence(Request request, int max_model_len, Duration predicted, std::function<void()> wake)
    : request_(std::move(request)),
      max_tokens_(request_.max_tokens ? prompt_tokens() + *request_.max_tokens : max_model_len),
      next_output_(request_.prompt_logprobs ? 0 : prompt_tokens() - 1),
      channel_(std::move(wake)) {
  tokens_.reserve(max_tokens_);
  tokens_.assign(request_.prompt.begin(), request_.prompt.end());
  std::sort(request_.stop_tokens.begin(), request_.stop_tokens.end());
  timeline_.predicted = predicted;
}

SequenceWork Sequence::work() const { return {&request_, tokens_, next_output_, max_tokens_ - 1}; }

void Sequence::advance(const PlanEntry& entry, std::span<const StepOutput> outputs, const StepRecord& step) {
  if (tokens_.size() == request_.prompt.size()) stamp_prefill(entry, step);
  for (const StepOutput& output : outputs) {
    Event event = output.event;
    event.at = step.end;
    next_output_ = output.position + 1;
    if (event.kind == Event::Kind::kEnd) return end(FinishReason::kFailed, step.end);
    if (event.kind == Event::Kind::kToken) {
      add_token(event, step);
    } else {
      channel_.push(event, timeline_);
    }
  }
  // Only a request for no new tokens computes its last position.
  if (entry.first_position + entry.tokens == max_tokens_) end(FinishReason::kLength, step.end);
}

// A shared step's time is divided by tokens.
void Sequence::stamp_prefill(const PlanEntry& entry, const StepRecord& step) {
  if (!std::exchange(started_, true)) timeline_.scheduled = step.start;
  timeline_.prefilled = step.end - step.sampling;
  timeline_.sampled = step.end;
  own_prefill_ += (timeline_.prefilled - step.start) * entry.tokens / step.tokens;
  timeline_.interleaved = timeline_.prefilled - timeline_.scheduled - own_prefill_;
  // If the prompt goes on, scoring it was part of its prefill, not of the first token's sampling.
  own_prefill_ += step.sampling * entry.tokens / step.tokens;
}

void Sequence::add_token(Event event, const StepRecord& step) {
  event.gap_cause = gap_cause(step);
  last_token_at_ = step.end;
  stall_.reset();
  tokens_.push_back(event.token);
  if (std::binary_search(request_.stop_tokens.begin(), request_.stop_tokens.end(), event.token)) {
    event.finish = FinishReason::kStop;
  } else if (static_cast<int>(tokens_.size()) == max_tokens_) {
    event.finish = FinishReason::kLength;
  }
  finished_ = event.finish != FinishReason::kNone;
  channel_.push(event, timeline_);
}

GapCause Sequence::gap_cause(const StepRecord& step) const {
  if (stall_) return *stall_;
  if (tokens_.size() == request_.prompt.size()) return GapCause::kDecode;
  const Duration decode = step.end - step.start - step.prefill;
  if (step.start - last_token_at_ > std::max(decode, step.prefill)) return GapCause::kHost;
  return step.prefill > decode ? GapCause::kPrefill : GapCause::kDecode;
}

void Sequence::note_stall(GapCause cause) {
  if (!stall_) stall_ = cause;
}

void Sequence::end(FinishReason reason, TimePoint now) {
  if (!started_) timeline_.scheduled = timeline_.prefilled = timeline_.sampled = now;
  Event event;
  event.kind = Event::Kind::kEnd;
  event.finish = reason;
  event.at = now;
  finished_ = true;
  channel_.push(event, timeline_);
}

}  // namespace onset
