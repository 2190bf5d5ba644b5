#pragma once

#include <cstdint>
#include <vector>

#include "bench/workload/build.h"

namespace onset::bench {

struct TraceRow {
  double time_s = 0;  // From the earliest row.
  int input_tokens = 0;
  int output_tokens = 0;
  std::vector<uint64_t> blocks;  // Equal where the file's hash ids are equal.
};

struct Trace {
  std::vector<TraceRow> rows;  // In the file's order.
  int block_tokens = 0;
};

// Reads the first options.num_prompts rows, and no further. Failures are thrown.
Trace read_trace(const WorkloadOptions& options);

}  // namespace onset::bench
