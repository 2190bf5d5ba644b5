#include "bench/report/ranking.h"

#include <algorithm>
#include <cmath>

namespace onset::bench {
namespace {

// One run's intervals know nothing of how a machine drifts between runs.
constexpr double kSmallestRealShare = 0.02;

bool nearly_equal(double a, double b) { return std::abs(a - b) <= kSmallestRealShare * std::max(a, b); }

}  // namespace

bool clearly_differ(const Estimate& a, const Estimate& b) {
  const Estimate& low = a.value < b.value ? a : b;
  const Estimate& high = a.value < b.value ? b : a;
  if (!low.ci95 || !high.ci95 || nearly_equal(a.value, b.value)) return false;
  return high.value - low.value > std::hypot(low.ci95->high - low.value, high.value - high.ci95->low);
}

Ranking rank(const RunList& runs, std::span<const Estimate> values, Better better) {
  std::vector<size_t> order;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isnan(values[i].value)) order.push_back(i);
  }
  if (order.size() < 2) return {};
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return better == Better::kLower ? values[a].value < values[b].value : values[a].value > values[b].value;
  });

  Ranking ranking{Outcome::kClear, order[0], order[1], {}};
  const Estimate& best = values[ranking.best];
  for (const size_t other : std::span(order).subspan(1)) {
    if (clearly_differ(best, values[other])) continue;
    ranking.close.push_back(other);
    const bool measured = best.ci95 && values[other].ci95 && !runs[ranking.best]->rough_intervals &&
                          !runs[other]->rough_intervals;
    if (measured || nearly_equal(best.value, values[other].value)) {
      ranking.outcome = Outcome::kNoise;
    } else if (ranking.outcome == Outcome::kClear) {
      ranking.outcome = Outcome::kUnsure;
    }
  }
  return ranking;
}

}  // namespace onset::bench
