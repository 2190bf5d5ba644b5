// Usage: probe_results json|detailed|text|csv|html < RUN. RUN describes a run, or a sweep if it has `runs`.
#include <iostream>
#include <iterator>

#include "base/json.h"
#include "bench/report/html_report.h"
#include "bench/results/result_writer.h"
#include "bench/results/summary.h"

namespace onset::bench {
namespace {

template <class T>
void take(const Json& object, const char* key, T& field) {
  if (const Json* value = find_member(object, key)) value->get_to(field);
}

template <class T>
void take(const Json& object, const char* key, std::optional<T>& field) {
  if (const Json* value = find_member(object, key)) field = value->get<T>();
}

RequestRecord request_from(const Json& object) {
  RequestRecord request;
  take(object, "scheduled_s", request.scheduled_s);
  take(object, "slot_wait_s", request.slot_wait_s);
  take(object, "lag_s", request.lag_s);
  take(object, "error", request.error);
  take(object, "http_status", request.http_status);
  take(object, "input_tokens", request.input_tokens);
  take(object, "output_tokens", request.output_tokens);
  take(object, "requested_output_tokens", request.requested_output_tokens);
  take(object, "cached_tokens", request.cached_tokens);
  take(object, "ttft_s", request.ttft_s);
  take(object, "e2e_s", request.e2e_s);
  take(object, "itls_s", request.itls_s);
  take(object, "text", request.text);
  take(object, "phases_ms", request.phases_ms);
  return request;
}

Run run_from(const Json& object) {
  Run run;
  RunSettings& settings = run.settings;
  take(object, "label", settings.label);
  take(object, "backend", settings.backend);
  take(object, "model_id", settings.model_id);
  take(object, "dataset_name", settings.dataset_name);
  take(object, "request_rate", settings.request_rate);
  take(object, "max_concurrency", settings.max_concurrency);
  take(object, "trace_span_s", settings.trace_span_s);
  take(object, "request_settings", settings.request_settings);
  take(object, "ttft_target_ms", settings.targets.ttft_ms);
  take(object, "tpot_target_ms", settings.targets.tpot_ms);
  take(object, "metadata", settings.metadata);
  take(object, "percentiles", settings.percentiles);
  take(object, "duration_s", run.duration_s);
  take(object, "interrupted", run.interrupted);
  take(object, "warnings", run.warnings);
  for (const Json& request : object["requests"]) run.requests.push_back(request_from(request));
  settings.num_prompts = static_cast<int>(run.requests.size());
  take(object, "num_prompts", settings.num_prompts);
  return run;
}

std::string output_for(std::string_view mode, const Json& input) {
  if (input.contains("runs")) {
    Sweep sweep;
    take(input, "highest_passing", sweep.highest_passing);
    for (const Json& run : input["runs"]) sweep.runs.push_back(run_from(run));
    if (sweep.runs.at(0).settings.max_concurrency) sweep.variable = Sweep::Variable::kConcurrency;
    return mode == "html" ? html_report(sweep) : result_json(sweep);
  }
  const Run run = run_from(input);
  if (mode == "text") return summary_text(run, summarize(run));
  if (mode == "csv") return requests_csv(run);
  if (mode == "html") return html_report(run);
  return result_json(run, {.detailed = mode == "detailed"});
}

}  // namespace
}  // namespace onset::bench

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  std::cout << onset::bench::output_for(argv[1], onset::parse_json(input).or_throw());
}
