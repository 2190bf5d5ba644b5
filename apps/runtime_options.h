#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace CLI {
class App;
}

namespace onset {

// The flags of every command that loads a model.
struct RuntimeOptions {
  std::string model;  // As typed: a Hub id or a folder.
  std::string revision = "main";
  std::string download_dir;
  std::string tokenizer;
  std::string chat_template;
  std::string load_format = "auto";
  std::string quantization;
  std::string generation_config = "auto";
  std::optional<int> max_model_len;
  int max_num_seqs = 128;
  std::optional<int> max_num_batched_tokens;
  std::optional<int64_t> kv_cache_memory_bytes;
  std::optional<int> threads;
  std::string cpu_isa = "auto";
  std::string log_level = "info";
};

void add_runtime_options(CLI::App& command, RuntimeOptions& options);

}  // namespace onset
