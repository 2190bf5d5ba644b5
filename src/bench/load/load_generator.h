// Sends a workload to a server, open loop: requests leave on schedule, whatever the earlier ones are doing.
#pragma once

#include <optional>
#include <string>

#include "bench/load/arrivals.h"
#include "bench/load/http_client.h"
#include "bench/load/pace.h"
#include "bench/load/progress.h"
#include "bench/load/request_writer.h"
#include "bench/results/run.h"

namespace onset::bench {

struct LoadOptions {
  RequestOptions request;
  ArrivalOptions arrivals;
  std::optional<int> max_concurrency;
  Duration request_timeout = std::chrono::hours(6);
  bool keep_text = false;
};

struct LoadOutcome {
  Run run;  // Without settings. Its requests are in the order of their scheduled times.
  // Why the run was given up early, if it was. What was not sent is then recorded as failed.
  std::string abandoned;
  std::vector<ConversationTimes> conversations;  // Those whose every turn succeeded.
};

// Throws if a first request cannot be written.
LoadOutcome generate_load(HttpClient& client, const Clock& clock, const Workload& workload,
                          const LoadOptions& options, const ProgressWatcher& watcher);

}  // namespace onset::bench
