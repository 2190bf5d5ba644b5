#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

namespace onset::bench {

// A figure that no request gave, or that a file lacks. Test with std::isnan.
inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

struct Interval {
  double low = 0;
  double high = 0;
};

struct Estimate {
  double value = kUnknown;
  std::optional<Interval> ci95;  // Unset when the sample is too small to bound it.
  // Bounds for each tenth of the run, in the order of sending. Only some latencies of a saved run have them.
  std::vector<Interval> tenths = {};
};

// In milliseconds.
struct Distribution {
  int64_t count = 0;
  Estimate mean;
  Estimate median;
  Estimate p90;
  Estimate p99;
  double deviation = kUnknown;
  double max = kUnknown;
  std::vector<std::pair<double, double>> percentiles;  // The further ones asked for: percent and value.
  std::vector<double> quantiles;                       // The values at p0, p1, ... p100.
};

}  // namespace onset::bench
