#include "bench/report/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/report/fairness.h"
#include "bench/results/wording.h"

namespace onset::bench {
namespace {

constexpr double kReadingMsPerToken = 100;
constexpr double kNoticeableWaitMs = 1000;
constexpr double kToleratedFailedShare = 0.01;

// Each run's figures. Those of a run that cannot win are unknown.
struct Field {
  RunList runs;
  std::vector<bool> eligible;
  std::vector<Estimate> ttft;
  std::vector<Estimate> tpot;

  const std::string& name(size_t run) const { return runs[run]->name; }
};

// Medians, unless some file has only a mean.
std::vector<Estimate> typical_values(const Field& field, Distribution Summary::*metric) {
  const bool use_means = std::any_of(field.runs.begin(), field.runs.end(), [&](const SavedRun* run) {
    return std::isnan((run->summary.*metric).median.value) && !std::isnan((run->summary.*metric).mean.value);
  });
  std::vector<Estimate> values(field.runs.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Distribution& distribution = field.runs[i]->summary.*metric;
    if (field.eligible[i]) values[i] = use_means ? distribution.mean : distribution.median;
  }
  return values;
}

// A run that shed load answered the rest faster for it, so it does not compete.
Field make_field(const RunList& runs) {
  double fewest_failed = 1;
  for (const SavedRun* run : runs) fewest_failed = std::fmin(fewest_failed, failed_share(*run));
  Field field{runs, {}, {}, {}};
  for (const SavedRun* run : runs) {
    const double failed = failed_share(*run);
    field.eligible.push_back(std::isnan(failed) ||
                             (failed < 1 && failed <= fewest_failed + kToleratedFailedShare));
  }
  field.ttft = typical_values(field, &Summary::ttft);
  field.tpot = typical_values(field, &Summary::tpot);
  return field;
}

// Bounds add up in full, since a busy server is slow in both.
Estimate reply_time(const Estimate& ttft, const Estimate& tpot, int tokens) {
  if (tokens == 1) return ttft;
  const double gaps = tokens - 1;
  Estimate time{ttft.value + gaps * tpot.value, {}};
  if (ttft.ci95 && tpot.ci95)
    time.ci95 = Interval{ttft.ci95->low + gaps * tpot.ci95->low, ttft.ci95->high + gaps * tpot.ci95->high};
  return time;
}

std::vector<Estimate> reply_times(const Field& field, int tokens) {
  std::vector<Estimate> times;
  times.reserve(field.runs.size());
  for (size_t i = 0; i < field.runs.size(); ++i)
    times.push_back(reply_time(field.ttft[i], field.tpot[i], tokens));
  return times;
}

Verdict no_verdict(std::string reason) {
  return {{}, {}, Outcome::kNoAnswer, {}, "Cannot tell", std::move(reason)};
}

Verdict verdict_from(const Field& field, const Ranking& ranking, const std::string& reason) {
  const std::string& best = field.name(ranking.best);
  if (ranking.outcome == Outcome::kClear)
    return {{}, {}, ranking.outcome, ranking.best, best + " is better", reason};
  std::vector<std::string> close;
  for (const size_t run : ranking.close) close.push_back(field.name(run));
  if (ranking.outcome == Outcome::kNoise) {
    return {{},
            {},
            ranking.outcome,
            {},
            "No clear winner",
            fmt::format("{} The difference between {} and {} is within noise.", reason, best,
                        fmt::join(close, ", "))};
  }
  return {{},
          {},
          ranking.outcome,
          ranking.best,
          best + " is ahead",
          reason +
              " The files cannot tell whether that is noise: send more requests, and give vLLM's tool "
              "--save-detailed."};
}

// The typical request does not show a stall that one in a hundred suffers.
std::string tail_note(const Field& field, const Ranking& ranking, Distribution Summary::*metric,
                      std::string_view what) {
  const double best_ms = (field.runs[ranking.best]->summary.*metric).p99.value;
  const double second_ms = (field.runs[ranking.second]->summary.*metric).p99.value;
  if (!(best_ms > 2 * second_ms && best_ms > second_ms + 100)) return "";
  return fmt::format(" But {} has the worse p99 {}: {} against {}.", field.name(ranking.best), what,
                     time_text(best_ms), time_text(second_ms));
}

std::string reply_reason(const Field& field, const Ranking& ranking, std::span<const Estimate> times,
                         int tokens) {
  const size_t best = ranking.best;
  const size_t second = ranking.second;
  const auto against = [&](std::span<const Estimate> values) {
    return fmt::format("{} against {}", time_text(values[best].value), time_text(values[second].value));
  };
  std::string reason =
      fmt::format("A {}-token reply takes {} on {} and {} on {}.", tokens, time_text(times[best].value),
                  field.name(best), time_text(times[second].value), field.name(second));
  if (ranking.outcome == Outcome::kNoise || tokens == 1) return reason;
  const bool starts_sooner = field.ttft[best].value < field.ttft[second].value;
  const bool streams_faster = field.tpot[best].value < field.tpot[second].value;
  if (starts_sooner && streams_faster) {
    return fmt::format("{} {} both starts sooner (TTFT {}) and streams faster (TPOT {}).", reason,
                       field.name(best), against(field.ttft), against(field.tpot));
  }
  if (starts_sooner) {
    return fmt::format("{} {}'s earlier start (TTFT {}) counts for more than the pace (TPOT {}).", reason,
                       field.name(best), against(field.ttft), against(field.tpot));
  }
  return fmt::format("{} {}'s faster pace (TPOT {}) counts for more than the start (TTFT {}).", reason,
                     field.name(best), against(field.tpot), against(field.ttft));
}

// Nothing is shown until the whole suggestion is there.
Verdict completion_verdict(const Field& field, int tokens) {
  const std::vector<Estimate> times = reply_times(field, tokens);
  const Ranking ranking = rank(field.runs, times, Better::kLower);
  if (ranking.outcome == Outcome::kNoAnswer)
    return no_verdict("Fewer than two runs have both a TTFT and a TPOT.");
  return verdict_from(
      field, ranking,
      reply_reason(field, ranking, times, tokens) + tail_note(field, ranking, &Summary::ttft, "TTFT"));
}

// The first to finish wins, unless it keeps the reader waiting long for text that another streams fast
// enough.
Verdict chat_verdict(const Field& field, int tokens) {
  const std::vector<Estimate> times = reply_times(field, tokens);
  const Ranking ranking = rank(field.runs, times, Better::kLower);
  if (ranking.outcome == Outcome::kNoAnswer)
    return no_verdict("Fewer than two runs have both a TTFT and a TPOT.");

  std::vector<Estimate> readable_starts(times.size());
  for (size_t i = 0; i < times.size(); ++i) {
    if (field.tpot[i].value <= kReadingMsPerToken) readable_starts[i] = field.ttft[i];
  }
  const Ranking start = rank(field.runs, readable_starts, Better::kLower);
  if (start.outcome != Outcome::kNoAnswer &&
      field.ttft[ranking.best].value > field.ttft[start.best].value + kNoticeableWaitMs) {
    return verdict_from(field, start,
                        fmt::format("{0} starts after {1} and streams faster than people read (TPOT {2}). "
                                    "{3} would finish a {4}-token reply "
                                    "first, but shows nothing for {5}.",
                                    field.name(start.best), time_text(field.ttft[start.best].value),
                                    time_text(field.tpot[start.best].value), field.name(ranking.best), tokens,
                                    time_text(field.ttft[ranking.best].value)));
  }
  return verdict_from(field, ranking,
                      reply_reason(field, ranking, times, tokens) +
                          tail_note(field, ranking, &Summary::itl, "gap between tokens"));
}

// Whether arrivals, and not the server, set the run's throughput.
bool kept_up(const SavedRun& run) {
  const Summary& summary = run.summary;
  const std::optional<double>& rate = run.settings.request_rate;
  const bool paced = rate || (!run.settings.max_concurrency && run.last_send_s > run.duration_s / 2);
  if (!paced) return false;
  if (rate && summary.request_throughput.value >= 0.9 * *rate) return true;
  const double longest_wait_ms = summary.ttft.p99.value + std::fmax(summary.slot_wait.p99.value, 0);
  // With a cap on concurrency, vLLM's tool hides the wait for a slot.
  return longest_wait_ms / 1000 < 0.1 * run.duration_s && !(run.from_vllm && run.settings.max_concurrency);
}

Verdict batch_verdict(const Field& field) {
  std::vector<Estimate> rates(field.runs.size());
  for (size_t i = 0; i < rates.size(); ++i) {
    if (field.eligible[i]) rates[i] = field.runs[i]->summary.output_throughput;
  }
  const Ranking ranking = rank(field.runs, rates, Better::kHigher);
  if (ranking.outcome == Outcome::kNoAnswer)
    return no_verdict("Fewer than two runs have an output throughput.");
  const std::string figures =
      fmt::format("{} gave {} output tokens/s and {} gave {}", field.name(ranking.best),
                  figure_text(rates[ranking.best].value), field.name(ranking.second),
                  figure_text(rates[ranking.second].value));
  // A slower run that kept up might have gone faster still.
  for (size_t i = 0; i < rates.size(); ++i) {
    if (i == ranking.best || std::isnan(rates[i].value) || !kept_up(*field.runs[i])) continue;
    return no_verdict(fmt::format(
        "{}, but {} kept up with the requests offered, so that is the load and not a limit. Measure with "
        "--request-rate inf.",
        figures, field.runs.size() == 2 && kept_up(*field.runs[ranking.best]) ? "both" : field.name(i)));
  }
  return verdict_from(field, ranking, figures + '.');
}

std::string failure_note(const Field& field) {
  std::string note;
  for (size_t i = 0; i < field.runs.size(); ++i) {
    if (!field.eligible[i])
      note += fmt::format(" {} is ruled out: {} of its requests failed.", field.name(i),
                          percent_text(failed_share(*field.runs[i])));
  }
  return note;
}

std::optional<Crossover> find_crossover(const Field& field) {
  const Ranking start = rank(field.runs, field.ttft, Better::kLower);
  const Ranking pace = rank(field.runs, field.tpot, Better::kLower);
  if (start.outcome == Outcome::kNoAnswer || pace.outcome == Outcome::kNoAnswer) return std::nullopt;
  const size_t early = start.best;
  const size_t fast = pace.best;
  const auto is_real = [&](const std::vector<Estimate>& values) {
    const std::vector<Estimate> pair = {values[early], values[fast]};
    const Outcome outcome = rank({field.runs[early], field.runs[fast]}, pair, Better::kLower).outcome;
    return outcome == Outcome::kClear || outcome == Outcome::kUnsure;
  };
  if (!is_real(field.ttft) || !is_real(field.tpot)) return std::nullopt;
  const double head_start_ms = field.ttft[fast].value - field.ttft[early].value;
  const double gain_ms = field.tpot[early].value - field.tpot[fast].value;
  const double tokens = 1 + head_start_ms / gain_ms;
  return Crossover{
      early, fast, tokens,
      fmt::format("{0} starts {1} sooner, and {2} gains {3} with each token. They cross at about {4:.0f} "
                  "output tokens: {0} "
                  "finishes shorter replies first, and {2} longer ones.",
                  field.name(early), time_text(head_start_ms), field.name(fast), time_text(gain_ms), tokens)};
}

}  // namespace

Verdicts judge(const RunList& runs, const ReplyLengths& lengths) {
  const Field field = make_field(runs);
  Verdicts verdicts{{}, find_crossover(field)};
  const auto add = [&](const char* key, const char* title, Verdict verdict) {
    if (std::count(field.eligible.begin(), field.eligible.end(), true) == 1) {
      const size_t only =
          std::find(field.eligible.begin(), field.eligible.end(), true) - field.eligible.begin();
      verdict = verdict_from(field, {Outcome::kClear, only, only, {}}, "It alone served the load.");
    }
    verdict.key = key;
    verdict.title = title;
    verdict.reason += failure_note(field);
    verdicts.uses.push_back(std::move(verdict));
  };
  add("chat", "Chat", chat_verdict(field, lengths.chat_tokens));
  add("code_completion", "Code completion", completion_verdict(field, lengths.completion_tokens));
  add("batch", "Batch work", batch_verdict(field));
  return verdicts;
}

}  // namespace onset::bench
