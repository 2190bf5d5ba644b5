// What makes runs unfit to compare.
#pragma once

#include <string>
#include <vector>

#include "bench/report/ranking.h"

namespace onset::bench {

struct Fairness {
  bool equal_work = true;
  std::vector<std::string> warnings;  // Unequal work first, then other reasons for care.
};

Fairness check_fairness(const RunList& runs);

// Whether no request succeeded or failed, as when a run is interrupted early.
bool measured_nothing(const SavedRun& run);

// Each is kUnknown where the run does not say.
double failed_share(const SavedRun& run);
double cached_share(const SavedRun& run);
double mean_input_tokens(const SavedRun& run);
double mean_output_tokens(const SavedRun& run);

}  // namespace onset::bench
