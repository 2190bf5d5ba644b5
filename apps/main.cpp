#include <CLI/CLI.hpp>
#include <cstdio>

#include "base/log.h"
#include "chat_command.h"
#include "generate_command.h"
#include "serve_command.h"

namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

int report(int exit_code, std::string_view message) {
  std::fprintf(stderr, "onset: %s\n", onset::log::printable(message).c_str());
  return exit_code;
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Onset: an LLM inference server", "onset");
  app.set_version_flag("--version", "onset " ONSET_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Example:\n  onset serve HuggingFaceTB/SmolLM2-135M-Instruct");
  std::function<onset::Status()> action;
  onset::add_serve_command(app, action);
  onset::add_chat_command(app, action);
  onset::add_generate_command(app, action);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::string command =
        app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    return report(kBadUsage, fmt::format("{}; see `onset {}--help`", error.what(), command));
  }
  if (!action) {
    std::fputs(app.help().c_str(), stderr);
    return kBadUsage;
  }
  const onset::Status status = action();
  return status.ok() ? 0 : report(kFailed, status.error().message);
}
