#include "bench/report/ranking.h"

#include <algorithm>
#include <cmath>

namespace onset::bench {
namespace {

// One run's intervals know nothing of how a machine drifts between runs.
constexpr double kSmallestRealShare = 0.02;

bool nearly_equal(double a, double b) { return std::abs(a - b) <= kSmallestRealShare * std::max(a, b); }

bool is_vague(const Estimate& estimate) {
  return estimate.ci95 && estimate.ci95->high - estimate.ci95->low > estimate.value;
}

// A growing queue makes a run's interval span all its values, but leaves like parts of two runs comparable.
bool lower_throughout(const Estimate& low, const Estimate& high) {
  constexpr int kTenthsNeeded = 9;
  if (low.tenths.size() != high.tenths.size() || nearly_equal(low.value, high.value)) return false;
  int lower = 0;
  for (size_t i = 0; i < low.tenths.size(); ++i) lower += low.tenths[i].high < high.tenths[i].low ? 1 : 0;
  return lower >= kTenthsNeeded;
}

int request_count(const SavedRun* run) { return run->summary.completed + run->summary.failed; }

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
    if (better == Better::kLower && request_count(runs[ranking.best]) == request_count(runs[other]) &&
        lower_throughout(best, values[other]))
      continue;
    const bool measured = best.ci95 && values[other].ci95 && !runs[ranking.best]->rough_intervals &&
                          !runs[other]->rough_intervals;
    const bool vague = is_vague(best) || is_vague(values[other]);
    if (!vague && (measured || nearly_equal(best.value, values[other].value))) {
      ranking.close.push_back(other);
      ranking.outcome = Outcome::kNoise;
    } else if (ranking.outcome == Outcome::kClear) {
      ranking.outcome = Outcome::kUnsure;
    }
  }
  return ranking;
}

}  // namespace onset::bench
