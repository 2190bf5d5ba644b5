#include "exec/executor.h"

#include <algorithm>
#include <cmath>

namespace onset {
namespace {

void fill_event(Sampler& sampler, std::span<const float> logits, const SequenceWork& work,
                StepOutput& output) {
  // A NaN or infinity anywhere in the forward pass spreads to every logit.
  if (!std::isfinite(logits[0])) {
    output.event.kind = Event::Kind::kEnd;
    return;
  }
  const Request& request = *work.request;
  const size_t next = output.position + 1;
  const bool known = next < work.tokens.size();
  output.event.kind = known ? Event::Kind::kPromptToken : Event::Kind::kToken;
  output.event.token = known ? work.tokens[next] : sampler.draw(logits, request, work.tokens);
  if (const std::optional<int> top = known ? request.prompt_logprobs : request.logprobs) {
    sampler.score(logits, *top, output.event);
  }
}

}  // namespace

Executor::Executor(Model& model, ThreadPool& pool, const Clock& clock)
    : model_(model), pool_(pool), clock_(clock) {
  // No more rows than this are sampled at once, so more samplers would only take memory.
  const int samplers = std::min(pool.size(), Model::kMaxLogitRows);
  for (int i = 0; i < samplers; ++i) samplers_.emplace_back(model.vocab_size());
  tokens_.reserve(model.max_rows());
  positions_.reserve(model.max_rows());
  sequences_.reserve(model.max_rows());
  output_rows_.reserve(model.max_rows());
  outputs_.reserve(model.max_rows());
}

void Executor::flatten(const StepPlan& plan, std::span<const SequenceWork> work) {
  tokens_.clear();
  positions_.clear();
  sequences_.clear();
  output_rows_.clear();
  outputs_.clear();
  for (int index = 0; index < static_cast<int>(plan.entries.size()); ++index) {
    const PlanEntry& entry = plan.entries[index];
    sequences_.push_back({static_cast<int>(tokens_.size()), entry.tokens, entry.first_position, entry.pages});
    for (int position = entry.first_position; position < entry.first_position + entry.tokens; ++position) {
      if (position >= work[index].first_output && position < work[index].end_output) {
        output_rows_.push_back(static_cast<int32_t>(tokens_.size()));
        outputs_.push_back({index, position, {}});
      }
      tokens_.push_back(work[index].tokens[position]);
      positions_.push_back(position);
    }
  }
}

StepResult Executor::run(const StepPlan& plan, std::span<const SequenceWork> work) {
  flatten(plan, work);
  model_.forward({tokens_, positions_, sequences_, output_rows_});

  StepResult result = {outputs_};
  const int rows = static_cast<int>(outputs_.size());
  const size_t vocab_size = model_.vocab_size();
  for (int first = 0; first < rows; first += Model::kMaxLogitRows) {
    const int count = std::min(Model::kMaxLogitRows, rows - first);
    const HostRows logits = model_.logits(first, count);
    const TimePoint start = clock_.now();
    const int shares = std::min(count, static_cast<int>(samplers_.size()));
    pool_.run(shares, [&](int share, int) {
      for (int row = share; row < count; row += shares) {
        StepOutput& output = outputs_[first + row];
        fill_event(samplers_[share], {logits.row(row), vocab_size}, work[output.entry], output);
      }
    });
    result.sampling += clock_.now() - start;
  }
  return result;
}

}  // namespace onset
