#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/clock.h"

namespace onset::bench {

struct ArrivalOptions {
  std::optional<double> request_rate;  // Per second. Unset sends everything at once.
  double burstiness = 1;               // 1 is Poisson, less is burstier, and infinity is evenly spaced.
  uint64_t seed = 0;
};

// Times from the run's start, in order. Gaps follow a gamma distribution, scaled so that the last request
// leaves at count / rate. A seed gives the same times on every machine.
std::vector<Duration> arrival_times(size_t count, const ArrivalOptions& options);

}  // namespace onset::bench
