#include <CLI/CLI.hpp>
#include <cmath>
#include <set>

#include "base/log.h"
#include "bench/load/fresh_prompts.h"
#include "bench/load/load_search.h"
#include "bench/results/summary.h"
#include "bench_command.h"
#include "bench_flags.h"
#include "bench_interrupt.h"
#include "bench_server.h"

namespace onset {
namespace {

struct BenchSweepOptions {
  BenchServerOptions server;
  bench::SearchOptions search;
  std::vector<int> concurrencies;
  std::string variable = "request-rate";
  double required_share = 0.99;

  bool by_concurrency() const { return variable == "concurrency"; }
};

std::string sweep_cell(const bench::Distribution& distribution, const bench::Estimate& figure) {
  return distribution.count == 0 ? "-" : fmt::format("{:.1f}", figure.value);
}

class SweepRunner {
 public:
  explicit SweepRunner(const BenchSweepOptions& options)
      : options_(options),
        server_(options.server),
        output_(options.server.output, kind(), server_.model()),
        search_(options.search) {
    sweep_.variable = options.by_concurrency() ? bench::Sweep::Variable::kConcurrency
                                               : bench::Sweep::Variable::kRequestRate;
    sweep_.required_share = options.required_share;
  }

  void run() {
    // Whatever ends the sweep, the steps so far are kept.
    const Status ended = capture([&] {
      while (search_.next() && bench_interrupt_signal() == 0) step(*search_.next());
    });
    if (!sweep_.runs.empty()) {
      sweep_.highest_passing = search_.highest_passing();
      for (const std::string& warning : warnings_)
        output_.print("Warning: " + log::printable(warning) + "\n");
      output_.print(verdict());
      output_.publish(sweep_);
    }
    ended.or_throw();
    if (!any_success_ && !sweep_.runs.empty()) require_a_success(sweep_.runs.front());
  }

 private:
  static constexpr auto kRow = "{:>11}  {:>7}  {:>6}  {:>10}  {:>8}  {:>11}  {:>8}  {:>11}  {:>8}  {}\n";

  std::string kind() const {
    const std::string& label = options_.server.output.label;
    return (label.empty() ? options_.server.backend : label) + "-sweep";
  }

  void step(double level) {
    bench::WorkloadOptions recipe = options_.server.workload;
    recipe.seed += sweep_.runs.size();
    recipe.self_timed = false;
    bench::Workload workload = server_.build_workload(recipe);
    fresh_.refresh(workload);
    BenchLoad load;
    if (options_.by_concurrency()) {
      load.max_concurrency = static_cast<int>(level);
    } else {
      load.request_rate = level;
    }
    sweep_.runs.empty() ? begin(workload, load) : wait_until_drained(workload);
    if (bench_interrupt_signal() != 0) return;

    bench::LoadOutcome outcome = server_.measure(workload, load, recipe.seed);
    output_.describe(outcome.run.settings);
    const bool sustained = options_.by_concurrency() || bench::rate_was_sustained(outcome.conversations);
    judge(level, sustained, sweep_.runs.emplace_back(std::move(outcome.run)));
    if (!outcome.abandoned.empty()) {
      fail(ErrorCode::kUnavailable, "the sweep was given up: {}", outcome.abandoned);
    }
  }

  void begin(const bench::Workload& workload, const BenchLoad& load) {
    require_a_success(server_.warm_up(workload, options_.server.num_warmups, load.max_concurrency));
    catch_bench_interrupts();
    output_.print(fmt::format(kRow, options_.by_concurrency() ? "Concurrency" : "Rate", "Good", "Failed",
                              "Requests/s", "Tokens/s", "TTFT median", "TTFT p99", "TPOT median", "TPOT p99",
                              "Targets"));
  }

  // The server may still be at work on requests that we gave up. One more request queues behind them.
  void wait_until_drained(const bench::Workload& workload) {
    const std::vector<bench::RequestRecord>& last = sweep_.runs.back().requests;
    const auto left_running = [](const bench::RequestRecord& r) { return r.error.starts_with("timed out"); };
    if (std::none_of(last.begin(), last.end(), left_running)) return;
    constexpr int kTries = 5;
    for (int i = 0; i < kTries; ++i) {
      const bench::Run probe = server_.warm_up(workload, 1, {});
      if (probe.requests.empty() || !left_running(probe.requests.front())) return;
    }
    fail(ErrorCode::kUnavailable, "a lone request timed out {} times between steps; raise --request-timeout",
         kTries);
  }

