// Chooses a sweep's next load from the outcomes so far.
#pragma once

#include <optional>
#include <vector>

namespace onset::bench {

struct SearchOptions {
  std::vector<double> loads;  // If given, all of these are tried, lowest first, and no others.
  bool whole_numbers = false;
  double start = 1;
  double ceiling = 1e5;
  double precision = 0.1;  // The search ends when a failing load is within this share above a passing one.
  int max_steps = 12;
};

// Doubles or halves the load until one passes and one fails, then bisects.
class LoadSearch {
 public:
  explicit LoadSearch(SearchOptions options);

  // Unset when the sweep is over.
  std::optional<double> next() const;
  void record(double load, bool passed);
  // The step was too short to be a pass or a miss. That ends a search, but not a list.
  void record_too_short(double load);

  // The highest that passed below every load that failed: a pass above a failure is luck.
  std::optional<double> highest_passing() const;
  std::optional<double> lowest_failing() const { return lowest_failing_; }
  std::optional<double> last_too_short() const { return last_too_short_; }

 private:
  SearchOptions options_;
  std::vector<double> passing_;
  std::optional<double> lowest_failing_;
  std::optional<double> last_too_short_;
  size_t steps_ = 0;
};

}  // namespace onset::bench
