#include "bench/workload/trace_reader.h"

#include <algorithm>
#include <unordered_map>

#include "base/arithmetic.h"
#include "bench/workload/input/dataset_file.h"
#include "bench/workload/input/timestamp.h"

namespace onset::bench {
namespace {

Column labelled(const std::string& label, const std::vector<std::string_view>& usual_names) {
  if (!label.empty()) return Column(std::vector<std::string_view>{label});
  Column column(usual_names);
  if (usual_names.size() > 1) column.label += fmt::format(" (or {})", usual_names[1]);
  return column;
}

// Gives hash ids, which may be any text, small numbers.
class BlockNumbers {
 public:
  // From a list, or from a table's cell such as "[0, 1, 2]" or "0 1 2".
  std::vector<uint64_t> read(const Value& ids) {
    std::vector<uint64_t> blocks;
    for (const Value& id : ids.items) {
      if (id.text.empty()) fail(ErrorCode::kInvalid, "a hash id is neither a number nor text; correct it");
      blocks.push_back(number_of(id.kind == Value::Kind::kText ? trimmed(id.text) : id.text));
    }
    constexpr std::string_view kBetweenIds = "[](), ;|\"'\t\n";
    const std::string_view text = ids.text;
    for (size_t at = 0; (at = text.find_first_not_of(kBetweenIds, at)) != std::string_view::npos;) {
      const size_t end = std::min(text.find_first_of(kBetweenIds, at), text.size());
      blocks.push_back(number_of(text.substr(at, end - at)));
      at = end;
    }
    return blocks;
  }

 private:
  uint64_t number_of(std::string_view id) {
    return numbers_.try_emplace(std::string(id), numbers_.size()).first->second;
  }

  std::unordered_map<std::string, uint64_t> numbers_;
};

// A wrong block size would silently change how much is shared.
void check_block_count(const TraceRow& row, int block_tokens) {
  const auto blocks = static_cast<int64_t>(row.blocks.size());
  if (blocks == 0 || blocks == row.input_tokens / block_tokens) return;
  if (blocks == ceil_div(row.input_tokens, block_tokens)) return;
  fail(ErrorCode::kInvalid,
       "{} hash ids of {} tokens each do not fit a prompt of {}; set --timed-trace-chunk-hash-size, or for a "
       "Mooncake trace use --dataset-name mooncake",
       blocks, block_tokens, row.input_tokens);
}

// The times from the first row in one reading of the dates, as far as the rows allow that reading.
std::vector<double> offsets_in(const std::vector<Timestamp>& times,
                               std::optional<double> Timestamp::*reading) {
  std::vector<double> offsets;
  for (const Timestamp& time : times) {
    const std::optional<double>& first = times.front().*reading;
    const std::optional<double>& value = time.*reading;
    if (!first || !value) break;
    offsets.push_back(*value - *first + (time.fraction_s - times.front().fraction_s));
  }
  return offsets;
}

// The order of day and month matters only if the trace spans several dates, and no date settles it.
std::vector<double> offsets_of(const std::vector<Timestamp>& times, const std::vector<Place>& places,
                               const TextFile& file) {
  const std::vector<double> month_first = offsets_in(times, &Timestamp::month_first);
  const std::vector<double> day_first = offsets_in(times, &Timestamp::day_first);
  const std::vector<double>& longer = month_first.size() > day_first.size() ? month_first : day_first;
  size_t doubtful = longer.size();
  if (month_first.size() == day_first.size()) {
    doubtful =
        std::mismatch(day_first.begin(), day_first.end(), month_first.begin()).first - day_first.begin();
  }
  if (doubtful < times.size()) {
    file.fail_at(places[doubtful].begin,
                 "the dates do not show whether day or month comes first; write them "
                 "as year-month-day");
  }
  return longer;
}

std::optional<double> seconds_per_unit(const WorkloadOptions& options) {
  if (options.timed_trace.sec_multiplier) return options.timed_trace.sec_multiplier;
  // Azure's times are dates. Numbers there may be seconds, milliseconds or a spreadsheet's days.
  if (options.dataset_name == "azure") return std::nullopt;
  return options.dataset_name == "mooncake" ? 0.001 : 1;
}

}  // namespace

Trace read_trace(const WorkloadOptions& options) {
  const WorkloadOptions::TimedTrace& flags = options.timed_trace;
  const Column time = labelled(flags.label_timestamp, {"timestamp", "time", "arrival_time"});
  const Column input = labelled(flags.label_input_length, {"input_length", "ContextTokens", "input_tokens"});
  const Column output =
      labelled(flags.label_output_length, {"output_length", "GeneratedTokens", "output_tokens"});
  const Column hashes = labelled(flags.label_hash_ids, {"hash_ids"});
  const std::optional<double> unit_s = seconds_per_unit(options);

  Trace trace;
  trace.block_tokens = flags.chunk_hash_size.value_or(options.dataset_name == "mooncake" ? 512 : 16);
  BlockNumbers block_numbers;
  std::vector<Timestamp> times;
  const auto add_row = [&](const Value& record) {
    const Timestamp::Form form = times.emplace_back(as_timestamp(record.at(time))).form;
    if (form != times.front().form) {
      fail(ErrorCode::kInvalid,
           "the time {} has another form than the first row's; write all alike, each "
           "with a zone or none",
           excerpt(record.at(time).text));
    }
    if (form == Timestamp::Form::kNumber && !unit_s) {
      fail(ErrorCode::kInvalid, "the time {} has no unit; set --timed-trace-sec-multiplier (1 for seconds)",
           excerpt(record.at(time).text));
    }
    TraceRow& row = trace.rows.emplace_back();
    row.input_tokens = as_token_count(record.at(input), input);
    row.output_tokens = as_token_count(record.at(output), output);
    if (const Value* ids = record.find(hashes)) row.blocks = block_numbers.read(*ids);
    check_block_count(row, trace.block_tokens);
  };
  DatasetFile file(options.dataset_path, {time, input, output});
  const std::vector<Place> places = file.scan(add_row, options.num_prompts);

  const std::vector<double> offsets = offsets_of(times, places, file.source());
  const double earliest = *std::min_element(offsets.begin(), offsets.end());
  const double factor = times.front().form == Timestamp::Form::kNumber ? unit_s.value_or(1) : 1;
  for (size_t i = 0; i < offsets.size(); ++i) trace.rows[i].time_s = (offsets[i] - earliest) * factor;
  return trace;
}

}  // namespace onset::bench
