// Runs side by side: a table, warnings and verdicts.
#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "bench/report/fairness.h"
#include "bench/report/verdict.h"

namespace onset::bench {

struct ComparisonRow {
  std::string key;
  std::string title;
  std::vector<Estimate> values;  // One for each run, as are the cells.
  std::vector<std::string> cells;
  Ranking ranking;
  std::string finding;  // The ranking in a few words.
};

// Points into the results that it was made from.
struct Comparison {
  RunList runs;
  std::vector<ComparisonRow> rows;
  Fairness fairness;
  Verdicts verdicts;                  // Empty for a single run.
  std::vector<std::string> capacity;  // What each sweep found.
};

// A sweep takes part with one of its runs: at the highest load that all sweeps tried and one of them passed.
Comparison compare(const SavedResults& results, const ReplyLengths& lengths = {});

std::string comparison_text(const Comparison& comparison);
Json comparison_json(const Comparison& comparison);

}  // namespace onset::bench
