#include "generate_command.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <iterator>

#include "api/json_text.h"
#include "base/json.h"
#include "terminal.h"

namespace onset {
namespace {

struct GenerateOptions {
  RuntimeOptions runtime;
  SamplingFlags sampling;
  std::optional<std::string> prompt;
  bool json = false;
};

const char* finish_name(FinishReason reason) {
  if (reason == FinishReason::kStop) return "stop";
  return reason == FinishReason::kLength ? "length" : "abort";
}

Json reply_json(const LocalReply& reply) {
  std::string latency;
  api::append_latency(latency, reply.latency);
  return {{"text", reply.text},
          {"finish_reason", finish_name(reply.finish)},
          {"prompt_token_ids", reply.prompt_tokens},
          {"token_ids", reply.tokens},
          {"latency", reply.tokens.empty() ? Json() : parse_json(latency).or_throw()}};
}

void generate(const GenerateOptions& options) {
  const std::string prompt = options.prompt
                                 ? *options.prompt
                                 : clean_input(std::string(std::istreambuf_iterator<char>(std::cin), {}));
  const std::unique_ptr<Runtime> runtime = Runtime::load(options.runtime).or_throw();
  const LocalReply reply = generate_locally(*runtime, {prompt}, options.sampling, [&](std::string_view text) {
    if (!options.json) print_text(text);
  });
  print_text((options.json ? to_text(reply_json(reply)) : "") + "\n");
  if (!options.json && ::isatty(STDERR_FILENO) != 0) print_timing(reply);
}

}  // namespace

void add_generate_command(CLI::App& app, std::function<Status()>& action) {
  const auto options = std::make_shared<GenerateOptions>();
  options->runtime.log_level = "warning";
  CLI::App& command = *app.add_subcommand("generate", "Continue a text, with no chat template");
  add_runtime_options(command, options->runtime);
  command.add_option("PROMPT,--prompt", options->prompt, "The text to continue; standard input by default");
  command.add_flag("--json", options->json, "Print the text, token ids and latency as one JSON object");
  add_sampling_flags(command, options->sampling);
  command.footer("Example:\n  onset generate openai-community/gpt2 \"Once upon a time\" --max-tokens 40");
  command.callback([options, &action] {
    if (!options->prompt && ::isatty(STDIN_FILENO) != 0) throw CLI::RequiredError("PROMPT");
    action = [options] { return capture([&] { generate(*options); }); };
  });
}

}  // namespace onset
