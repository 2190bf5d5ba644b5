// A run's figures. Failed requests are counted, and stay out of every latency and token figure.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "bench/results/estimate.h"
#include "bench/results/run.h"

namespace onset::bench {

struct FailureCount {
  std::string cause;
  int count = 0;
};

struct PhaseSummary {
  std::string name;
  double mean_ms = 0;
  double median_ms = 0;
  double p99_ms = 0;
};

struct Summary {
  int completed = 0;
  int failed = 0;
  std::vector<FailureCount> failures;  // Most frequent first.
  int64_t input_tokens = 0;
  int64_t output_tokens = 0;
  std::optional<int64_t> cached_tokens;

  // Each per second of the run.
  Estimate request_throughput;
  Estimate output_throughput;
  Estimate total_throughput;
  std::optional<Estimate> goodput;  // Unset without targets.
  // Of all requests, those that succeeded within the targets: a refusal or a failure is a miss.
  Estimate good_share;
  int max_concurrent_requests = 0;
  double max_output_tokens_per_s = kUnknown;

  Distribution ttft;
  Distribution tpot;
  Distribution itl;
  Distribution e2el;
  Distribution first_gap;  // From the first token to the second.
  Distribution lag;        // The load generator's own.
  Distribution slot_wait;  // For a --max-concurrency slot. Empty if no request waited.
  std::vector<PhaseSummary> phases;

  std::vector<std::string> warnings;  // The run's own, then what the figures show: lag, overload, caches.
};

struct Metric {
  std::string_view key;  // As in a result file's `median_KEY_ms`.
  std::string_view title;
  Distribution Summary::*distribution;
};

inline constexpr std::array<Metric, 7> kMetrics = {{
    {"ttft", "TTFT", &Summary::ttft},
    {"tpot", "TPOT", &Summary::tpot},
    {"itl", "ITL", &Summary::itl},
    {"e2el", "End to end", &Summary::e2el},
    {"first_gap", "First gap", &Summary::first_gap},
    {"lag", "Client lag", &Summary::lag},
    {"slot_wait", "Slot wait", &Summary::slot_wait},
}};

// Unset with fewer than two output tokens.
std::optional<double> tpot_ms(const RequestRecord& request);

bool meets(const RequestRecord& request, const Targets& targets);

// The requests may be in any order.
Summary summarize(const Run& run);

// Whether late sends are a notable part of the TTFT.
bool generator_is_bottleneck(const Summary& summary);

// For a terminal, in whole lines, with the warnings last.
std::string summary_text(const Run& run, const Summary& summary);

}  // namespace onset::bench
