#include <fmt/format.h>

#include "base/json.h"
#include "bench/report/comparison.h"
#include "bench/results/wording.h"

namespace onset::bench {
namespace {

constexpr size_t kLineWidth = 100;

// Broken at spaces, with the lines after the first indented.
std::string paragraph(std::string_view unsafe) {
  const std::string safe = terminal_text(unsafe);
  std::string_view text = safe;
  std::string out;
  while (text.size() > kLineWidth) {
    const size_t space = std::min(text.rfind(' ', kLineWidth), text.find(' ', kLineWidth));
    if (space == std::string_view::npos) break;
    out.append(text.substr(0, space)).append("\n  ");
    text.remove_prefix(space + 1);
  }
  return out.append(text).append("\n");
}

std::string run_description(const SavedRun& run) {
  std::vector<std::string> parts = {run.source, run.settings.model_id, run.settings.dataset_name,
                                    load_text(run.settings)};
  if (run.interrupted) parts.emplace_back("interrupted");
  std::erase(parts, "");
  for (std::string& part : parts) part = shortened(part, 200);
  return fmt::format("{}", fmt::join(parts, ", "));
}

const char* outcome_name(Outcome outcome) {
  switch (outcome) {
    case Outcome::kClear: return "clear";
    case Outcome::kNoise: return "noise";
    case Outcome::kUnsure: return "unsure";
    case Outcome::kNoAnswer: break;
  }
  return "no_answer";
}

Json row_json(const RunList& runs, const ComparisonRow& row) {
  Json values = Json::array();
  Json intervals = Json::array();
  for (const Estimate& estimate : row.values) {
    values.push_back(estimate.value);
    intervals.push_back(estimate.ci95 ? Json::array({estimate.ci95->low, estimate.ci95->high}) : Json());
  }
  return {{"title", row.title},
          {"values", values},
          {"ci95", intervals},
          {"cells", row.cells},
          {"outcome", outcome_name(row.ranking.outcome)},
          {"winner", row.ranking.outcome == Outcome::kClear ? Json(runs[row.ranking.best]->name) : Json()},
          {"finding", row.finding}};
}

Json verdict_json(const RunList& runs, const Verdict& verdict) {
  const Json leader = verdict.leader ? Json(runs[*verdict.leader]->name) : Json();
  return {{"title", verdict.title},
          {"outcome", outcome_name(verdict.outcome)},
          {"winner", verdict.outcome == Outcome::kClear ? leader : Json()},
          {"leader", leader},
          {"headline", verdict.headline},
          {"reason", verdict.reason}};
}

}  // namespace

std::string comparison_text(const Comparison& comparison) {
  std::string out;
  TextTable table = {{"(95% intervals)"}};
  for (const SavedRun* run : comparison.runs) {
    out += paragraph(fmt::format("{}: {}", run->name, run_description(*run)));
    table[0].push_back(run->name);
  }
  table[0].emplace_back("Better");
  for (const ComparisonRow& row : comparison.rows) {
    std::vector<std::string>& line = table.emplace_back(1, row.title);
    line.insert(line.end(), row.cells.begin(), row.cells.end());
    line.push_back(row.finding);
  }
  out += '\n' + table_text(table) + '\n';

  for (const std::string& warning : comparison.fairness.warnings) out += paragraph("Warning: " + warning);
  if (!comparison.fairness.warnings.empty()) out += '\n';
  if (!comparison.fairness.equal_work) out += "The runs did unequal work, so these verdicts may not hold.\n";
  for (const Verdict& verdict : comparison.verdicts.uses) {
    out += paragraph(fmt::format("{}: {}. {}", verdict.title, verdict.headline, verdict.reason));
  }
  if (comparison.verdicts.crossover) out += '\n' + paragraph(comparison.verdicts.crossover->text);
  if (!comparison.capacity.empty()) out += '\n';
  for (const std::string& line : comparison.capacity) out += paragraph(line);
  return out;
}

Json comparison_json(const Comparison& comparison) {
  const RunList& runs = comparison.runs;
  Json descriptions = Json::array();
  for (const SavedRun* run : runs) {
    descriptions.push_back({{"name", run->name},
                            {"source", run->source},
                            {"description", run_description(*run)},
                            {"rough_intervals", run->rough_intervals}});
  }
  Json figures = Json::object();
  for (const ComparisonRow& row : comparison.rows) figures[row.key] = row_json(runs, row);
  Json verdicts = Json::object();
  for (const Verdict& verdict : comparison.verdicts.uses) verdicts[verdict.key] = verdict_json(runs, verdict);
  Json crossing;
  if (const std::optional<Crossover>& crossover = comparison.verdicts.crossover) {
    crossing = {{"output_tokens", crossover->tokens},
                {"shorter", runs[crossover->short_replies]->name},
                {"longer", runs[crossover->long_replies]->name},
                {"text", crossover->text}};
  }
  return {{"runs", descriptions},
          {"figures", figures},
          {"equal_work", comparison.fairness.equal_work},
          {"warnings", comparison.fairness.warnings},
          {"verdicts", verdicts},
          {"crossover", crossing},
          {"capacity", comparison.capacity}};
}

}  // namespace onset::bench
