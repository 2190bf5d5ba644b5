#include "bench/results/request_figures.h"

#include <cmath>

#include "base/json.h"
#include "bench/results/result_format.h"
#include "bench/results/statistics.h"

namespace onset::bench {
namespace {

// One value for each request, unknown for a failure. Empty if the file lacks the column.
std::vector<float> seconds_column(const Json& columns, std::string_view key) {
  const Json* values = find_member(columns, key);
  const Json* errors = find_member(columns, "error");
  if (values == nullptr || errors == nullptr) return {};
  if (!values->is_array() || !errors->is_array() || values->size() != errors->size())
    fail(ErrorCode::kInvalid, "`{}` and `error` must be arrays of one length", key);
  std::vector<float> seconds;
  for (size_t i = 0; i < values->size(); ++i) {
    const Json& error = (*errors)[i];
    const bool failed = error.is_string() && !error.get_ref<const std::string&>().empty();
    seconds.push_back(static_cast<float>(failed ? kUnknown : as_figure((*values)[i], key)));
  }
  return seconds;
}

}  // namespace

void add_request_figures(const Json& columns, SavedRun& run) {
  const bool paced = run.settings.paced();
  const auto add_tenths = [paced](std::span<const float> seconds, Distribution& distribution) {
    distribution.median.tenths = distribution.mean.tenths = bound_tenths(seconds, paced);
  };
  const std::vector<float> ttft = seconds_column(columns, "ttft_s");
  std::vector<float> waits = seconds_column(columns, "slot_wait_s");
  add_tenths(ttft, run.summary.ttft);
  add_tenths(seconds_column(columns, "e2e_s"), run.summary.e2el);
  add_tenths(waits, run.summary.slot_wait);
  if (!paced || run.summary.slot_wait.count == 0 || waits.size() != ttft.size()) return;

  std::vector<float> known;
  for (size_t i = 0; i < waits.size(); ++i) {
    waits[i] += ttft[i];
    if (!std::isnan(waits[i])) known.push_back(waits[i]);
  }
  add_tenths(waits, run.ttft_with_slot_wait.emplace(describe(known)));
}

}  // namespace onset::bench
