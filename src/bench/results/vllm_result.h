#pragma once

#include "base/json_fwd.h"
#include "bench/results/saved_results.h"

namespace onset::bench {

// Reads what `vllm bench serve` or benchmark_serving.py saved. The file's figures stand; its per-request
// arrays, if it has them, add those that it lacks and the intervals. Throws Failure.
SavedRun read_vllm_result(const Json& object);

}  // namespace onset::bench
