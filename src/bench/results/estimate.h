#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace onset::bench {

struct Interval {
  double low = 0;
  double high = 0;
};

struct Estimate {
  double value = 0;
  std::optional<Interval> ci95;  // Unset when the sample is too small to bound it.
};

// In milliseconds. With a count of 0, nothing else has a meaning.
struct Distribution {
  int64_t count = 0;
  Estimate mean;
  Estimate median;
  Estimate p90;
  Estimate p99;
  double deviation = 0;
  double max = 0;
  std::vector<std::pair<double, double>> percentiles;  // The further ones asked for: percent and value.
  std::vector<double> quantiles;                       // The values at p0, p1, ... p100.
};

}  // namespace onset::bench
