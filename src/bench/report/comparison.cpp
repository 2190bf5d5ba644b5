#include "bench/report/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "bench/results/wording.h"

namespace onset::bench {
namespace {

const SavedRun* run_at(const SavedSweep& sweep, double load) {
  const auto run = std::find_if(sweep.runs.begin(), sweep.runs.end(),
                                [&](const SavedRun& other) { return sweep.load_of(other) == load; });
  return run == sweep.runs.end() ? nullptr : &*run;
}

std::optional<double> common_load(const std::vector<SavedSweep>& sweeps) {
  std::optional<double> chosen;
  for (const SavedRun& run : sweeps.front().runs) {
    const double load = sweeps.front().load_of(run);
    const auto tried = [&](const SavedSweep& sweep) {
      return sweep.variable == sweeps.front().variable && run_at(sweep, load) != nullptr;
    };
    const auto passed = [&](const SavedSweep& sweep) { return load <= sweep.highest_passing.value_or(0); };
    if (std::all_of(sweeps.begin(), sweeps.end(), tried) &&
        (!chosen || std::any_of(sweeps.begin(), sweeps.end(), passed)))
      chosen = load;
  }
  return chosen;
}

RunList runs_to_compare(const SavedResults& results) {
  RunList runs;
  for (const SavedRun& run : results.runs) runs.push_back(&run);
  if (results.sweeps.empty()) return runs;
  const std::optional<double> load = common_load(results.sweeps);
  for (const SavedSweep& sweep : results.sweeps) {
    const SavedRun* run = run_at(sweep, load.value_or(sweep.highest_passing.value_or(0)));
    runs.push_back(run != nullptr ? run : &sweep.runs.front());
  }
  return runs;
}

std::string capacity_text(const SavedSweep& sweep) {
  const std::string targets = targets_text(sweep.runs.front().settings.targets);
  const std::string goal = fmt::format("{} of requests {}", percent_text(sweep.required_share),
                                       targets.empty() ? "succeed" : "meet " + targets);
  if (sweep.runs.front().interrupted)
    return fmt::format("{} was interrupted in its first step, so it found no limit.", sweep.name);
  const char* caveat =
      sweep.interrupted
          ? " The sweep was interrupted, so this is not its limit; the unfinished step is left out."
          : "";
  if (!sweep.highest_passing)
    return fmt::format("{}: no load was shown at which {}.{}", sweep.name, goal, caveat);
  return fmt::format(
      "{}: {} up to {:g} {}{}.{}", sweep.name, goal, *sweep.highest_passing,
      sweep.variable == Sweep::Variable::kRequestRate ? "requests/s" : "at once",
      *sweep.highest_passing >= sweep.load_of(sweep.runs.back()) ? ", the highest load tried" : "", caveat);
}

std::string finding_text(const RunList& runs, const ComparisonRow& row) {
  const Ranking& ranking = row.ranking;
  if (ranking.outcome == Outcome::kNoAnswer) return "";
  if (ranking.outcome == Outcome::kNoise) return "noise";
  if (ranking.outcome == Outcome::kUnsure) return "cannot tell";
  const double best = row.values[ranking.best].value;
  const double second = row.values[ranking.second].value;
  if (std::min(best, second) <= 0) return runs[ranking.best]->name;
  return fmt::format("{}, {}x", runs[ranking.best]->name,
                     figure_text(std::max(best, second) / std::min(best, second)));
}

class RowMaker {
 public:
  explicit RowMaker(const RunList& runs) : runs_(runs) {}

  // A row with no known value is left out. Only a row with `better` is ranked.
  void add(std::string key, std::string title, const std::function<Estimate(const SavedRun&)>& value_of,
           std::optional<Better> better = {}, std::string (*text_of)(double) = figure_text) {
    ComparisonRow row{std::move(key), std::move(title), {}, {}, {}, {}};
    for (const SavedRun* run : runs_) {
      const Estimate& estimate =
          row.values.emplace_back(better && measured_nothing(*run) ? Estimate{} : value_of(*run));
      std::string& cell = row.cells.emplace_back(text_of(estimate.value));
      if (estimate.ci95 && !run->rough_intervals)
        cell += fmt::format(" ({}-{})", text_of(estimate.ci95->low), text_of(estimate.ci95->high));
    }
    if (std::all_of(row.values.begin(), row.values.end(),
                    [](const Estimate& e) { return std::isnan(e.value); }))
      return;
    if (better) row.ranking = rank(runs_, row.values, *better);
    row.finding = finding_text(runs_, row);
    rows_.push_back(std::move(row));
  }

