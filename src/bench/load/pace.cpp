#include "bench/load/pace.h"

#include <algorithm>
#include <cmath>

namespace onset::bench {

bool rate_was_sustained(const std::vector<ConversationTimes>& conversations) {
  constexpr double kLeastShareOfRate = 0.8;
  if (conversations.empty()) return false;
  double last_start_s = 0;
  double last_taken_up_s = 0;
  double least_wait_s = INFINITY;  // What the server needs with no queue.
  std::vector<double> lengths_s;
  for (const ConversationTimes& times : conversations) {
    last_start_s = std::max(last_start_s, times.start_s);
    last_taken_up_s = std::max(last_taken_up_s, times.start_s + times.wait_s);
    least_wait_s = std::min(least_wait_s, times.wait_s);
    lengths_s.push_back(times.length_s);
  }
  std::sort(lengths_s.begin(), lengths_s.end());
  const bool kept_up = last_start_s >= kLeastShareOfRate * (last_taken_up_s - least_wait_s);
  // A server that batches has no queue: it slows every reply down instead.
  return kept_up && last_start_s >= 2 * lengths_s[lengths_s.size() / 2];
}

}  // namespace onset::bench
