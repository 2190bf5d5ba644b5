#include "workload_flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>

namespace onset {
namespace {

// Adds flags under one heading of the help. Their ranges are checked with the workload.
class DatasetFlags {
 public:
  DatasetFlags(CLI::App& command, const char* heading) : command_(command), heading_(heading) {}

  template <class T>
  CLI::Option* add(const char* name, T& value, const char* help) const {
    return command_.add_option(name, value, help)->group(heading_)->capture_default_str();
  }

  template <class T>
  CLI::Option* add(const char* name, std::optional<T>& value, const char* help) const {
    const auto set = [&value](const T& given) { value = given; };
    return command_.add_option_function<T>(name, set, help)->group(heading_);
  }

  void add_switch(const char* name, bool& value, const char* help) const {
    command_.add_flag(name, value, help)->group(heading_);
  }

 private:
  CLI::App& command_;
  const char* heading_;
};

std::string dataset_spelling(const std::string& typed) {
  std::string name = CLI::detail::to_lower(typed);
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

void add_generated_dataset_flags(CLI::App& command, bench::WorkloadOptions& options) {
  const DatasetFlags flags(command, "Generated datasets (lengths are in tokens)");
  flags.add("--random-input-len", options.random.input_len, "Prompt length, after the prefix");
  flags.add("--random-output-len", options.random.output_len, "Reply length");
  flags.add("--random-prefix-len", options.random.prefix_len, "Length of a prefix that all prompts share");
  flags.add("--random-range-ratio", options.random.range_ratio,
            "Draws each length from length * (1 +- ratio)");
  flags.add("--sonnet-input-len", options.sonnet.input_len, "Prompt length, the prefix included");
  flags.add("--sonnet-output-len", options.sonnet.output_len, "Reply length");
  flags.add("--sonnet-prefix-len", options.sonnet.prefix_len, "Length of the prefix that all prompts share");
  bench::WorkloadOptions::PrefixRepetition& repetition = options.prefix_repetition;
  flags.add("--prefix-repetition-prefix-len", repetition.prefix_len, "Length of each shared prefix");
  flags.add("--prefix-repetition-suffix-len", repetition.suffix_len, "Length of each prompt's own part");
  flags.add("--prefix-repetition-num-prefixes", repetition.num_prefixes, "How many prefixes there are");
  flags.add("--prefix-repetition-output-len", repetition.output_len, "Reply length");
}

void add_multi_turn_flags(CLI::App& command, bench::WorkloadOptions::MultiTurn& chat) {
  const DatasetFlags flags(command, "The multi_turn dataset");
  flags.add("--multi-turn-num-turns", chat.num_turns, "Turns in a conversation; from a file, the most");
  flags.add("--multi-turn-system-len", chat.system_len, "Length of a generated system prompt that all share");
  flags.add("--multi-turn-input-len", chat.input_len, "Length of each generated user turn");
  flags.add("--multi-turn-output-len", chat.output_len, "Reply length; by default 128, or the file's");
  flags.add("--multi-turn-delay-ms", chat.delay_ms, "Pause between a reply and the next turn");
}

void add_trace_flags(CLI::App& command, bench::WorkloadOptions& options) {
  const DatasetFlags flags(command, "Traces (mooncake, azure, timed_trace)");
  bench::WorkloadOptions::TimedTrace& trace = options.timed_trace;
  flags.add_switch("--self-timed,!--no-self-timed", options.self_timed,
                   "Send at the trace's times (the default), or at the request rate");
  flags.add("--trace-time-scale", trace.time_scale, "Multiplies times: 0.5 replays twice as fast");
  flags.add("--trace-input-scale", trace.input_scale, "Multiplies prompt lengths, shared parts alike");
  flags.add("--trace-output-scale", trace.output_scale, "Multiplies reply lengths");
  flags.add("--trace-max-input-len", trace.max_input_len, "Cuts the end off longer prompts")->default_str("");
  flags.add("--trace-max-output-len", trace.max_output_len, "Shortens longer replies")->default_str("");
  flags.add("--timed-trace-chunk-hash-size", trace.chunk_hash_size,
            "Tokens per hash id: 16, or 512 for mooncake");
  flags.add("--timed-trace-sec-multiplier", trace.sec_multiplier,
            "Seconds per unit of a numeric time: 1, or 0.001 for mooncake");
  flags.add("--timed-trace-label-timestamp", trace.label_timestamp, "The file's name for timestamp");
  flags.add("--timed-trace-label-input-length", trace.label_input_length, "The file's name for input_length");
  flags.add("--timed-trace-label-output-length", trace.label_output_length,
            "The file's name for output_length");
  flags.add("--timed-trace-label-hash-ids", trace.label_hash_ids, "The file's name for hash_ids");
}

}  // namespace

void add_workload_flags(CLI::App& command, bench::WorkloadOptions& options) {
  command.parse_complete_callback([&options] {
    const Status status = bench::check_workload_options(options);
    if (!status.ok()) throw CLI::ValidationError(status.error().message);
  });
  const DatasetFlags flags(command, "Workload");
  flags
      .add("--dataset-name", options.dataset_name,
           "random, sharegpt, sonnet, prefix_repetition, multi_turn, custom, mooncake, azure or timed_trace")
      ->transform(dataset_spelling);
  flags.add("--dataset-path", options.dataset_path,
            "The dataset's file: JSON, JSONL or CSV, or text for sonnet");
  flags.add("--num-prompts", options.num_prompts, "How many requests; for multi_turn, conversations");
  flags.add("--seed", options.seed, "Decides the prompts and their arrivals");
  flags.add("--input-len", options.input_len, "Prompt length for random, sonnet and multi_turn");
  flags.add("--output-len", options.output_len, "Reply length for any dataset but a trace");
  flags.add("--sharegpt-output-len", options.sharegpt.output_len,
            "Reply length, if not the recorded reply's");
  flags.add("--custom-output-len", options.custom.output_len,
            "Reply length; by default the row's output_tokens, else 256");
  flags.add_switch("--no-oversample", options.no_oversample,
                   "Send fewer requests rather than repeat a short file");
  flags.add_switch("--disable-shuffle", options.disable_shuffle, "Keep the file's order");
  flags.add_switch("--skip-chat-template,--custom-skip-chat-template", options.skip_chat_template,
                   "Do not put sonnet and custom prompts in the chat template");
  add_generated_dataset_flags(command, options);
  add_multi_turn_flags(command, options.multi_turn);
  add_trace_flags(command, options);
}

}  // namespace onset
