#include "bench_command.h"

#include <CLI/CLI.hpp>

#include "bench_report_commands.h"

namespace onset {

void add_bench_command(CLI::App& app, std::function<Status()>& action) {
  CLI::App& bench = *app.add_subcommand("bench", "Measure any server, and compare the results");
  bench.require_subcommand(1);
  bench.footer("Example:\n  onset bench serve --port 8000 --request-rate 2 --num-prompts 100 --save-result");
  add_bench_serve_command(bench, action);
  add_bench_sweep_command(bench, action);
  add_bench_throughput_command(bench, action);
  add_bench_report_commands(bench, action);
}

}  // namespace onset