  void judge(double level, bool sustained, bench::Run& run) {
    const bench::Summary summary = bench::summarize(run);
    const bool passed = summary.good_share.value >= options_.required_share;
    const char* outcome = passed ? "met" : "missed";
    if (run.interrupted) {
      outcome = "interrupted";
    } else if (passed && !sustained) {
      outcome = "too short";
      search_.record_too_short(level);
      run.warnings.emplace_back(
          "the step was too short to show that the server sustains its rate, so it is no pass; raise "
          "--num-prompts");
    } else {
      search_.record(level, passed);
    }
    any_success_ |= summary.completed > 0;
    output_.print(fmt::format(
        kRow, fmt::format("{:g}", level),
        run.requests.empty() ? "-" : fmt::format("{:.1f}%", 100 * summary.good_share.value), summary.failed,
        fmt::format("{:.2f}", summary.request_throughput.value),
        fmt::format("{:.1f}", summary.output_throughput.value), sweep_cell(summary.ttft, summary.ttft.median),
        sweep_cell(summary.ttft, summary.ttft.p99), sweep_cell(summary.tpot, summary.tpot.median),
        sweep_cell(summary.tpot, summary.tpot.p99), outcome));
    for (const std::string& warning : summary.warnings) {
      if (said_.insert(warning).second) warnings_.push_back(fmt::format("at {:g}: {}", level, warning));
    }
  }

  std::string verdict() const {
    const char* name = options_.by_concurrency() ? "concurrency" : "request rate";
    const double percent = 100 * options_.required_share;
    const std::optional<double> missed = search_.lowest_failing();
    std::string beyond = missed ? fmt::format("{:g} missed them", *missed) : "no higher one was tried";
    const double unproven = search_.last_too_short().value_or(0);
    if (unproven > sweep_.highest_passing.value_or(0) && unproven < missed.value_or(INFINITY)) {
      beyond = fmt::format(
          "the step at {:g} was too short to show that the server sustains it, so raise --num-prompts",
          unproven);
      if (!sweep_.highest_passing) return fmt::format("No rate passed: {}.\n", beyond);
    }
    if (sweep_.highest_passing) {
      return fmt::format("The highest {} at which {:g}% of requests met the targets is {:g}; {}.\n", name,
                         percent, *sweep_.highest_passing, beyond);
    }
    if (!missed) return "No step was finished.\n";
    return fmt::format("Even at a {} of {:g}, fewer than {:g}% of requests met the targets.\n", name, *missed,
                       percent);
  }

  const BenchSweepOptions& options_;
  BenchServer server_;
  BenchOutput output_;
  bench::LoadSearch search_;
  bench::FreshPrompts fresh_;
  bench::Sweep sweep_;
  std::set<std::string> said_;
  std::vector<std::string> warnings_;
  bool any_success_ = false;
};

void add_search_flags(CLI::App& command, BenchSweepOptions& options) {
  bench::SearchOptions& search = options.search;
  CLI::Option* rates = command.add_option("--request-rate", search.loads, "Rates to try, such as 1,2,4")
                           ->delimiter(',')
                           ->check(number_between(1e-6, 1e9));
  CLI::Option* concurrencies =
      command.add_option("--max-concurrency", options.concurrencies, "Concurrencies to try, such as 1,4,16")
          ->delimiter(',')
          ->check(CLI::Range(1, 1 << 24))
          ->excludes(rates);
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->excludes(rates, concurrencies)->capture_default_str();
  };
  add("--search", options.variable, "With neither list, what to search over")
      ->check(CLI::IsMember({"request-rate", "concurrency"}));
  add("--search-start", search.start, "The search's first load")->check(number_between(1e-3, 1e5));
  add("--search-precision", search.precision, "It ends when a miss is within this share of a pass")
      ->check(number_between(0, 1));
  add("--search-max-steps", search.max_steps, "It ends after this many steps")->check(CLI::Range(1, 1000));
  command.add_option("--required-share", options.required_share, "Of requests that must meet the targets")
      ->check(number_between(0.01, 1))
      ->capture_default_str();
}

void settle_search(BenchSweepOptions& options) {
  bench::SearchOptions& search = options.search;
  if (!options.concurrencies.empty()) options.variable = "concurrency";
  if (!options.by_concurrency()) return;
  search.loads.assign(options.concurrencies.begin(), options.concurrencies.end());
  search.whole_numbers = true;
  search.start = std::ceil(search.start);
  search.ceiling = options.server.workload.num_prompts;
  const auto highest = std::max_element(search.loads.begin(), search.loads.end());
  if (highest != search.loads.end() && *highest > search.ceiling) {
    throw CLI::ValidationError(
        "--max-concurrency",
        fmt::format("{} prompts cannot fill {} slots; raise --num-prompts", search.ceiling, *highest));
  }
}

}  // namespace

void add_bench_sweep_command(CLI::App& bench, std::function<Status()>& action) {
  const auto options = std::make_shared<BenchSweepOptions>();
  options->server.workload.num_prompts = 200;
  CLI::App& command = *bench.add_subcommand("sweep", "Find the highest load at which a server meets targets");
  add_goodput_flag(command, options->server.targets)->required();
  add_search_flags(command, *options);
  add_bench_server_flags(command, options->server);
  command.footer(
      "Example:\n  onset bench sweep --goodput ttft:500 tpot:50 --request-rate 1,2,4 --html sweep.html");
  command.callback([options, &action] {
    options->server.request.url = bench_server_url(options->server);
    require_distinct_files(options->server.output, options->server.workload.dataset_path);
    settle_search(*options);
    action = [options] { return capture([&] { SweepRunner(*options).run(); }); };
  });
}

}  // namespace onset
