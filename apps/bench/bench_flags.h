// Flags that several benchmark commands share, and checks for their values.
#pragma once

#include <string>
#include <utility>

#include "bench/results/run.h"

namespace CLI {
class App;
class Option;
class Validator;
}  // namespace CLI

namespace onset {

// Unlike CLI::Range, it refuses NaN. `high` may be infinity.
CLI::Validator number_between(double low, double high);

// Splits KEY=VALUE, or throws a usage error that names the flag but not the text, which may be a secret.
std::pair<std::string, std::string> split_assignment(const std::string& flag, const std::string& text);

CLI::Option* add_goodput_flag(CLI::App& command, bench::Targets& targets);

void add_trust_remote_code_flag(CLI::App& command);

}  // namespace onset
