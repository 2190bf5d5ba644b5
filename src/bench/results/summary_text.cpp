#include <fmt/format.h>

#include "bench/results/statistics.h"
#include "bench/results/summary.h"
#include "bench/results/wording.h"

namespace onset::bench {
namespace {

std::string labelled(std::string_view label, std::string_view text) {
  return fmt::format("{:<12}{}\n", label, terminal_text(text));
}

std::string count_lines(const Run& run, const Summary& summary) {
  std::string out = labelled(
      "Requests", fmt::format("{} succeeded and {} failed in {}{}", summary.completed, summary.failed,
                              time_text(run.duration_s * 1000), run.interrupted ? " (interrupted)" : ""));
  for (const FailureCount& failure : summary.failures)
    out += labelled("", fmt::format("{} x {}", failure.count, failure.cause));
  const std::string cached = summary.cached_tokens ? fmt::format(" ({} cached)", *summary.cached_tokens) : "";
  out +=
      labelled("Tokens", fmt::format("{} in{}, {} out", summary.input_tokens, cached, summary.output_tokens));
  if (summary.goodput) {
    out += labelled("Targets", fmt::format("{} of requests met {}", percent_text(summary.good_share.value),
                                           targets_text(run.settings.targets)));
  }
  return out;
}

std::string throughput_lines(const Summary& summary) {
  TextTable rows = {{"Throughput", "per second", "95% interval"}};
  const auto add = [&](const char* title, const Estimate& rate) {
    rows.push_back({title, figure_text(rate.value), interval_text(rate.ci95)});
  };
  add("Requests", summary.request_throughput);
  if (summary.goodput) add("Goodput", *summary.goodput);
  add("Output tokens", summary.output_throughput);
  add("All tokens", summary.total_throughput);
  return table_text(rows);
}

std::string latency_lines(const RunSettings& settings, const Summary& summary) {
  const auto is_further = [](double percent) { return percent != 50 && percent != 90 && percent != 99; };
  TextTable rows = {
      {"Latency (ms)", "mean", "std", "median", "95% interval", "p90", "p99", "95% interval", "max"}};
  for (const double percent : settings.percentiles) {
    if (is_further(percent)) rows[0].push_back(fmt::format("p{}", percent));
  }
  bool p99_is_unbounded = false;
  for (const Metric& metric : kMetrics) {
    const Distribution& values = summary.*metric.distribution;
    if (values.count == 0) continue;
    rows.push_back({std::string(metric.title), figure_text(values.mean.value), figure_text(values.deviation),
                    figure_text(values.median.value), interval_text(values.median.ci95),
                    figure_text(values.p90.value), figure_text(values.p99.value),
                    interval_text(values.p99.ci95), figure_text(values.max)});
    for (const auto& [percent, ms] : values.percentiles) {
      if (is_further(percent)) rows.back().push_back(figure_text(ms));
    }
    p99_is_unbounded = p99_is_unbounded || !values.p99.ci95;
  }
  if (!p99_is_unbounded) return table_text(rows);
  return table_text(rows) +
         fmt::format(
             "A dash marks too small a sample. A p99 needs {} values, or more if slow ones come in bursts.\n",
             kValuesForP99);
}

std::string phase_lines(const Summary& summary) {
  double total_ms = 0;
  for (const PhaseSummary& phase : summary.phases) total_ms += phase.mean_ms;
  TextTable rows = {{"Server's TTFT (ms)", "mean", "median", "p99", "share"}};
  for (const PhaseSummary& phase : summary.phases) {
    rows.push_back({shortened(phase.name, 32), figure_text(phase.mean_ms), figure_text(phase.median_ms),
                    figure_text(phase.p99_ms),
                    percent_text(total_ms > 0 ? phase.mean_ms / total_ms : kUnknown)});
  }
  rows.push_back({"all phases", figure_text(total_ms)});
  return table_text(rows);
}

}  // namespace

std::string summary_text(const Run& run, const Summary& summary) {
  std::string out;
  if (!run.settings.label.empty()) out += labelled("Label", run.settings.label);
  if (!run.settings.model_id.empty()) out += labelled("Model", run.settings.model_id);
  out += count_lines(run, summary);
  if (summary.completed > 0)
    out += '\n' + throughput_lines(summary) + '\n' + latency_lines(run.settings, summary);
  if (!summary.phases.empty()) out += '\n' + phase_lines(summary);
  if (!summary.warnings.empty()) out += '\n';
  for (const std::string& warning : summary.warnings)
    out += fmt::format("Warning: {}\n", terminal_text(warning));
  return out;
}

}  // namespace onset::bench
