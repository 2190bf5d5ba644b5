#include <CLI/CLI.hpp>
#include <cmath>

#include "bench_command.h"
#include "bench_flags.h"
#include "bench_interrupt.h"
#include "bench_server.h"

namespace onset {
namespace {

struct BenchServeOptions {
  BenchServerOptions server;
  BenchLoad load;
};

// The start of the result file's name, as in vLLM.
std::string serve_run_kind(const BenchServeOptions& options) {
  const std::string& label = options.server.output.label;
  std::string rate = fmt::format("{}", options.load.request_rate.value_or(INFINITY));
  if (rate.find_first_not_of("0123456789") == std::string::npos) rate += ".0";
  std::string kind = fmt::format("{}-{}qps", label.empty() ? options.server.backend : label, rate);
  if (options.load.max_concurrency) kind += fmt::format("-concurrency{}", *options.load.max_concurrency);
  return kind;
}

void bench_serve(const BenchServeOptions& options) {
  BenchServer server(options.server);
  const BenchOutput output(options.server.output, serve_run_kind(options), server.model());
  const bench::Workload workload = server.build_workload(options.server.workload);
  const BenchLoad& load = options.load;
  const bool timed = !workload.sessions.empty() && workload.sessions.front().start;
  if (timed && load.request_rate) {
    fail(ErrorCode::kInvalid, "the trace has its own times; drop --request-rate, or add --no-self-timed");
  }

  require_a_success(server.warm_up(workload, options.server.num_warmups, load.max_concurrency));
  catch_bench_interrupts();
  bench::LoadOutcome outcome = server.measure(workload, load, options.server.workload.seed);
  output.describe(outcome.run.settings);
  output.publish(outcome.run);
  require_a_success(outcome.run);
  if (!outcome.abandoned.empty())
    fail(ErrorCode::kUnavailable, "the run was given up: {}", outcome.abandoned);
}

}  // namespace

void add_bench_serve_command(CLI::App& bench, std::function<Status()>& action) {
  const auto options = std::make_shared<BenchServeOptions>();
  CLI::App& command = *bench.add_subcommand("serve", "Send a workload to a server, and measure its replies");
  command
      .add_option("--request-rate", options->load.request_rate, "Requests per second; inf sends all at once")
      ->check(number_between(1e-6, INFINITY))
      ->default_str("inf");
  command.add_option("--max-concurrency", options->load.max_concurrency, "Most conversations at one time")
      ->check(CLI::Range(1, 1 << 24));
  add_goodput_flag(command, options->server.targets);
  add_bench_server_flags(command, options->server);
  add_bench_csv_flag(command, options->server.output);
  command.footer(
      "Example:\n  onset bench serve --dataset-name sharegpt --dataset-path ShareGPT.json --request-rate 10 "
      "--save-result");
  command.callback([options, &action] {
    options->server.request.url = bench_server_url(options->server);
    require_distinct_files(options->server.output, options->server.workload.dataset_path);
    if (std::isinf(options->load.request_rate.value_or(0))) options->load.request_rate.reset();
    action = [options] { return capture([&] { bench_serve(*options); }); };
  });
}

}  // namespace onset
