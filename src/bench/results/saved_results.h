// Result files, Onset's and vLLM's, read back.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "bench/results/summary.h"

namespace onset::bench {

struct SavedRun {
  std::string name;    // Short and unique: its label or its file's name. A sweep's runs share the sweep's.
  std::string source;  // The file's name, without its folder.
  std::string date;
  bool from_vllm = false;
  // The file has no single requests, so intervals come from deviations and cannot show that runs are alike.
  bool rough_intervals = false;
  RunSettings settings;
  double duration_s = kUnknown;
  double last_send_s = kUnknown;
  bool interrupted = false;
  Summary summary;
  std::optional<Distribution> ttft_with_slot_wait;  // Only if the run was paced and a request waited.
  std::string requests_json = "null";               // As request_columns() gives them.
  std::string environment_json = "null";
};

struct SavedSweep {
  std::string name;
  Sweep::Variable variable = Sweep::Variable::kRequestRate;
  double required_share = 0;
  std::optional<double> highest_passing;
  bool interrupted = false;
  std::vector<SavedRun> runs;  // By rising load. An interrupted one is here only if there is no other.

  double load_of(const SavedRun& run) const;
};

struct SavedResults {
  std::vector<SavedRun> runs;
  std::vector<SavedSweep> sweeps;
};

// A file may hold several results, one after another or in an array. Errors name the file, line and key.
Result<SavedResults> read_results(std::span<const std::filesystem::path> paths);
Result<SavedResults> parse_results(std::string_view text, const std::filesystem::path& source);

}  // namespace onset::bench
