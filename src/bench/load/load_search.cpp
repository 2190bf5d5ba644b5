#include "bench/load/load_search.h"

#include <algorithm>
#include <cmath>

namespace onset::bench {

LoadSearch::LoadSearch(SearchOptions options) : options_(std::move(options)) {
  std::vector<double>& loads = options_.loads;
  std::sort(loads.begin(), loads.end());
  loads.erase(std::unique(loads.begin(), loads.end()), loads.end());
  options_.start = std::min(options_.start, options_.ceiling);
}

std::optional<double> LoadSearch::next() const {
  if (!options_.loads.empty()) {
    if (steps_ == options_.loads.size()) return std::nullopt;
    return options_.loads[steps_];
  }
  if (steps_ == 0) return options_.start;
  if (last_too_short_ || steps_ >= static_cast<size_t>(options_.max_steps)) return std::nullopt;

  const double low = highest_passing().value_or(0);
  if (!lowest_failing_) {
    if (low >= options_.ceiling) return std::nullopt;
    return std::min(2 * low, options_.ceiling);
  }
  const double high = *lowest_failing_;
  const double middle = options_.whole_numbers ? std::floor((low + high) / 2) : (low + high) / 2;
  // Each halving of a rate doubles the step's length, so the way down is short.
  const bool too_slow = !options_.whole_numbers && middle < options_.start / 8;
  if (middle <= low || too_slow || high <= low * (1 + options_.precision)) return std::nullopt;
  return middle;
}

void LoadSearch::record(double load, bool passed) {
  ++steps_;
  if (passed) {
    passing_.push_back(load);
  } else {
    lowest_failing_ = std::min(load, lowest_failing_.value_or(load));
  }
}

void LoadSearch::record_too_short(double load) {
  ++steps_;
  last_too_short_ = load;
}

std::optional<double> LoadSearch::highest_passing() const {
  std::optional<double> highest;
  for (const double load : passing_) {
    if (!lowest_failing_ || load < *lowest_failing_) highest = std::max(load, highest.value_or(load));
  }
  return highest;
}

}  // namespace onset::bench
