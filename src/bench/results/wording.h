// Figures and settings in words, the same in a terminal and on a page.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/results/estimate.h"
#include "bench/results/run.h"

namespace onset::bench {

// At least three significant digits down to 0.1, or "-" if unknown.
std::string figure_text(double value);
// "48.1 to 52.0", or "-".
std::string interval_text(const std::optional<Interval>& interval);
// "330 ms" or "9.01 s".
std::string time_text(double ms);
// "99.5%". A share short of 1 is never rounded up to it.
std::string percent_text(double share);
// "10 requests/s, at most 8 at once", or "a trace over 60 s".
std::string load_text(const RunSettings& settings);
// "ttft:200 tpot:50", or empty.
std::string targets_text(const Targets& targets);

// With control characters escaped, so that it cannot forge a line or drive a terminal.
std::string terminal_text(std::string_view text);
// At most `bytes` of it, cut between characters, then "..." if it was longer.
std::string shortened(std::string_view text, size_t bytes);

// Lines of aligned cells, the first column to the left and the others to the right. Cells are made safe.
using TextTable = std::vector<std::vector<std::string>>;
std::string table_text(const TextTable& rows);

}  // namespace onset::bench
