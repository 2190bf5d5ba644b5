#pragma once

#include <functional>

#include "base/error.h"

namespace CLI {
class App;
}

namespace onset {

// Adds `compare` and `report` to `onset bench`. If the command line chooses one, `action` becomes the
// function that runs it.
void add_bench_report_commands(CLI::App& bench, std::function<Status()>& action);

}  // namespace onset
