// What is kept of each request: a result file's `requests`, and the CSV.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "bench/results/run.h"

namespace onset::bench {

std::vector<const RequestRecord*> in_sending_order(std::span<const RequestRecord> requests);

// In order of first appearance. The server chooses them, so only the first 32 count.
std::vector<std::string> phase_names(std::span<const RequestRecord> requests);

// kUnknown where the request has none.
double phase_ms(const RequestRecord& request, std::string_view name);
double worst_gap_s(const RequestRecord& request);

// An object of arrays, each with one entry for each request in the order of sending.
Json request_columns(std::span<const RequestRecord> requests);

}  // namespace onset::bench
