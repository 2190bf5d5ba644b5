#include "bench/report/fairness.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/results/wording.h"

namespace onset::bench {
namespace {

using FigureOf = double (*)(const SavedRun&);
using TextOf = std::string (*)(const SavedRun&);

constexpr double kLengthTolerance = 0.03;
constexpr double kCachedTolerance = 0.05;

double ratio(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : kUnknown;
}

// "a: 128; b: 256".
std::string listed(const RunList& runs, TextOf text_of) {
  std::vector<std::string> parts;
  for (const SavedRun* run : runs) {
    const std::string text = text_of(*run);
    parts.push_back(
        fmt::format("{}: {}", run->name, text.empty() || text == "-" ? "unknown" : shortened(text, 200)));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

bool texts_differ(const RunList& runs, TextOf text_of) {
  std::set<std::string> texts;
  for (const SavedRun* run : runs) texts.insert(text_of(*run));
  texts.erase("");
  return texts.size() > 1;
}

// Of the known figures.
Interval extremes(const RunList& runs, FigureOf figure_of) {
  Interval range{kUnknown, kUnknown};
  for (const SavedRun* run : runs)
    range = {std::fmin(range.low, figure_of(*run)), std::fmax(range.high, figure_of(*run))};
  return range;
}

bool lengths_differ(const RunList& runs, FigureOf length_of) {
  const Interval range = extremes(runs, length_of);
  return range.high > range.low * (1 + kLengthTolerance);
}

bool caches_differ(const RunList& runs) {
  const Interval range = extremes(runs, cached_share);
  const bool any_unknown =
      std::any_of(runs.begin(), runs.end(), [](const SavedRun* run) { return !run->summary.cached_tokens; });
  return range.high - (any_unknown ? 0 : range.low) > kCachedTolerance;
}

void add_unequal_work(const RunList& runs, std::vector<std::string>& warnings) {
  const auto warn_if = [&](bool condition, std::string_view what, TextOf text_of, std::string_view advice) {
    if (condition) warnings.push_back(fmt::format("{} ({}); {}", what, listed(runs, text_of), advice));
  };
  const auto warn_if_different = [&](std::string_view what, TextOf text_of, std::string_view advice) {
    warn_if(texts_differ(runs, text_of), what, text_of, advice);
  };
  warn_if(
      lengths_differ(runs, mean_output_tokens), "mean output lengths differ",
      [](const SavedRun& run) { return figure_text(mean_output_tokens(run)); },
      "shorter replies lighten a server's load, so use --ignore-eos and one --seed");
  warn_if(
      lengths_differ(runs, mean_input_tokens), "mean input lengths differ",
      [](const SavedRun& run) { return figure_text(mean_input_tokens(run)); },
      "shorter prompts start sooner, so use one dataset, --seed and endpoint");
  warn_if(
      extremes(runs, failed_share).high > 0, "requests failed",
      [](const SavedRun& run) {
        return fmt::format("{} of {}", run.summary.failed, run.summary.failed + run.summary.completed);
      },
      "latencies cover successes only, which flatters a server that drops work");
  warn_if(
      caches_differ(runs), "a warm cache served different shares of the prompts",
      [](const SavedRun& run) { return percent_text(cached_share(run)); },
      "unless caching is what you compare, restart each server before its run");
  warn_if_different(
      "the load differs", [](const SavedRun& run) { return load_text(run.settings); },
      "latency rises with load, so use one rate or time scale, and one --max-concurrency");
  warn_if_different(
      "the request settings differ",
      [](const SavedRun& run) -> std::string {
        if (run.from_vllm) return "";
        return run.settings.request_settings.empty() ? "defaults" : run.settings.request_settings;
      },
      "they change a server's work, so give each run the same flags");
  warn_if_different(
      "the backends differ",
      [](const SavedRun& run) -> std::string {
        return run.settings.backend == "vllm" ? "openai" : run.settings.backend;
      },
      "each route does its own work on a prompt, so use one --backend if the servers allow");
  warn_if_different(
      "the numbers of prompts differ",
      [](const SavedRun& run) {
        return run.settings.num_prompts > 0 ? std::to_string(run.settings.num_prompts) : "";
      },
      "queues grow with a run's length, so use one --num-prompts");
  warn_if_different(
      "the datasets differ", [](const SavedRun& run) { return run.settings.dataset_name; },
      "use one --dataset-name");
  for (const SavedRun* run : runs) {
    if (run->interrupted)
      warnings.push_back(fmt::format(
          "{} was interrupted, so its slowest requests are missing; run it to its end", run->name));
  }
}

void add_cautions(const RunList& runs, std::vector<std::string>& warnings) {
  const TextOf model_of = [](const SavedRun& run) { return run.settings.model_id; };
  if (texts_differ(runs, model_of)) {
    warnings.push_back(
        fmt::format("the models' names differ ({}); check that they are one model", listed(runs, model_of)));
  }
  const TextOf tool_of = [](const SavedRun& run) { return std::string(run.from_vllm ? "vLLM" : "Onset"); };
  if (texts_differ(runs, tool_of)) {
    warnings.push_back(
        fmt::format("different tools measured these runs ({}); vLLM's counts an empty first chunk as a token "
                    "and leaves out its "
                    "own lag, which can lower its TTFT",
                    listed(runs, tool_of)));
  }
  for (const SavedRun* run : runs) {
    if (run->from_vllm && run->settings.paced() && run->settings.max_concurrency)
      warnings.push_back(fmt::format(
          "{} lacks the wait for a --max-concurrency slot, which vLLM's tool does not save", run->name));
  }
  const TextOf targets_of = [](const SavedRun& run) { return targets_text(run.settings.targets); };
  if (texts_differ(runs, targets_of)) {
    warnings.push_back(fmt::format("the targets differ ({}), so goodput does not compare; use one --goodput",
                                   listed(runs, targets_of)));
  }
}

}  // namespace

bool measured_nothing(const SavedRun& run) {
  const Summary& summary = run.summary;
  // A file may give latencies and no counts.
  return summary.completed + summary.failed == 0 && std::isnan(summary.ttft.mean.value) &&
         std::isnan(summary.ttft.median.value);
}

double failed_share(const SavedRun& run) {
  return ratio(run.summary.failed, run.summary.failed + run.summary.completed);
}

double cached_share(const SavedRun& run) {
  return run.summary.cached_tokens ? ratio(*run.summary.cached_tokens, run.summary.input_tokens) : kUnknown;
}

double mean_input_tokens(const SavedRun& run) {
  return run.summary.input_tokens > 0 ? ratio(run.summary.input_tokens, run.summary.completed) : kUnknown;
}

double mean_output_tokens(const SavedRun& run) {
  return run.summary.output_tokens > 0 ? ratio(run.summary.output_tokens, run.summary.completed) : kUnknown;
}

Fairness check_fairness(const RunList& runs) {
  Fairness fairness;
  if (runs.size() > 1) {
    add_unequal_work(runs, fairness.warnings);
    fairness.equal_work = fairness.warnings.empty();
    add_cautions(runs, fairness.warnings);
  }
  for (const SavedRun* run : runs) {
    for (const std::string& warning : run->summary.warnings)
      fairness.warnings.push_back(fmt::format("{}: {}", run->name, warning));
  }
  return fairness;
}

}  // namespace onset::bench
