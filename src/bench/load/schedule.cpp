#include "bench/load/schedule.h"

#include <algorithm>

namespace onset::bench {

Schedule::Schedule(const Workload& workload, const ArrivalOptions& arrivals,
                   std::optional<int> max_concurrency)
    : workload_(workload) {
  const std::vector<Duration> times = arrival_times(workload.sessions.size(), arrivals);
  for (size_t i = 0; i < times.size(); ++i) {
    const Session& session = workload.sessions[i];
    if (!session.turns.empty()) without_slot_.push_back({i, 0, session.start.value_or(times[i]), {}});
  }
  std::sort(without_slot_.begin(), without_slot_.end(),
            [](const Departure& a, const Departure& b) { return LeavesLater()(b, a); });
  open_sessions_ = without_slot_.size();
  const size_t slots = max_concurrency ? std::min<size_t>(*max_concurrency, open_sessions_) : open_sessions_;
  for (size_t i = 0; i < slots; ++i) give_slot({});
}

void Schedule::give_slot(Duration free_since) {
  if (without_slot_.empty()) return;
  Departure next = without_slot_.front();
  without_slot_.pop_front();
  next.slot_wait = std::max(Duration{}, free_since - next.due);
  next.due += next.slot_wait;
  with_slot_.push(next);
}

std::optional<Duration> Schedule::next_due() const {
  if (with_slot_.empty()) return std::nullopt;
  return with_slot_.top().due;
}

std::optional<Departure> Schedule::take(Duration now) {
  if (with_slot_.empty() || with_slot_.top().due > now) return std::nullopt;
  const Departure next = with_slot_.top();
  with_slot_.pop();
  return next;
}

void Schedule::finish(const Departure& departure, Duration now, bool ok) {
  const std::vector<Turn>& turns = workload_.sessions[departure.session].turns;
  const size_t next = departure.turn + 1;
  if (ok && next < turns.size()) {
    with_slot_.push({departure.session, next, now + turns[next].think_time, {}});
    return;
  }
  --open_sessions_;
  give_slot(now);
}

RequestRecord Schedule::record_for(const Departure& departure) const {
  const Turn& turn = workload_.sessions[departure.session].turns[departure.turn];
  RequestRecord record;
  record.scheduled_s = to_seconds(departure.due);
  record.slot_wait_s = to_seconds(departure.slot_wait);
  record.input_tokens = turn.prompt_tokens;
  record.requested_output_tokens = turn.output_tokens;
  return record;
}

void Schedule::record_unsent(size_t session, size_t first_turn, Duration now, const std::string& error,
                             std::vector<RequestRecord>& records) const {
  for (size_t turn = first_turn; turn < workload_.sessions[session].turns.size(); ++turn) {
    records.push_back(record_for({session, turn, now, {}}));
    records.back().error = error;
  }
}

}  // namespace onset::bench
