#include "bench/results/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "bench/results/request_table.h"
#include "bench/results/statistics.h"
#include "bench/results/wording.h"

namespace onset::bench {
namespace {

using Requests = std::vector<const RequestRecord*>;

constexpr size_t kMostCauses = 10;
constexpr size_t kCauseBytes = 160;

// Messages that differ only in their numbers, such as a prompt's length, have one cause.
std::vector<FailureCount> count_failures(const Requests& requests) {
  std::map<std::pair<int, std::string>, size_t> positions;
  std::vector<FailureCount> causes;
  for (const RequestRecord* request : requests) {
    if (request->ok()) continue;
    std::string words = request->error;
    std::erase_if(words, [](char c) { return c >= '0' && c <= '9'; });
    const auto [entry, fresh] =
        positions.try_emplace({request->http_status, shortened(words, kCauseBytes)}, causes.size());
    if (fresh) causes.push_back({shortened(request->error, kCauseBytes), 0});
    ++causes[entry->second].count;
  }
  std::stable_sort(causes.begin(), causes.end(),
                   [](const auto& a, const auto& b) { return a.count > b.count; });
  if (causes.size() > kMostCauses) {
    FailureCount others{"other causes", 0};
    for (size_t i = kMostCauses; i < causes.size(); ++i) others.count += causes[i].count;
    causes.resize(kMostCauses);
    causes.push_back(others);
  }
  return causes;
}

void add_latencies(const Requests& succeeded, std::span<const double> percents, Summary& summary) {
  std::vector<float> ttft, tpot, e2el, first_gap;
  std::vector<std::span<const float>> gaps;
  for (const RequestRecord* request : succeeded) {
    ttft.push_back(static_cast<float>(request->ttft_s));
    e2el.push_back(static_cast<float>(request->e2e_s));
    if (const std::optional<double> ms = tpot_ms(*request)) tpot.push_back(static_cast<float>(*ms / 1000));
    if (!request->itls_s.empty()) first_gap.push_back(request->itls_s.front());
    gaps.emplace_back(request->itls_s);
  }
  summary.ttft = describe(ttft, percents);
  summary.tpot = describe(tpot, percents);
  summary.itl = describe(gaps, percents);
  summary.e2el = describe(e2el, percents);
  summary.first_gap = describe(first_gap, percents);
}

void add_client_delays(const Requests& requests, Summary& summary) {
  std::vector<float> lag, slot_wait;
  bool any_waited = false;
  for (const RequestRecord* request : requests) {
    lag.push_back(static_cast<float>(request->lag_s));
    slot_wait.push_back(static_cast<float>(request->slot_wait_s));
    any_waited = any_waited || request->slot_wait_s > 0;
  }
  summary.lag = describe(lag);
  if (any_waited) summary.slot_wait = describe(slot_wait);
}

void add_throughputs(const Run& run, const Requests& succeeded, Summary& summary) {
  const auto rate_of = [&](double (*amount)(const RequestRecord&, const Targets&)) {
    std::vector<Work> work;
    work.reserve(succeeded.size());
    for (const RequestRecord* request : succeeded) {
      work.push_back({request->scheduled_s + request->ttft_s, request->scheduled_s + request->e2e_s,
                      amount(*request, run.settings.targets)});
    }
    return estimate_rate(work, run.duration_s);
  };
  summary.request_throughput = rate_of([](const RequestRecord&, const Targets&) { return 1.0; });
  summary.output_throughput =
      rate_of([](const RequestRecord& request, const Targets&) { return 1.0 * request.output_tokens; });
  summary.total_throughput = rate_of([](const RequestRecord& request, const Targets&) {
    return 1.0 * request.input_tokens + request.output_tokens;
  });
  if (!targets_text(run.settings.targets).empty()) {
    summary.goodput = rate_of([](const RequestRecord& request, const Targets& targets) {
      return meets(request, targets) ? 1.0 : 0.0;
    });
  }
}

int peak_concurrency(const Requests& succeeded) {
  std::vector<std::pair<double, int>> changes;
  for (const RequestRecord* request : succeeded) {
    changes.emplace_back(request->scheduled_s, 1);
    // A microsecond early, so that rounding cannot overlap a request with the one that takes its slot.
    changes.emplace_back(request->scheduled_s + request->e2e_s - 1e-6, -1);
  }
  std::sort(changes.begin(), changes.end());
  int open = 0;
  int peak = 0;
  for (const auto& change : changes) {
    open += change.second;
    peak = std::max(peak, open);
  }
  return peak;
}

// The most tokens in one whole second of the run. A request's chunks count as equal in size.
double peak_output_rate(const Requests& succeeded) {
  std::map<double, double> tokens_by_second;
  for (const RequestRecord* request : succeeded) {
    const double chunk_tokens = request->output_tokens / static_cast<double>(request->itls_s.size() + 1);
    double at_s = request->scheduled_s + request->ttft_s;
    auto second = tokens_by_second.try_emplace(std::floor(at_s)).first;
    second->second += chunk_tokens;
    for (const float gap_s : request->itls_s) {
      at_s += gap_s;
      if (at_s >= second->first + 1) second = tokens_by_second.try_emplace(std::floor(at_s)).first;
      second->second += chunk_tokens;
    }
  }
  double peak = 0;
  for (const auto& second : tokens_by_second) peak = std::max(peak, second.second);
  return std::round(peak);
}

std::vector<PhaseSummary> sum_up_phases(const Run& run, const Requests& succeeded) {
  std::vector<PhaseSummary> phases;
  for (const std::string& name : phase_names(run.requests)) {
    std::vector<float> seconds;
    for (const RequestRecord* request : succeeded) {
      if (const double ms = phase_ms(*request, name); std::isfinite(ms))
        seconds.push_back(static_cast<float>(ms / 1000));
    }
    if (seconds.empty()) continue;
    const Distribution phase = describe(seconds);
    phases.push_back({name, phase.mean.value, phase.median.value, phase.p99.value});
  }
  return phases;
}

double median_wait_ms(std::span<const RequestRecord* const> requests) {
  std::vector<float> waits;
  for (const RequestRecord* request : requests)
    waits.push_back(static_cast<float>(request->slot_wait_s + request->ttft_s));
  return describe(waits).median.value;
}

void add_warnings(const Run& run, const Requests& succeeded, Summary& summary) {
  std::vector<std::string>& warnings = summary.warnings;
  warnings = run.warnings;
  if (generator_is_bottleneck(summary)) {
    warnings.push_back(
        fmt::format("the load generator is a bottleneck: it sent requests {} late at the median and {} at "
                    "p99, which counts "
                    "in their latency; give it a core of its own or lower the load",
                    time_text(summary.lag.median.value), time_text(summary.lag.p99.value)));
  }
  if (const size_t third = succeeded.size() / 3; run.settings.paced() && third >= 10) {
    const double early_ms = median_wait_ms(std::span(succeeded).first(third));
    const double late_ms = median_wait_ms(std::span(succeeded).last(third));
    if (late_ms > 3 * early_ms && late_ms > early_ms + 1000) {
      warnings.push_back(fmt::format(
          "the wait for a first token grew from {} in the run's first third to {} in its last: the server is "
          "not keeping up, so latency depends on the run's length; lower {}",
          time_text(early_ms), time_text(late_ms),
          run.settings.trace_span_s ? "the trace's pace" : "--request-rate"));
    }
  }
  if (summary.cached_tokens && summary.input_tokens > 0 &&
      *summary.cached_tokens * 2 >= summary.input_tokens) {
    warnings.push_back(
        fmt::format("{} of the prompt tokens came from a warm cache; unless the workload is meant to share "
                    "prefixes, restart "
                    "the server or change --seed",
                    percent_text(static_cast<double>(*summary.cached_tokens) /
                                 static_cast<double>(summary.input_tokens))));
  }
}

}  // namespace

std::optional<double> tpot_ms(const RequestRecord& request) {
  if (request.output_tokens < 2) return std::nullopt;
  return (request.e2e_s - request.ttft_s) * 1000 / (request.output_tokens - 1);
}

bool meets(const RequestRecord& request, const Targets& targets) {
  // The slack is for rounding: gaps are kept in single precision.
  const auto within = [](double ms, const std::optional<double>& limit_ms) {
    return !limit_ms || ms <= *limit_ms * (1 + 1e-7);
  };
  return request.ok() && within(request.ttft_s * 1000, targets.ttft_ms) &&
         within(tpot_ms(request).value_or(0), targets.tpot_ms) &&
         within(request.e2e_s * 1000, targets.e2el_ms) &&
         (!targets.itl_ms || request.itls_s.empty() || within(worst_gap_s(request) * 1000, targets.itl_ms));
}

bool generator_is_bottleneck(const Summary& summary) {
  const auto exceeds = [](const Estimate& lag, double floor_ms, double share, const Estimate& ttft) {
    return lag.value > floor_ms && lag.value > share * ttft.value;
  };
  return exceeds(summary.lag.median, 1, 0.05, summary.ttft.median) ||
         exceeds(summary.lag.p99, 10, 0.1, summary.ttft.p99);
}

Summary summarize(const Run& run) {
  const Requests requests = in_sending_order(run.requests);
  Summary summary;
  Requests succeeded;
  std::vector<float> good;
  for (const RequestRecord* request : requests) {
    good.push_back(meets(*request, run.settings.targets) ? 1 : 0);
    if (!request->ok()) continue;
    succeeded.push_back(request);
    summary.input_tokens += request->input_tokens;
    summary.output_tokens += request->output_tokens;
    if (request->cached_tokens)
      summary.cached_tokens = summary.cached_tokens.value_or(0) + *request->cached_tokens;
  }
  summary.completed = static_cast<int>(succeeded.size());
  summary.failed = static_cast<int>(requests.size() - succeeded.size());
  summary.failures = count_failures(requests);
  summary.good_share = estimate_share(good);
  summary.max_concurrent_requests = peak_concurrency(succeeded);
  summary.max_output_tokens_per_s = peak_output_rate(succeeded);
  summary.phases = sum_up_phases(run, succeeded);
  add_latencies(succeeded, run.settings.percentiles, summary);
  add_client_delays(requests, summary);
  add_throughputs(run, succeeded, summary);
  add_warnings(run, succeeded, summary);
  return summary;
}

}  // namespace onset::bench
