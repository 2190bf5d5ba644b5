// Gives a whole workload to an engine in this process, as fast as its queue takes it.
#pragma once

#include "bench/load/progress.h"
#include "bench/results/run.h"
#include "bench/workload/workload.h"
#include "contract/generator.h"

namespace onset::bench {

struct OfflineOptions {
  TextTools tools;  // The tokenizer is required.
  SamplingParams sampling;
  bool keep_text = false;
};

// Every reply runs to its full length. Start times and think times are ignored, and first prompts are
// tokenised before the clock starts. `clock` is the engine's. Throws if a first prompt cannot be made.
Run run_offline(Generator& generator, const Clock& clock, Workload workload, const OfflineOptions& options,
                const ProgressWatcher& watcher);

}  // namespace onset::bench
