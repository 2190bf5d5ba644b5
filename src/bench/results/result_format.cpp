#include "bench/results/result_format.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/json.h"
#include "bench/results/wording.h"

namespace onset::bench {
namespace {

constexpr double kLargestFigure = 1e15;

constexpr std::pair<const char*, Estimate Distribution::*> kStatistics[] = {{"mean", &Distribution::mean},
                                                                            {"median", &Distribution::median},
                                                                            {"p90", &Distribution::p90},
                                                                            {"p99", &Distribution::p99}};
constexpr std::pair<const char*, Estimate Summary::*> kRunEstimates[] = {
    {"request_throughput", &Summary::request_throughput},
    {"output_throughput", &Summary::output_throughput},
    {"total_token_throughput", &Summary::total_throughput},
    {"good_share", &Summary::good_share}};
constexpr std::pair<const char*, std::optional<double> Targets::*> kTargetKeys[] = {
    {"ttft", &Targets::ttft_ms},
    {"tpot", &Targets::tpot_ms},
    {"itl", &Targets::itl_ms},
    {"e2el", &Targets::e2el_ms}};

std::string metric_key(std::string_view statistic, const Metric& metric) {
  return fmt::format("{}_{}_ms", statistic, metric.key);
}

std::optional<double> parse_number(std::string_view text) {
  double value = 0;
  const std::from_chars_result parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) return std::nullopt;
  return value;
}

// Latencies come from single-precision samples, so further digits would be noise.
Json seven_digits(double value) {
  return std::isfinite(value) ? Json(parse_number(fmt::format("{:.7g}", value)).value_or(value)) : Json();
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json interval_json(const std::optional<Interval>& interval) {
  return interval ? Json::array({seven_digits(interval->low), seven_digits(interval->high)}) : Json();
}

std::optional<double> if_known(double figure) {
  return std::isnan(figure) ? std::nullopt : std::optional(figure);
}

// The member if it has this type, or an empty value of the type if it is absent.
const Json& member_of_type(const Json& object, std::string_view key, Json::value_t type) {
  static const Json empty_array = Json::array();
  static const Json empty_object = Json::object();
  const Json& empty = type == Json::value_t::array ? empty_array : empty_object;
  const Json* member = find_member(object, key);
  if (member != nullptr && member->type() != type)
    fail(ErrorCode::kInvalid, "`{}` must be an {}", key, empty.type_name());
  return member != nullptr ? *member : empty;
}
const Json& array_member(const Json& object, std::string_view key) {
  return member_of_type(object, key, Json::value_t::array);
}
const Json& object_member(const Json& object, std::string_view key) {
  return member_of_type(object, key, Json::value_t::object);
}

Estimate read_estimate(const Json& object, std::string_view key) {
  Estimate estimate{read_figure(object, key), {}};
  const Json& bounds = array_member(object_member(object, "ci95"), key);
  if (bounds.size() == 2) {
    const Interval interval{as_figure(bounds[0], "ci95"), as_figure(bounds[1], "ci95")};
    if (interval.low <= interval.high) estimate.ci95 = interval;
  }
  return estimate;
}

Distribution read_distribution(const Json& object, const Metric& metric) {
  Distribution values;
  for (const auto& [name, member] : kStatistics)
    values.*member = read_estimate(object, metric_key(name, metric));
  values.deviation = read_figure(object, metric_key("std", metric));
  values.max = read_figure(object, metric_key("max", metric));
  values.count = as_count(read_figure(object_member(object, "sample_counts"), metric.key));
  for (const Json& value : array_member(object_member(object, "quantiles_ms"), metric.key)) {
    values.quantiles.push_back(as_figure(value, "quantiles_ms"));
  }
  return values;
}

// vLLM writes an unlimited rate as "inf", and some versions write their settings as text.
std::optional<double> read_setting(const Json& object, std::string_view key) {
  const Json* value = find_member(object, key);
  if (value == nullptr || !value->is_string()) return if_known(read_figure(object, key));
  const std::optional<double> number = parse_number(value->get_ref<const std::string&>());
  return number && *number > 0 && *number < kLargestFigure ? number : std::nullopt;
}

}  // namespace

double as_figure(const Json& value, std::string_view key) {
  if (value.is_null() || (value.is_string() && value.get_ref<const std::string&>() == "inf")) return kUnknown;
  if (!value.is_number() || !(std::abs(value.get<double>()) <= kLargestFigure)) {
    fail(ErrorCode::kInvalid, "`{}` must be a number up to {:g}, not {}", key, kLargestFigure,
         shortened(to_text(value), 40));
  }
  return value.get<double>();
}

double read_figure(const Json& object, std::string_view key) {
  const Json* value = find_member(object, key);
  const double figure = value != nullptr ? as_figure(*value, key) : kUnknown;
  if (figure < 0) fail(ErrorCode::kInvalid, "`{}` must not be negative", key);
  return figure;
}

std::string read_text(const Json& object, std::string_view key) {
  const Json* value = find_member(object, key);
  if (value == nullptr) return "";
  return value->is_string() ? value->get<std::string>() : to_text(*value);
}

int as_count(double figure) {
  return std::isnan(figure) ? 0 : static_cast<int>(std::clamp(figure, 0.0, 1e9));
}

void write_settings(const RunSettings& settings, Json& object) {
  object["label"] = settings.label.empty() ? Json() : Json(settings.label);
  object["backend"] = settings.backend;
  object["base_url"] = settings.base_url;
  object["model_id"] = settings.model_id;
  object["tokenizer_id"] = settings.tokenizer_id;
  object["dataset_name"] = settings.dataset_name;
  object["num_prompts"] = settings.num_prompts;
  object["request_rate"] = settings.request_rate && std::isfinite(*settings.request_rate)
                               ? Json(*settings.request_rate)
                               : Json("inf");
  object["burstiness"] = std::isfinite(settings.burstiness) ? Json(settings.burstiness) : Json("inf");
  object["max_concurrency"] = or_null(settings.max_concurrency);
  object["trace_span_s"] = or_null(settings.trace_span_s);
  object["request_settings"] = settings.request_settings;
  object["seed"] = settings.seed;
  Json& targets = object["targets_ms"] = Json::object();
  for (const auto& [name, member] : kTargetKeys) {
    if (settings.targets.*member) targets[name] = *(settings.targets.*member);
  }
  Json& metadata = object["metadata"] = Json::object();
  for (const auto& [key, value] : settings.metadata) metadata[key] = value;
}

RunSettings read_settings(const Json& object) {
  RunSettings settings;
  settings.label = read_text(object, "label");
  settings.backend = read_text(object, "backend");
  settings.base_url = read_text(object, "base_url");
  settings.model_id = read_text(object, "model_id");
  settings.tokenizer_id = read_text(object, "tokenizer_id");
  settings.dataset_name = read_text(object, "dataset_name");
  settings.num_prompts = as_count(read_setting(object, "num_prompts").value_or(0));
  settings.request_rate = read_setting(object, "request_rate");
  settings.burstiness =
      read_setting(object, "burstiness").value_or(read_text(object, "burstiness") == "inf" ? HUGE_VAL : 1);
  if (const std::optional<double> limit = read_setting(object, "max_concurrency"))
    settings.max_concurrency = as_count(*limit);
  settings.trace_span_s = read_setting(object, "trace_span_s");
  settings.request_settings = read_text(object, "request_settings");
  if (const Json* seed = find_member(object, "seed"); seed != nullptr && seed->is_number_unsigned())
    settings.seed = seed->get<uint64_t>();
  for (const auto& [name, member] : kTargetKeys) {
    settings.targets.*member = if_known(read_figure(object_member(object, "targets_ms"), name));
  }
  return settings;
}

void write_summary(const Summary& summary, Json& object) {
  object["completed"] = summary.completed;
  object["failed"] = summary.failed;
  object["total_input_tokens"] = summary.input_tokens;
  object["total_output_tokens"] = summary.output_tokens;
  object["total_cached_tokens"] = or_null(summary.cached_tokens);
  object["max_output_tokens_per_s"] = summary.max_output_tokens_per_s;
  object["max_concurrent_requests"] = summary.max_concurrent_requests;

  Json intervals, counts, quantiles;
  for (const auto& [name, member] : kRunEstimates) {
    object[name] = (summary.*member).value;
    intervals[name] = interval_json((summary.*member).ci95);
  }
  object["request_goodput"] = summary.goodput ? Json(summary.goodput->value) : Json();
  intervals["request_goodput"] = summary.goodput ? interval_json(summary.goodput->ci95) : Json();

  for (const Metric& metric : kMetrics) {
    const Distribution& values = summary.*metric.distribution;
    for (const auto& [name, member] : kStatistics) {
      object[metric_key(name, metric)] = seven_digits((values.*member).value);
      intervals[metric_key(name, metric)] = interval_json((values.*member).ci95);
    }
    object[metric_key("std", metric)] = seven_digits(values.deviation);
    object[metric_key("max", metric)] = seven_digits(values.max);
    for (const auto& [percent, ms] : values.percentiles)
      object[metric_key(fmt::format("p{}", percent), metric)] = seven_digits(ms);
    counts[std::string(metric.key)] = values.count;
    Json& curve = quantiles[std::string(metric.key)] = Json::array();
    for (const double ms : values.quantiles) curve.push_back(seven_digits(ms));
  }

  Json& failures = object["failures"] = Json::array();
  for (const FailureCount& failure : summary.failures)
    failures.push_back({{"cause", failure.cause}, {"count", failure.count}});
  Json& phases = object["phases"] = Json::array();
  for (const PhaseSummary& phase : summary.phases) {
    phases.push_back({{"name", phase.name},
                      {"mean_ms", seven_digits(phase.mean_ms)},
                      {"median_ms", seven_digits(phase.median_ms)},
                      {"p99_ms", seven_digits(phase.p99_ms)}});
  }
  object["warnings"] = summary.warnings;
  object["ci95"] = std::move(intervals);
  object["sample_counts"] = std::move(counts);
  object["quantiles_ms"] = std::move(quantiles);
}

Summary read_summary(const Json& object) {
  const auto tokens = [&](std::string_view key) {
    return static_cast<int64_t>(if_known(read_figure(object, key)).value_or(0));
  };
  Summary summary;
  summary.completed = as_count(read_figure(object, "completed"));
  summary.failed = as_count(read_figure(object, "failed"));
  summary.input_tokens = tokens("total_input_tokens");
  summary.output_tokens = tokens("total_output_tokens");
  if (find_member(object, "total_cached_tokens") != nullptr)
    summary.cached_tokens = tokens("total_cached_tokens");
  summary.max_output_tokens_per_s = read_figure(object, "max_output_tokens_per_s");
  summary.max_concurrent_requests = as_count(read_figure(object, "max_concurrent_requests"));
  for (const auto& [name, member] : kRunEstimates) summary.*member = read_estimate(object, name);
  // Old versions of vLLM have a colon in the key.
  for (const char* key : {"request_goodput", "request_goodput:"}) {
    if (find_member(object, key) != nullptr) summary.goodput = read_estimate(object, key);
  }
  for (const Metric& metric : kMetrics) summary.*metric.distribution = read_distribution(object, metric);
  for (const Json& failure : array_member(object, "failures")) {
    summary.failures.push_back({read_text(failure, "cause"), as_count(read_figure(failure, "count"))});
  }
  for (const Json& phase : array_member(object, "phases")) {
    // Another server's phases are as it sent them, even negative.
    const auto ms = [&](std::string_view key) {
      const Json* value = find_member(phase, key);
      return value != nullptr && value->is_number() ? value->get<double>() : kUnknown;
    };
    summary.phases.push_back({read_text(phase, "name"), ms("mean_ms"), ms("median_ms"), ms("p99_ms")});
  }
  for (const Json& warning : array_member(object, "warnings")) {
    if (warning.is_string()) summary.warnings.push_back(warning.get<std::string>());
  }
  return summary;
}

}  // namespace onset::bench
