// Which of several estimates is best, and whether the difference is more than noise.
#pragma once

#include <span>
#include <vector>

#include "bench/results/estimate.h"
#include "bench/results/saved_results.h"

namespace onset::bench {

using RunList = std::vector<const SavedRun*>;

enum class Better { kLower, kHigher };

enum class Outcome {
  kClear,     // The best is ahead of every other by more than noise.
  kNoise,     // It is not.
  kUnsure,    // It is ahead, but the files cannot show by how much chance could move it.
  kNoAnswer,  // Fewer than two runs have the figure.
};

struct Ranking {
  Outcome outcome = Outcome::kNoAnswer;
  size_t best = 0;
  size_t second = 0;
  std::vector<size_t> close;  // The runs that are within noise of the best.
};

// One value for each run. Unknown values take no part.
Ranking rank(const RunList& runs, std::span<const Estimate> values, Better better);

// Whether the two differ by more than their intervals, and by more than repeats on one machine do.
bool clearly_differ(const Estimate& a, const Estimate& b);

}  // namespace onset::bench
