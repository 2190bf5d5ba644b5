// Estimates from one run. Neighbouring requests share a queue and a batch, so they are not independent draws.
// Each interval therefore comes from the spread between ten consecutive parts of the run (batch means).
#pragma once

#include <span>
#include <vector>

#include "bench/results/estimate.h"

namespace onset::bench {

// Independent values needed before their largest bounds the p99: 0.99^368 < 0.025.
inline constexpr int kValuesForP99 = 368;

// Interpolates between neighbours, as numpy does by default. `sorted` is not empty.
double percentile(std::span<const float> sorted, double percent);

// `groups` holds each request's values in seconds, in the order of sending. A request is never split.
Distribution describe(std::span<const std::span<const float>> groups, std::span<const double> percents = {});
// The same for one value a request.
Distribution describe(std::span<const float> values, std::span<const double> percents = {});

// Where a repeat of the run might put the median of each tenth. `seconds` has a value for each request in the
// order of sending, unknown for a failure. Empty for fewer than ten requests.
std::vector<Interval> bound_tenths(std::span<const float> seconds, bool paced);

// The share of ones among `outcomes`, which are 0 or 1, in the order of sending.
Estimate estimate_share(std::span<const float> outcomes);

// An amount that was produced evenly between two times.
struct Work {
  double begin_s = 0;
  double end_s = 0;
  double amount = 0;
};

// The amount per second.
Estimate estimate_rate(std::span<const Work> work, double duration_s);

// For a sample of which only the deviation is known: as if it held no more than ten independent values.
void add_rough_intervals(Distribution& distribution);

}  // namespace onset::bench
