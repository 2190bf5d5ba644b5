// Figures for comparing runs, which a result file holds only as single requests.
#pragma once

#include "base/json_fwd.h"
#include "bench/results/saved_results.h"

namespace onset::bench {

// Adds the tenths of each latency that a queue prolongs, and the TTFT with the slot wait. `columns` is as
// request_columns() gives them. Throws Failure if one holds something else than figures.
void add_request_figures(const Json& columns, SavedRun& run);

}  // namespace onset::bench
