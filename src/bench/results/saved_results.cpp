#include "bench/results/saved_results.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/file.h"
#include "base/json.h"
#include "bench/results/request_figures.h"
#include "bench/results/result_format.h"
#include "bench/results/vllm_result.h"
#include "bench/results/wording.h"

namespace onset::bench {
namespace {

constexpr uintmax_t kLargestFileBytes = uintmax_t{2} << 30;
constexpr size_t kMostResults = 200;
constexpr size_t kLongestName = 28;

// Takes one JSON object or array off the front of `text`. Python's Infinity becomes "inf", and its
// NaN and -Infinity become null.
std::string take_document(std::string_view& text) {
  std::string document;
  int64_t depth = 0;
  while (!text.empty()) {
    size_t length = 1;
    if (text[0] == '"') {
      while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
      length = std::min(length + 1, text.size());
    } else if (text[0] == '{' || text[0] == '[') {
      ++depth;
    } else if (text[0] == '}' || text[0] == ']') {
      --depth;
    } else if (text.starts_with("NaN") || text.starts_with("Infinity") || text.starts_with("-Infinity")) {
      document += text[0] == 'I' ? R"("inf")" : "null";
      text.remove_prefix(text[0] == 'N' ? 3 : text.find('y') + 1);
      continue;
    }
    document += text.substr(0, length);
    text.remove_prefix(length);
    if (depth == 0) break;
  }
  return document;
}

// Joined files may each begin with a byte order mark.
void skip_blanks(std::string_view& text) {
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (!text.starts_with("\xef\xbb\xbf")) return;
    text.remove_prefix(3);
  }
}

void check_version(const Json& object) {
  const double version = read_figure(object, "format_version");
  if (version > kFormatVersion) {
    fail(ErrorCode::kUnsupported,
         "it has format version {}, and this Onset reads up to version {}; upgrade Onset", version,
         kFormatVersion);
  }
  if (!(version >= 1)) fail(ErrorCode::kInvalid, "`format_version` must be 1 or more");
}

SavedRun read_onset_run(const Json& object) {
  if (find_member(object, "completed") == nullptr) fail(ErrorCode::kInvalid, "a run lacks `completed`");
  SavedRun run;
  run.date = read_text(object, "date");
  run.settings = read_settings(object);
  run.duration_s = read_figure(object, "duration");
  run.interrupted = read_text(object, "interrupted") == "true";
  run.summary = read_summary(object);
  if (const Json* environment = find_member(object, "environment"))
    run.environment_json = to_text(*environment);
  if (const Json* requests = find_member(object, "requests")) {
    run.requests_json = to_text(*requests);
    add_request_figures(*requests, run);
    const Json* sends = find_member(*requests, "scheduled_s");
    if (sends != nullptr && sends->is_array() && !sends->empty())
      run.last_send_s = as_figure(sends->back(), "scheduled_s");
  }
  return run;
}

SavedSweep read_sweep(const Json& object, const std::string& source) {
  SavedSweep sweep;
  if (read_text(object, "variable") == "max_concurrency") sweep.variable = Sweep::Variable::kConcurrency;
  sweep.required_share = read_figure(object, "required_share");
  if (const double load = read_figure(object, "highest_passing"); !std::isnan(load))
    sweep.highest_passing = load;
  const Json* runs = find_member(object, "runs");
  if (runs == nullptr || !runs->is_array() || runs->empty())
    fail(ErrorCode::kInvalid, "the sweep has no `runs`; run it again");
  for (const Json& run : *runs) sweep.runs.emplace_back(read_onset_run(run)).source = source;
  const auto cut_short = [](const SavedRun& run) { return run.interrupted; };
  sweep.interrupted = std::any_of(sweep.runs.begin(), sweep.runs.end(), cut_short);
  if (!std::all_of(sweep.runs.begin(), sweep.runs.end(), cut_short)) std::erase_if(sweep.runs, cut_short);
  std::stable_sort(sweep.runs.begin(), sweep.runs.end(),
                   [&](const SavedRun& a, const SavedRun& b) { return sweep.load_of(a) < sweep.load_of(b); });
  return sweep;
}

void add_result(const Json& object, const std::string& source, SavedResults& results) {
  if (results.runs.size() + results.sweeps.size() == kMostResults) {
    fail(ErrorCode::kInvalid, "more than the limit of {} results; give fewer", kMostResults);
  }
  const std::string format = read_text(object, "format");
  const auto has = [&](const char* key) { return find_member(object, key) != nullptr; };
  if (format.starts_with("onset-bench-")) {
    check_version(object);
    if (format == kRunFormat) {
      results.runs.emplace_back(read_onset_run(object)).source = source;
    } else if (format == kSweepFormat) {
      results.sweeps.push_back(read_sweep(object, source));
    } else {
      fail(ErrorCode::kUnsupported, "this Onset does not know the format {}; upgrade Onset",
           shortened(format, 60));
    }
  } else if (has("mean_ttft_ms") || has("median_ttft_ms") || (has("completed") && has("duration"))) {
    results.runs.emplace_back(read_vllm_result(object)).source = source;
  } else {
    fail(ErrorCode::kInvalid,
         "not a benchmark result; give a file from `onset bench` or `vllm bench serve` with --save-result");
  }
}

void add_file(std::string_view text, const std::filesystem::path& path, SavedResults& results) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail(ErrorCode::kInvalid, "{} is UTF-16; save it as UTF-8", path.string());
  }
  const size_t count_before = results.runs.size() + results.sweeps.size();
  const std::string source = path.filename().string();
  std::string_view rest = text;
  for (skip_blanks(rest); !rest.empty(); skip_blanks(rest)) {
    const std::string_view before = text.substr(0, text.size() - rest.size());
    const Status status = capture([&] {
      if (rest[0] != '{' && rest[0] != '[')
        fail(ErrorCode::kInvalid, "not JSON; give a file saved with --save-result");
      const Result<Json> document = parse_json(take_document(rest));
      if (!document.ok())
        fail(ErrorCode::kInvalid, "{}; the file is damaged or cut short", document.error().message);
      if (!document->is_array()) return add_result(*document, source, results);
      for (const Json& item : *document) add_result(item, source, results);
    });
    if (!status.ok()) {
      fail(status.error().code, "{}, line {}: {}", path.string(),
           1 + std::count(before.begin(), before.end(), '\n'), status.error().message);
    }
  }
  if (results.runs.size() + results.sweeps.size() == count_before) {
    fail(ErrorCode::kInvalid, "{} is empty; give a file saved with --save-result", path.string());
  }
}

