#pragma once

#include <functional>

#include "base/error.h"

namespace CLI {
class App;
}

namespace onset {

// Adds `onset bench`. If the command line chooses one of its commands, `action` becomes the function that
// runs it.
void add_bench_command(CLI::App& app, std::function<Status()>& action);

void add_bench_serve_command(CLI::App& bench, std::function<Status()>& action);
void add_bench_sweep_command(CLI::App& bench, std::function<Status()>& action);
void add_bench_throughput_command(CLI::App& bench, std::function<Status()>& action);

}  // namespace onset
