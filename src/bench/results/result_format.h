// The stored format's names, and its parts in both directions. Released keys never change their meaning.
#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "bench/results/summary.h"

namespace onset::bench {

inline constexpr std::string_view kRunFormat = "onset-bench-run";
inline constexpr std::string_view kSweepFormat = "onset-bench-sweep";
// Added keys keep the version. It rises only when an older reader would misread the file.
inline constexpr int kFormatVersion = 1;

// Adds the keys to `object`. All are always there, null where unknown.
void write_settings(const RunSettings& settings, Json& object);
void write_summary(const Summary& summary, Json& object);

// These read vLLM's files too. They throw Failure, naming a key of the wrong type or range.
RunSettings read_settings(const Json& object);
Summary read_summary(const Json& object);

// kUnknown or empty if the key is absent or null. They throw as above.
double read_figure(const Json& object, std::string_view key);
std::string read_text(const Json& object, std::string_view key);
// The same for a value found under `key`.
double as_figure(const Json& value, std::string_view key);
// 0 for kUnknown.
int as_count(double figure);

}  // namespace onset::bench
