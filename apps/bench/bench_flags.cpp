#include "bench_flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <map>

namespace onset {
namespace {

void set_target(bench::Targets& targets, const std::string& text) {
  const std::map<std::string, std::optional<double>*> limits = {{"ttft", &targets.ttft_ms},
                                                                {"tpot", &targets.tpot_ms},
                                                                {"itl", &targets.itl_ms},
                                                                {"e2el", &targets.e2el_ms}};
  const size_t colon = text.find(':');
  const auto limit = limits.find(CLI::detail::to_lower(text.substr(0, colon)));
  double ms = 0;
  if (colon == std::string::npos || limit == limits.end() ||
      !CLI::detail::lexical_cast(text.substr(colon + 1), ms) || !std::isfinite(ms) || ms < 0) {
    throw CLI::ValidationError(
        "--goodput",
        fmt::format("'{}' is no target; give ttft, tpot, itl or e2el and milliseconds, as in ttft:500",
                    text));
  }
  *limit->second = ms;
}

}  // namespace

CLI::Validator number_between(double low, double high) {
  const auto check = [low, high](const std::string& text) {
    double value = 0;
    if (CLI::detail::lexical_cast(text, value) && value >= low && value <= high) return std::string();
    return fmt::format("'{}' is not a number from {:g} to {:g}", text, low, high);
  };
  return {check, ""};
}

std::pair<std::string, std::string> split_assignment(const std::string& flag, const std::string& text) {
  const size_t equals = text.find('=');
  const std::string key = CLI::detail::trim_copy(text.substr(0, equals));
  if (equals == std::string::npos || key.empty()) throw CLI::ValidationError(flag, "write each as KEY=VALUE");
  return {key, CLI::detail::trim_copy(text.substr(equals + 1))};
}

CLI::Option* add_goodput_flag(CLI::App& command, bench::Targets& targets) {
  const auto set_targets = [&targets](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) set_target(targets, text);
  };
  return command
      .add_option_function<std::vector<std::string>>(
          "--goodput", set_targets, "Limits in ms for a good request: ttft, tpot, e2el, itl (its worst gap)")
      ->delimiter(',')
      ->type_name("NAME:MS");
}

void add_trust_remote_code_flag(CLI::App& command) {
  command.add_flag("--trust-remote-code")
      ->description("Accepted as in vLLM; a model's own code is never run");
}

}  // namespace onset