// A name too long for a table's column gives way to a number.
void name_results(SavedResults& results) {
  std::set<std::string> taken;
  const auto name_for = [&](const SavedRun& run) {
    std::string base =
        run.settings.label.empty() ? std::filesystem::path(run.source).stem().string() : run.settings.label;
    if (base.empty() || base.size() > kLongestName) base = fmt::format("run {}", taken.size() + 1);
    std::string name = base;
    for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{} #{}", base, copy);
    return name;
  };
  for (SavedRun& run : results.runs) run.name = name_for(run);
  for (SavedSweep& sweep : results.sweeps) {
    sweep.name = name_for(sweep.runs.front());
    for (SavedRun& run : sweep.runs) run.name = sweep.name;
  }
}

}  // namespace

double SavedSweep::load_of(const SavedRun& run) const {
  if (variable == Sweep::Variable::kRequestRate) return run.settings.request_rate.value_or(HUGE_VAL);
  return run.settings.max_concurrency ? *run.settings.max_concurrency : HUGE_VAL;
}

Result<SavedResults> read_results(std::span<const std::filesystem::path> paths) {
  return capture([&] {
    SavedResults results;
    for (const std::filesystem::path& path : paths) {
      std::error_code error;
      if (std::filesystem::is_character_file(path, error) || std::filesystem::is_block_file(path, error)) {
        fail(ErrorCode::kInvalid, "{} is a device; give a result file", path.string());
      }
      if (std::filesystem::file_size(path, error) > kLargestFileBytes && !error) {
        fail(ErrorCode::kInvalid, "{} is over the limit of 2 GiB; save the run without --save-detailed",
             path.string());
      }
      add_file(read_file(path).or_throw(), path, results);
    }
    name_results(results);
    return results;
  });
}

Result<SavedResults> parse_results(std::string_view text, const std::filesystem::path& source) {
  return capture([&] {
    SavedResults results;
    add_file(text, source, results);
    name_results(results);
    return results;
  });
}

}  // namespace onset::bench
