#include "bench_server.h"

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdlib>

#include "base/json.h"
#include "base/log.h"
#include "bench/load/fresh_prompts.h"
#include "bench/load/schedule.h"
#include "bench/load/served_model.h"
#include "bench_flags.h"
#include "bench_interrupt.h"
#include "hub/hub.h"
#include "workload_flags.h"

namespace onset {
namespace {

std::string check_json_object(const std::string& text) {
  const Result<Json> json = parse_json(text);
  if (json.ok() && json->is_object()) return {};
  return fmt::format(R"({}; give an object, such as '{{"min_p": 0.1}}')",
                     json.ok() ? "it is no JSON object" : json.error().message);
}

void add_address_flags(CLI::App& command, BenchServerOptions& options) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->group("Server options");
  };
  add("--backend", options.backend, "The protocol; vllm and openai both mean completions")
      ->transform(CLI::IsMember({"openai", "vllm", "openai-chat", "tgi"}, CLI::ignore_case))
      ->capture_default_str();
  add("--base-url", options.base_url, "Such as https://example.com, instead of --host and --port");
  add("--host", options.host, "The server's name or address")->capture_default_str();
  add("--port", options.port, "The server's port")->check(CLI::Range(1, 65535))->capture_default_str();
  add("--endpoint", options.request.endpoint, "The route, if not the backend's usual one")
      ->check([](const std::string& text) {
        const bool is_path = bench::is_url_text(text) && text.find("://") == std::string::npos;
        return is_path ? "" : "give a path with no spaces, such as /v1/completions";
      });
  command.add_flag("--insecure", options.insecure, "Trust any TLS certificate")->group("Server options");
  add("--model", options.model, "A Hugging Face id or a folder; by default the server is asked");
  add("--served-model-name", options.served_model_name, "What requests call the model, if not --model");
  add("--tokenizer", options.tokenizer, "Id or folder of the tokenizer, if not the model's");
  command
      .add_flag("--skip-tokenizer-init", options.skip_tokenizer, "Load no tokenizer, and estimate lengths")
      ->excludes("--tokenizer")
      ->group("Server options");
}

void add_request_flags(CLI::App& command, BenchServerOptions& options) {
  constexpr const char* kGroup = "Request options";
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->group(kGroup);
  };
  bench::RequestOptions& request = options.request;
  const auto set_headers = [&request](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const Status checked =
          bench::check_header(request.headers.emplace_back(split_assignment("--header", text)));
      if (!checked.ok()) throw CLI::ValidationError("--header", checked.error().message);
    }
  };
  command
      .add_option_function<std::vector<std::string>>("--header", set_headers,
                                                     "Further headers; OPENAI_API_KEY is sent if it is set")
      ->type_name("KEY=VALUE")
      ->group(kGroup);
  add("--extra-body", request.extra_body, "A JSON object to merge into each request")
      ->check(check_json_object);
  add("--temperature", request.temperature, "By default the server's own")->check(number_between(0, 100));
  add("--top-p", request.top_p, "By default the server's own")->check(number_between(0, 1));
  add("--top-k", request.top_k, "By default the server's own")->check(CLI::Range(-1, 1 << 24));
  command.add_flag("--ignore-eos", request.ignore_eos, "Make every reply run to its full length")
      ->group(kGroup);
  add("--request-timeout", options.request_timeout_s, "Seconds after which a request has failed")
      ->check(number_between(1e-3, 1e7))
      ->capture_default_str();
}

void add_api_key(std::vector<bench::Header>& headers) {
  const char* variable = std::getenv("OPENAI_API_KEY");
  const std::string key = CLI::detail::trim_copy(variable != nullptr ? variable : "");
  if (key.empty()) return;
  const Status checked =
      bench::check_header(*headers.emplace(headers.begin(), "Authorization", "Bearer " + key));
  if (!checked.ok()) fail(ErrorCode::kInvalid, "OPENAI_API_KEY cannot be sent: {}", checked.error().message);
}

}  // namespace

