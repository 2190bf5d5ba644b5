// Results as files. docs/bench-results.md defines the formats.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"
#include "bench/results/run.h"

namespace onset::bench {

struct ResultOptions {
  bool detailed = false;  // Adds vLLM's per-request arrays, with every gap and the generated texts.
};

// One JSON object on one line, which ends in a newline.
std::string result_json(const Run& run, const ResultOptions& options = {});
std::string result_json(const Sweep& sweep, const ResultOptions& options = {});

// One row for each request.
std::string requests_csv(const Run& run);

// Readers see the old file or the whole new one. Missing folders are made.
Status save_file(const std::filesystem::path& path, std::string_view contents);

// Whether save_file() could write there. Ask before a long run.
Status check_writable(const std::filesystem::path& path);

}  // namespace onset::bench
