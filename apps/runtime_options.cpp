#include "runtime_options.h"

#include <CLI/CLI.hpp>
#include <map>

namespace onset {
namespace {

CLI::Validator one_of(const std::vector<std::string>& choices) {
  return CLI::IsMember(choices, CLI::ignore_case);
}

// As in vLLM, 8k is 8,000 and 8K is 8,192.
CLI::Validator size_suffixes() {
  const std::map<std::string, int64_t> factors = {{"k", 1000},    {"m", 1000'000}, {"g", 1000'000'000},
                                                  {"K", 1 << 10}, {"M", 1 << 20},  {"G", 1 << 30}};
  return CLI::AsNumberWithUnit(factors, CLI::AsNumberWithUnit::CASE_SENSITIVE).description("");
}

}  // namespace

void add_runtime_options(CLI::App& command, RuntimeOptions& options) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->group("Model options");
  };
  command.add_option("MODEL,--model", options.model, "A Hugging Face model id, or a folder")->required();
  add("--revision", options.revision, "Branch, tag or commit on the Hub")->capture_default_str();
  add("--download-dir", options.download_dir, "Cache folder, if not Hugging Face's standard one");
  add("--tokenizer", options.tokenizer, "Id or folder of the tokenizer, if not MODEL");
  add("--chat-template", options.chat_template,
      "A Jinja file, or a template's text, to use instead of the model's");
  add("--load-format", options.load_format, "dummy makes seeded random weights from config.json")
      ->transform(one_of({"auto", "safetensors", "dummy"}));
  add("-q,--quantization", options.quantization, "Quantise the weights while loading")
      ->transform(one_of({"int8"}));
  add("--generation-config", options.generation_config, "vllm ignores the model's sampling defaults")
      ->transform(one_of({"auto", "vllm"}));
  add("--max-model-len", options.max_model_len,
      "Most tokens of prompt and output; the model's own by default")
      ->transform(size_suffixes())
      ->check(CLI::Range(2, 1 << 24));
  add("--max-num-seqs", options.max_num_seqs, "Most sequences that run at once")
      ->check(CLI::Range(1, 1 << 16))
      ->capture_default_str();
  add("--max-num-batched-tokens", options.max_num_batched_tokens,
      "Most tokens in one step; by default 256, or --max-num-seqs if that is more")
      ->check(CLI::Range(1, 1 << 16));
  add("--kv-cache-memory-bytes", options.kv_cache_memory_bytes,
      "Size of the KV pool, such as 512M or 4G; half of the free memory by default")
      ->transform(size_suffixes())
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 46));
  add("--threads", options.threads, "Compute threads; one per usable core by default")
      ->check(CLI::Range(1, 1024));
  add("--cpu-isa", options.cpu_isa, "Kernels to use; ref is the slow, plain version")
      ->transform(one_of({"auto", "avx512", "avx2", "ref"}));
  command.add_option("--log-level", options.log_level, "Least severe messages to print")
      ->transform(one_of({"debug", "info", "warning", "error"}))
      ->capture_default_str();
}

}  // namespace onset
