#include "bench_report_commands.h"

#include <CLI/CLI.hpp>

#include "base/json.h"
#include "bench/report/comparison.h"
#include "bench/report/html_report.h"
#include "bench/results/result_writer.h"
#include "bench/results/wording.h"
#include "terminal.h"

namespace onset {
namespace {

struct SavedResultOptions {
  std::vector<std::string> files;
  std::optional<std::string> html;
  bench::ReplyLengths lengths;
  bool json = false;
};

bench::SavedResults read_saved_results(const SavedResultOptions& options) {
  const std::vector<std::filesystem::path> paths(options.files.begin(), options.files.end());
  return bench::read_results(paths).or_throw();
}

void save_report_page(const std::string& path, const bench::SavedResults& results,
                      const SavedResultOptions& options) {
  // `--html *.json`, with the page's name forgotten, must not destroy a result.
  std::error_code ignored;
  const auto is_page = [&](const std::string& file) {
    return std::filesystem::equivalent(path, file, ignored);
  };
  if (path.ends_with(".json") || path.ends_with(".jsonl") ||
      std::any_of(options.files.begin(), options.files.end(), is_page)) {
    fail(ErrorCode::kInvalid, "--html {} names a result file; give a name such as report.html", path);
  }
  bench::save_file(path, bench::html_report(results, options.lengths)).or_throw();
}

void compare_saved_results(const SavedResultOptions& options) {
  const bench::SavedResults results = read_saved_results(options);
  const bench::Comparison comparison = bench::compare(results, options.lengths);
  if (comparison.runs.size() < 2) {
    fail(ErrorCode::kInvalid, "{} holds only one result; give a second file, or use `onset bench report`",
         options.files[0]);
  }
  if (options.html) save_report_page(*options.html, results, options);
  print_text(options.json ? to_text(bench::comparison_json(comparison)) + '\n'
                          : bench::comparison_text(comparison));
}

void report_saved_results(const SavedResultOptions& options) {
  const bench::SavedResults results = read_saved_results(options);
  const std::string path = options.html.value_or("report.html");
  save_report_page(path, results, options);
  if (options.json) {
    Json report = bench::comparison_json(bench::compare(results, options.lengths));
    report["html"] = path;
    print_text(to_text(report) + '\n');
  } else {
    print_text(fmt::format("Wrote {}\n", bench::terminal_text(path)));
  }
}

struct SavedResultCommand {
  const char* name;
  const char* description;
  const char* html_help;
  const char* example;
  void (*run)(const SavedResultOptions&);
};

void add_saved_result_command(CLI::App& bench, const SavedResultCommand& spec,
                              std::function<Status()>& action) {
  constexpr int kLongestReply = 1'000'000;
  const auto options = std::make_shared<SavedResultOptions>();
  CLI::App& command = *bench.add_subcommand(spec.name, spec.description);
  command.add_option("FILES", options->files, "Results of `onset bench` or `vllm bench serve`")
      ->required()
      ->type_name("FILE");
  command.add_option("--html", options->html, spec.html_help)->type_name("FILE");
  command.add_flag("--json", options->json, "Print the figures, warnings and verdicts as one JSON object");
  command
      .add_option("--chat-tokens", options->lengths.chat_tokens, "The reply length that chat is judged at")
      ->check(CLI::Range(1, kLongestReply))
      ->capture_default_str();
  command
      .add_option("--completion-tokens", options->lengths.completion_tokens,
                  "The reply length that code completion is judged at")
      ->check(CLI::Range(1, kLongestReply))
      ->capture_default_str();
  command.footer(fmt::format("Example:\n  {}", spec.example));
  command.callback([options, run = spec.run, &action] {
    action = [options, run] { return capture([&] { run(*options); }); };
  });
}

}  // namespace

void add_bench_report_commands(CLI::App& bench, std::function<Status()>& action) {
  add_saved_result_command(
      bench,
      {"compare", "Say which saved run is better for chat, code completion and batch work",
       "Also write an HTML report", "onset bench compare onset.json vllm.json --html report.html",
       compare_saved_results},
      action);
  add_saved_result_command(bench,
                           {"report", "Draw saved runs or sweeps as one self-contained HTML page",
                            "Where to write it; report.html by default",
                            "onset bench report sweep.json --html report.html", report_saved_results},
                           action);
}

}  // namespace onset
