#pragma once

#include "bench/workload/build.h"

namespace CLI {
class App;
}

namespace onset {

// Adds --dataset-name, --dataset-path, --num-prompts, --seed and every dataset's own flags.
void add_workload_flags(CLI::App& command, bench::WorkloadOptions& options);

}  // namespace onset
