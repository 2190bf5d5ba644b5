#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "bench/workload/build.h"
#include "bench/workload/input/dataset_file.h"

namespace onset::bench {

struct RecordSampler {
  std::vector<Column> required;
  // Sees every record, so that a fault is found whatever the seed. It throws Failure, and should be cheap.
  std::function<void(const Value&)> check;
  // Sees records in a seeded order, until there are enough. It may pass one over.
  std::function<std::optional<Session>(const Value&)> convert;
  std::string_view rule;  // What `convert` asks for, in case no record has it.
};

// Takes options.num_prompts sessions from options.dataset_path. Failures are thrown.
Workload sample_file(const WorkloadOptions& options, const RecordSampler& sampler);

}  // namespace onset::bench
