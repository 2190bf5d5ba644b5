#include "bench/results/result_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/json.h"
#include "bench/results/environment.h"
#include "bench/results/request_table.h"
#include "bench/results/result_format.h"

namespace onset::bench {
namespace {

constexpr std::array<std::string_view, 7> kDetailKeys = {"input_lens",  "output_lens",     "ttfts", "itls",
                                                         "start_times", "generated_texts", "errors"};

Json file_header(std::string_view format) {
  const std::time_t now = std::time(nullptr);
  const auto time_as = [&](std::tm* (*split)(const std::time_t*, std::tm*), const char* pattern) {
    std::tm parts{};
    std::array<char, 32> text{};
    return std::string(text.data(), std::strftime(text.data(), text.size(), pattern, split(&now, &parts)));
  };
  return {{"format", format},
          {"format_version", kFormatVersion},
          {"date", time_as(::localtime_r, "%Y%m%d-%H%M%S")},
          {"saved_at", time_as(::gmtime_r, "%Y-%m-%dT%H:%M:%SZ")}};
}

// An object's text without its closing brace, for members that are too large to build as a document.
std::string left_open(const Json& object) {
  std::string text = to_text(object);
  text.pop_back();
  return text;
}

void append_details(const Run& run, std::string& out) {
  const std::vector<const RequestRecord*> requests = in_sending_order(run.requests);
  const auto append_array = [&](std::string_view key, std::string (*text_of)(const RequestRecord&)) {
    out += fmt::format(",\"{}\":[", key);
    for (const RequestRecord* request : requests) {
      if (request != requests.front()) out += ',';
      out += text_of(*request);
    }
    out += ']';
  };
  // As in vLLM, a failed request has no output length.
  append_array("input_lens", [](const RequestRecord& r) { return std::to_string(r.input_tokens); });
  append_array("output_lens",
               [](const RequestRecord& r) { return std::to_string(r.ok() ? r.output_tokens : 0); });
  append_array("start_times", [](const RequestRecord& r) { return to_text(r.scheduled_s); });
  append_array("ttfts", [](const RequestRecord& r) { return to_text(r.ttft_s); });
  append_array("generated_texts", [](const RequestRecord& r) { return to_text(r.text); });
  append_array("errors", [](const RequestRecord& r) { return to_text(r.error); });
  append_array("itls", [](const RequestRecord& r) { return fmt::format("[{}]", fmt::join(r.itls_s, ",")); });
}

void append_run(const Run& run, const ResultOptions& options, const Json& environment, std::string& out) {
  Json object = file_header(kRunFormat);
  write_settings(run.settings, object);
  object["duration"] = run.duration_s;
  object["interrupted"] = run.interrupted;
  write_summary(summarize(run), object);
  object["environment"] = environment;
  object["requests"] = request_columns(run.requests);
  // vLLM puts metadata at the top level. Here it never replaces a figure.
  for (const auto& [key, value] : run.settings.metadata) {
    const bool reserved = key == "request_goodput:" ||
                          std::find(kDetailKeys.begin(), kDetailKeys.end(), key) != kDetailKeys.end();
    if (!reserved && !object.contains(key)) object[key] = value;
  }
  out += left_open(object);
  if (options.detailed) append_details(run, out);
  out += '}';
}

}  // namespace

std::string result_json(const Run& run, const ResultOptions& options) {
  std::string out;
  append_run(run, options, environment_json(), out);
  out += '\n';
  return out;
}

std::string result_json(const Sweep& sweep, const ResultOptions& options) {
  const Json environment = environment_json();
  Json object = file_header(kSweepFormat);
  object["variable"] = sweep.variable == Sweep::Variable::kRequestRate ? "request_rate" : "max_concurrency";
  object["required_share"] = sweep.required_share;
  object["highest_passing"] = sweep.highest_passing ? Json(*sweep.highest_passing) : Json();
  std::string out = left_open(object) + ",\"runs\":[";
  for (const Run& run : sweep.runs) {
    if (&run != &sweep.runs.front()) out += ',';
    append_run(run, options, environment, out);
  }
  out += "]}\n";
  return out;
}

}  // namespace onset::bench
