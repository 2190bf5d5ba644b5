// One builder for each --dataset-name. The options are already checked. Failures are thrown.
#pragma once

#include "bench/workload/build.h"

namespace onset::bench {

Workload random_workload(const WorkloadOptions& options, const TextTools& tools);
Workload prefix_repetition_workload(const WorkloadOptions& options, const TextTools& tools);
Workload generated_chat_workload(const WorkloadOptions& options, const TextTools& tools);
Workload sonnet_workload(const WorkloadOptions& options, const TextTools& tools);
Workload sharegpt_workload(const WorkloadOptions& options, const TextTools& tools);
Workload recorded_chat_workload(const WorkloadOptions& options, const TextTools& tools);
Workload custom_workload(const WorkloadOptions& options, const TextTools& tools);
Workload trace_workload(const WorkloadOptions& options, const TextTools& tools);

}  // namespace onset::bench
