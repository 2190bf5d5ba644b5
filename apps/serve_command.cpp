#include "serve_command.h"

#include <semaphore.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdio>

#include "api/service.h"
#include "base/log.h"
#include "net/server.h"
#include "runtime.h"

namespace onset {
namespace {

// For aborted requests to get their error out. Only a client that has stopped reading needs all of it.
constexpr Duration kAbortNoticeTime = std::chrono::seconds(2);

struct ServeOptions {
  RuntimeOptions runtime;
  net::ServerOptions server = {.port = 8000};
  std::string served_model_name;
  double shutdown_timeout_s = 25;
};

// SIGINT and SIGTERM end the process at once, except for the first one after arm(), which ends wait().
class StopSignal {
 public:
  static void install() {
    sem_init(&received_, 0, 0);
    struct sigaction action {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART;
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
    // Whoever reads our log may leave before we do.
    std::signal(SIGPIPE, SIG_IGN);
  }

  static void arm() { armed_ = true; }

  static void wait() {
    while (sem_wait(&received_) != 0) continue;
  }

 private:
  static void on_signal(int number) {
    if (!armed_.exchange(false)) _exit(128 + number);
    sem_post(&received_);
  }

  static inline sem_t received_;
  static inline std::atomic<bool> armed_ = false;
};

void announce(std::string_view name, std::string_view url, bool can_chat) {
  const std::string_view route = can_chat ? "chat/completions" : "completions";
  const std::string_view input =
      can_chat ? R"("messages": [{"role": "user", "content": "What is the capital of France?"}])"
               : R"("prompt": "The capital of France is")";
  const std::string text = fmt::format(
      "Serving {} at {}\n\n"
      "  curl {}/v1/{} -H 'Content-Type: application/json' "
      "-d '{{{}, \"temperature\": 0, \"max_tokens\": 32}}'\n\n",
      log::printable(name), url, url, route, input);
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

void shut_down(api::Service& service, net::Server& server, Runtime& runtime, double timeout_s) {
  service.drain();
  log::info("stopping; running requests have {} s to finish (signal again to stop now)", timeout_s);
  // The flag's range check lets NaN through.
  const std::chrono::duration<double> timeout(std::fmax(timeout_s, 0));
  if (server.wait_until_idle(std::chrono::duration_cast<Duration>(timeout))) return;
  log::warning("aborting the requests that still run; raise --shutdown-timeout to give them longer");
  runtime.stop();
  server.wait_until_idle(kAbortNoticeTime);
}

void serve(const ServeOptions& options) {
  StopSignal::install();
  // Declared first, because the server's requests use it until the server is gone.
  std::unique_ptr<Runtime> runtime;
  const SteadyClock clock;
  api::Service service;
  // Before the model loads, so that a busy port fails at once.
  const std::unique_ptr<net::Server> server = net::Server::start(options.server, clock, service).or_throw();

  runtime = Runtime::load(options.runtime).or_throw();
  const std::string& root = options.runtime.model;
  const std::string& name = options.served_model_name.empty() ? root : options.served_model_name;
  StopSignal::arm();
  service.serve({name, root, runtime->generator(), runtime->tokenizer(), runtime->chat_template(),
                 runtime->defaults(), runtime->clock()});
  announce(name, server->url(), runtime->chat_template().ok());

  StopSignal::wait();
  shut_down(service, *server, *runtime, options.shutdown_timeout_s);
}

}  // namespace

void add_serve_command(CLI::App& app, std::function<Status()>& action) {
  const auto options = std::make_shared<ServeOptions>();
  CLI::App& command = *app.add_subcommand("serve", "Serve a model over the OpenAI API");
  add_runtime_options(command, options->runtime);
  command.add_option("--host", options->server.host, "Address to listen on; 0.0.0.0 is open to the network")
      ->capture_default_str();
  command.add_option("--port", options->server.port, "Port to listen on; 0 picks a free one")
      ->check(CLI::Range(0, 65535))
      ->capture_default_str();
  command.add_option("--served-model-name", options->served_model_name,
                     "The model's name in the API, if not MODEL");
  command
      .add_option("--shutdown-timeout", options->shutdown_timeout_s,
                  "Seconds that running requests get to finish after SIGTERM or Ctrl-C")
      ->check(CLI::Range(0.0, 86400.0))
      ->capture_default_str();
  command.footer("Example:\n  onset serve HuggingFaceTB/SmolLM2-135M-Instruct --port 8000");
  command.callback([options, &action] { action = [options] { return capture([&] { serve(*options); }); }; });
}

}  // namespace onset
