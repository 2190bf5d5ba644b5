// One HTML page that needs no other file and no network.
#pragma once

#include <string>

#include "bench/report/verdict.h"
#include "bench/results/run.h"
#include "bench/results/saved_results.h"

namespace onset::bench {

std::string html_report(const Run& run);
std::string html_report(const Sweep& sweep);
std::string html_report(const SavedResults& results, const ReplyLengths& lengths = {});

}  // namespace onset::bench