void add_bench_server_flags(CLI::App& command, BenchServerOptions& options) {
  command
      .add_option("--burstiness", options.burstiness,
                  "Shape of the gaps between requests: 1 is Poisson, less is burstier, inf is even")
      ->check(number_between(1e-6, INFINITY))
      ->capture_default_str();
  command.add_option("--num-warmups", options.num_warmups, "Requests to send first, and not measure")
      ->check(CLI::Range(0, 100'000));
  add_address_flags(command, options);
  add_request_flags(command, options);
  add_trust_remote_code_flag(command);
  add_workload_flags(command, options.workload);
  add_bench_output_flags(command, options.output);
}

bench::Url bench_server_url(const BenchServerOptions& options) {
  const bool bare_ipv6 = std::count(options.host.begin(), options.host.end(), ':') > 1 &&
                         options.host.find_first_of("[/") == std::string::npos;
  const std::string host = bare_ipv6 ? "[" + options.host + "]" : options.host;
  const bool by_url = !options.base_url.empty();
  Result<bench::Url> url =
      bench::parse_url(by_url ? options.base_url : fmt::format("{}:{}", host, options.port));
  if (!url.ok()) throw CLI::ValidationError(by_url ? "--base-url" : "--host", url.error().message);
  if (!by_url && !url->path.empty()) throw CLI::ValidationError("--host", "give a path with --base-url");
  return *url;
}

BenchServer::BenchServer(BenchServerOptions options) : options_(std::move(options)) {
  bench::RequestOptions& request = options_.request;
  request.protocol = bench::protocol_of(options_.backend);
  if (request.protocol == bench::Protocol::kCompletions && request.endpoint.ends_with("chat/completions")) {
    fail(ErrorCode::kInvalid, "--endpoint {} takes chat requests; add --backend openai-chat",
         request.endpoint);
  }
  add_api_key(request.headers);
  client_ = bench::HttpClient::connect(request.url, !options_.insecure).or_throw();
  const std::string source = find_model();
  if (options_.skip_tokenizer) return;
  if (!options_.tokenizer.empty()) {
    load_text(options_.tokenizer);
    return;
  }

  const Status loaded = source.empty() ? make_error(ErrorCode::kNotFound, "the model is unknown")
                                       : capture([&] { load_text(source); });
  if (!loaded.ok()) log::warning("going on without a tokenizer: {}", loaded.error().message);
}

// Returns where the model's tokenizer may be.
std::string BenchServer::find_model() {
  bench::ServedModel served = {options_.model, options_.model};
  // Even if the model is known, as it shows up a frozen server.
  Result<bench::ServedModel> asked = bench::ask_served_model(*client_, options_.request);
  if (options_.model.empty()) {
    const bool needed =
        options_.served_model_name.empty() && options_.request.protocol != bench::Protocol::kTgi;
    if (asked.ok() || needed) served = std::move(asked).or_throw();
  }
  options_.request.model = options_.served_model_name.empty() ? served.name : options_.served_model_name;
  model_ = options_.model.empty() ? options_.request.model : options_.model;
  return served.root;
}

void BenchServer::load_text(const std::string& source) {
  const std::filesystem::path folder = hub::fetch_model(source, {"main", {}, false}).or_throw();
  tokenizer_ = Tokenizer::load(folder).or_throw();
  tokenizer_id_ = source;
  options_.request.tools.tokenizer = tokenizer_.get();
  if (options_.request.protocol == bench::Protocol::kChat || options_.workload.skip_chat_template) return;
  Result<std::unique_ptr<ChatTemplate>> loaded = ChatTemplate::load(folder);
  if (loaded.ok()) {
    chat_template_ = std::move(*loaded);
    options_.request.tools.chat_template = chat_template_.get();
  } else if (loaded.error().code != ErrorCode::kNotFound) {
    warnings_.push_back("prompts were sent without the chat template: " + loaded.error().message);
  }
}

bench::Workload BenchServer::build_workload(const bench::WorkloadOptions& options) const {
  return bench::build_workload(options, options_.request.tools).or_throw();
}

bench::RequestOptions BenchServer::request_for(const bench::Workload& workload) const {
  bench::RequestOptions request = options_.request;
  request.ignore_eos |= workload.fixed_output_lengths;
  return request;
}

bench::LoadOutcome BenchServer::send(const bench::Workload& workload, const BenchLoad& load, uint64_t seed) {
  bench::LoadOptions options;
  options.request = request_for(workload);
  options.arrivals = {load.request_rate, options_.burstiness, seed};
  options.max_concurrency = load.max_concurrency;
  options.request_timeout =
      std::chrono::duration_cast<Duration>(std::chrono::duration<double>(options_.request_timeout_s));
  options.keep_text = options_.output.save_detailed;
  bench::ProgressBar bar(!options_.output.no_progress_bar);
  return bench::generate_load(*client_, SteadyClock(), workload, options, watch_with(bar));
}

bench::Run BenchServer::warm_up(const bench::Workload& workload, int count,
                                std::optional<int> max_concurrency) {
  return send(bench::warm_up_workload(workload, count), {{}, max_concurrency}, 0).run;
}

bench::LoadOutcome BenchServer::measure(const bench::Workload& workload, const BenchLoad& load,
                                        uint64_t seed) {
  bench::LoadOutcome outcome = send(workload, load, seed);
  // They may hold every descriptor, and the results need one.
  client_->close_idle_connections();

  bench::RunSettings& settings = outcome.run.settings;
  settings.backend = options_.backend;
  settings.base_url = options_.request.url.text();
  settings.model_id = model_;
  settings.tokenizer_id = tokenizer_id_;
  settings.dataset_name = options_.workload.dataset_name;
  settings.num_prompts = static_cast<int>(workload.sessions.size());
  settings.request_rate = load.request_rate;
  settings.burstiness = options_.burstiness;
  settings.max_concurrency = load.max_concurrency;
  Duration think_time{};
  for (const bench::Session& session : workload.sessions) {
    if (session.start) {
      settings.trace_span_s = std::max(settings.trace_span_s.value_or(0), bench::to_seconds(*session.start));
    }
    for (const bench::Turn& turn : session.turns) think_time = std::max(think_time, turn.think_time);
  }
  settings.request_settings = bench::request_settings_text(request_for(workload), think_time);
  settings.seed = seed;
  settings.targets = options_.targets;
  std::vector<std::string>& warnings = outcome.run.warnings;
  warnings.insert(warnings.begin(), workload.warnings.begin(), workload.warnings.end());
  warnings.insert(warnings.begin(), warnings_.begin(), warnings_.end());
  return outcome;
}

}  // namespace onset
