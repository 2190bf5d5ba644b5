#include "env_command.h"

#include <CLI/CLI.hpp>

#include "base/json.h"
#include "bench/results/environment.h"
#include "terminal.h"

namespace onset {

void add_env_command(CLI::App& app, std::function<Status()>& action) {
  CLI::App& command =
      *app.add_subcommand("env", "Describe this machine and build for a bug report, with no secrets");
  const auto json = std::make_shared<bool>(false);
  command.add_flag("--json", *json, "Print one JSON object, as saved in benchmark results");
  command.footer("Example:\n  onset env --json");
  command.callback([json, &action] {
    action = [json] {
      return capture([&] {
        const Json environment = bench::environment_json();
        print_text(*json ? to_text(environment) + '\n' : bench::environment_text(environment));
      });
    };
  });
}

}  // namespace onset
