// Builds a workload from the real flags. Prints a line of JSON about it, then one for each session.
#include <CLI/CLI.hpp>
#include <iostream>

#include "base/json.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"
#include "workload_flags.h"

namespace onset {
namespace {

Json describe(const bench::Session& session) {
  Json turns = Json::array();
  for (const bench::Turn& turn : session.turns) {
    turns.push_back({{"prompt", turn.prompt},
                     {"prompt_tokens", turn.prompt_tokens},
                     {"output_tokens", turn.output_tokens},
                     {"think_ms", to_ms(turn.think_time)}});
  }
  return {{"start_ms", session.start ? Json(to_ms(*session.start)) : Json()},
          {"system", session.system},
          {"turns", std::move(turns)}};
}

void print_workload(const bench::WorkloadOptions& options, const std::string& folder, bool quiet) {
  std::unique_ptr<Tokenizer> tokenizer;
  std::unique_ptr<ChatTemplate> chat_template;
  if (!folder.empty()) {
    tokenizer = Tokenizer::load(folder).or_throw();
    if (auto loaded = ChatTemplate::load(folder); loaded.ok()) chat_template = std::move(*loaded);
  }
  const bench::Workload workload = build_workload(options, {tokenizer.get(), chat_template.get()}).or_throw();
  // dump() throws on broken UTF-8, which no prompt may hold.
  std::cout << Json{{"fixed", workload.fixed_output_lengths}, {"warnings", workload.warnings}}.dump() << '\n';
  if (quiet) return;
  for (const bench::Session& session : workload.sessions) std::cout << describe(session).dump() << '\n';
}

}  // namespace
}  // namespace onset

int main(int argc, char** argv) {
  CLI::App command;
  onset::bench::WorkloadOptions options;
  std::string folder;
  bool quiet = false;
  onset::add_workload_flags(command, options);
  command.add_option("--tokenizer", folder);
  command.add_flag("--quiet", quiet);
  try {
    command.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
  const onset::Status status = onset::capture([&] { onset::print_workload(options, folder, quiet); });
  if (!status.ok()) std::cerr << status.error().message << '\n';
  return status.ok() ? 0 : 1;
}
