#include "bench/results/vllm_result.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "bench/results/request_figures.h"
#include "bench/results/request_table.h"
#include "bench/results/result_format.h"
#include "bench/results/statistics.h"

namespace onset::bench {
namespace {

const Json* detail_array(const Json& object, std::string_view key, size_t size) {
  const Json* array = find_member(object, key);
  if (array != nullptr && (!array->is_array() || array->size() != size)) {
    fail(ErrorCode::kInvalid, "`{}` must be an array as long as `ttfts`", key);
  }
  return array;
}

double detail_value(const Json* array, size_t index, std::string_view key) {
  const double value = array != nullptr ? as_figure((*array)[index], key) : 0;
  return value > 0 ? value : 0;
}

std::vector<RequestRecord> read_details(const Json& object) {
  const Json* ttfts = find_member(object, "ttfts");
  if (ttfts == nullptr) return {};
  if (!ttfts->is_array()) fail(ErrorCode::kInvalid, "`ttfts` must be an array");
  const Json* input_lens = detail_array(object, "input_lens", ttfts->size());
  const Json* output_lens = detail_array(object, "output_lens", ttfts->size());
  const Json* start_times = detail_array(object, "start_times", ttfts->size());
  const Json* itls = detail_array(object, "itls", ttfts->size());
  const Json* errors = detail_array(object, "errors", ttfts->size());
  if (output_lens == nullptr || itls == nullptr) return {};

  std::vector<RequestRecord> requests(ttfts->size());
  double first_start_s = HUGE_VAL;
  for (size_t i = 0; i < requests.size(); ++i) {
    RequestRecord& request = requests[i];
    request.input_tokens = as_count(detail_value(input_lens, i, "input_lens"));
    request.output_tokens = as_count(detail_value(output_lens, i, "output_lens"));
    request.scheduled_s = detail_value(start_times, i, "start_times");
    request.e2e_s = request.ttft_s = detail_value(ttfts, i, "ttfts");
    const Json& gaps = (*itls)[i];
    if (!gaps.is_array()) fail(ErrorCode::kInvalid, "`itls` must hold an array for each request");
    for (size_t gap = 0; gap < gaps.size(); ++gap) {
      const double gap_s = detail_value(&gaps, gap, "itls");
      request.itls_s.push_back(static_cast<float>(gap_s));
      request.e2e_s += gap_s;
    }
    if (errors != nullptr && (*errors)[i].is_string()) request.error = (*errors)[i].get<std::string>();
    // A Python traceback has its cause on the last line.
    request.error.erase(request.error.find_last_not_of("\r\n") + 1);
    if (request.error.starts_with("Traceback")) request.error.erase(0, request.error.rfind('\n') + 1);
    if (request.ok() && request.output_tokens == 0) request.error = "no output";
    if (request.scheduled_s > 0 || request.ok()) first_start_s = std::min(first_start_s, request.scheduled_s);
  }
  // Start times count from the machine's boot, and are 0 for a request that never left.
  for (RequestRecord& request : requests)
    request.scheduled_s = std::max(0.0, request.scheduled_s - first_start_s);
  return requests;
}

// Keeps a stated value, and moves the computed interval to it.
void complete(Estimate& stated, const Estimate& computed) {
  if (std::isnan(stated.value)) stated.value = computed.value;
  if (!computed.ci95) return;
  const double shift = stated.value - computed.value;
  stated.ci95 = Interval{std::max(0.0, computed.ci95->low + shift), computed.ci95->high + shift};
}

void complete(Distribution& stated, const Distribution& computed) {
  for (const auto member :
       {&Distribution::mean, &Distribution::median, &Distribution::p90, &Distribution::p99}) {
    complete(stated.*member, computed.*member);
  }
  if (std::isnan(stated.deviation)) stated.deviation = computed.deviation;
  stated.count = computed.count;
  stated.max = computed.max;
  stated.quantiles = computed.quantiles;
}

constexpr Distribution Summary::*kServerMetrics[] = {&Summary::ttft, &Summary::tpot, &Summary::itl,
                                                     &Summary::e2el, &Summary::first_gap};

void add_details(std::vector<RequestRecord> requests, bool has_start_times, SavedRun& saved) {
  Run run;
  run.duration_s = saved.duration_s;
  run.requests = std::move(requests);
  const Summary computed = summarize(run);
  Summary& summary = saved.summary;
  for (const auto member : kServerMetrics) complete(summary.*member, computed.*member);
  summary.failures = computed.failures;
  summary.failed = std::max(summary.failed, computed.failed);

  Json columns = request_columns(run.requests);
  for (const char* unmeasured : {"slot_wait_s", "lag_s", "requested_output_tokens", "http_status"})
    columns.erase(unmeasured);
  if (has_start_times && saved.duration_s > 0) {
    for (const auto member :
         {&Summary::request_throughput, &Summary::output_throughput, &Summary::total_throughput}) {
      complete(summary.*member, computed.*member);
    }
    saved.last_send_s = in_sending_order(run.requests).back()->scheduled_s;
  } else {
    columns.erase("scheduled_s");
  }
  saved.requests_json = to_text(columns);
  add_request_figures(columns, saved);
}

}  // namespace

SavedRun read_vllm_result(const Json& object) {
  SavedRun saved;
  saved.from_vllm = true;
  saved.date = read_text(object, "date");
  saved.settings = read_settings(object);
  saved.duration_s = read_figure(object, "duration");
  Summary& summary = saved.summary = read_summary(object);
  if (find_member(object, "completed") == nullptr) summary.completed = saved.settings.num_prompts;
  if (find_member(object, "failed") == nullptr)
    summary.failed = std::max(0, saved.settings.num_prompts - summary.completed);
  if (summary.goodput && summary.completed > 0) {
    summary.good_share.value =
        std::min(1.0, summary.goodput->value * saved.duration_s / (summary.completed + summary.failed));
  }
  if (std::isnan(saved.duration_s)) summary.good_share.value = kUnknown;
  for (const auto member : kServerMetrics) {
    // vLLM writes 0 where it had no sample.
    if ((summary.*member).mean.value == 0) summary.*member = {};
  }

  if (std::vector<RequestRecord> requests = read_details(object); !requests.empty()) {
    add_details(std::move(requests), find_member(object, "start_times") != nullptr, saved);
    return saved;
  }
  saved.rough_intervals = true;
  for (const auto member : kServerMetrics) {
    Distribution& values = summary.*member;
    if (!std::isnan(values.mean.value) || !std::isnan(values.median.value)) values.count = summary.completed;
    add_rough_intervals(values);
  }
  return saved;
}

}  // namespace onset::bench
