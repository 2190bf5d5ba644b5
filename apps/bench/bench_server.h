// The server under test, as `bench serve` and `bench sweep` see it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "bench/load/load_generator.h"
#include "bench/workload/build.h"
#include "bench_output.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace onset {

struct BenchServerOptions {
  std::string backend = "openai";
  std::string base_url;
  std::string host = "127.0.0.1";
  int port = 8000;
  bool insecure = false;
  std::string model;
  std::string served_model_name;
  std::string tokenizer;
  bool skip_tokenizer = false;
  bench::RequestOptions request;  // The parts that flags set directly.
  double request_timeout_s = 6 * 3600;
  int num_warmups = 0;
  double burstiness = 1;
  bench::Targets targets;
  bench::WorkloadOptions workload;
  BenchOutputOptions output;
};

// All but those that set the load, and --goodput.
void add_bench_server_flags(CLI::App& command, BenchServerOptions& options);

// Throws a usage error if the flags make no address.
bench::Url bench_server_url(const BenchServerOptions& options);

struct BenchLoad {
  std::optional<double> request_rate;
  std::optional<int> max_concurrency;
};

// Its functions throw.
class BenchServer {
 public:
  // Connects, learns the model and loads its tokenizer.
  explicit BenchServer(BenchServerOptions options);

  const std::string& model() const { return model_; }
  bench::Workload build_workload(const bench::WorkloadOptions& options) const;
  // Sends `count` requests like the workload's, all at once, and waits for them.
  bench::Run warm_up(const bench::Workload& workload, int count, std::optional<int> max_concurrency);
  bench::LoadOutcome measure(const bench::Workload& workload, const BenchLoad& load, uint64_t seed);

 private:
  std::string find_model();
  void load_text(const std::string& source);
  bench::RequestOptions request_for(const bench::Workload& workload) const;
  bench::LoadOutcome send(const bench::Workload& workload, const BenchLoad& load, uint64_t seed);

  BenchServerOptions options_;
  std::unique_ptr<bench::HttpClient> client_;
  std::string model_;
  std::string tokenizer_id_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::unique_ptr<ChatTemplate> chat_template_;
  std::vector<std::string> warnings_;
};

}  // namespace onset