  void add_plain(const char* key, const char* title, double (*value_of)(const SavedRun&),
                 std::string (*text_of)(double)) {
    add(
        key, title,
        [value_of](const SavedRun& run) {
          return Estimate{value_of(run), {}};
        },
        {}, text_of);
  }

  std::vector<ComparisonRow> take() { return std::move(rows_); }

 private:
  const RunList& runs_;
  std::vector<ComparisonRow> rows_;
};

std::string count_text(double count) { return fmt::format("{:.0f}", count); }

// vLLM's tool does not save the wait. In Onset's files, no figure means that no request waited.
Estimate slot_wait_figure(const SavedRun& run, Estimate Distribution::*statistic) {
  if (run.from_vllm || run.summary.slot_wait.count > 0) return run.summary.slot_wait.*statistic;
  return {0, Interval{}, std::vector<Interval>(run.summary.ttft.median.tenths.size())};
}

std::vector<ComparisonRow> make_rows(const RunList& runs) {
  RowMaker rows(runs);
  rows.add_plain(
      "completed", "Succeeded", [](const SavedRun& run) { return 1.0 * run.summary.completed; }, count_text);
  rows.add_plain(
      "failed", "Failed", [](const SavedRun& run) { return 1.0 * run.summary.failed; }, count_text);
  rows.add_plain("mean_input_tokens", "Input tokens, mean", mean_input_tokens, figure_text);
  rows.add_plain("cached_share", "Input tokens cached", cached_share, percent_text);
  rows.add_plain("mean_output_tokens", "Output tokens, mean", mean_output_tokens, figure_text);

  constexpr std::pair<const char*, Estimate Distribution::*> kShown[] = {
      {"mean", &Distribution::mean}, {"median", &Distribution::median}, {"p99", &Distribution::p99}};
  const bool slot_wait_counts = std::any_of(
      runs.begin(), runs.end(), [](const SavedRun* run) { return run->ttft_with_slot_wait.has_value(); });
  for (const Metric& metric : kMetrics) {
    const bool is_slot_wait = metric.distribution == &Summary::slot_wait;
    if (metric.distribution == &Summary::lag || (is_slot_wait && !slot_wait_counts)) continue;
    for (const auto& statistic : kShown) {
      rows.add(
          fmt::format("{}_{}_ms", statistic.first, metric.key),
          fmt::format("{} {} (ms)", metric.title, statistic.first),
          [&](const SavedRun& run) {
            return is_slot_wait ? slot_wait_figure(run, statistic.second)
                                : run.summary.*metric.distribution.*statistic.second;
          },
          Better::kLower);
    }
  }
  rows.add(
      "request_throughput", "Requests/s", [](const SavedRun& run) { return run.summary.request_throughput; },
      Better::kHigher);
  rows.add(
      "output_throughput", "Output tokens/s",
      [](const SavedRun& run) { return run.summary.output_throughput; }, Better::kHigher);
  rows.add(
      "request_goodput", "Goodput (requests/s)",
      [](const SavedRun& run) { return run.summary.goodput.value_or(Estimate{}); }, Better::kHigher);
  rows.add(
      "good_share", "Within targets",
      [](const SavedRun& run) { return run.summary.goodput ? run.summary.good_share : Estimate{}; },
      Better::kHigher, percent_text);
  return rows.take();
}

}  // namespace

Comparison compare(const SavedResults& results, const ReplyLengths& lengths) {
  Comparison comparison;
  comparison.runs = runs_to_compare(results);
  comparison.rows = make_rows(comparison.runs);
  comparison.fairness = check_fairness(comparison.runs);
  if (comparison.runs.size() > 1) comparison.verdicts = judge(comparison.runs, lengths);
  for (const SavedSweep& sweep : results.sweeps) {
    comparison.capacity.push_back(capacity_text(sweep));
    const auto limited = std::find_if(sweep.runs.begin(), sweep.runs.end(), [](const SavedRun& run) {
      return generator_is_bottleneck(run.summary);
    });
    if (limited == sweep.runs.end()) continue;
    comparison.fairness.warnings.push_back(
        fmt::format("{}: the load generator lagged at {}, so the server may do better than the sweep shows",
                    sweep.name, load_text(limited->settings)));
  }
  return comparison;
}

}  // namespace onset::bench
