// One HTML page that needs no other file and no network.
#pragma once

#include <string>

#include "bench/results/run.h"

namespace onset::bench {

struct SavedResults;

std::string html_report(const Run& run);
std::string html_report(const Sweep& sweep);
std::string html_report(const SavedResults& results);

}  // namespace onset::bench
