// The datasets that need no file.
#include <algorithm>
#include <array>
#include <cmath>

#include "bench/workload/datasets.h"
#include "bench/workload/draws.h"
#include "bench/workload/memory_check.h"
#include "bench/workload/prompt_writer.h"

namespace onset::bench {
namespace {

int draw_length(Draws& draws, int mean, double range_ratio) {
  const auto least = static_cast<int>(std::floor(mean * (1 - range_ratio)));
  const auto most = static_cast<int>(std::ceil(mean * (1 + range_ratio)));
  return draws.between(std::max(least, 1), std::max(most, 1));
}

// Request `number` with a shared prefix. If the prefix has no words, what follows must differ from the start.
Session prefixed_request(PromptWriter& writer, int number, int prefix_number, int prefix_len, int own_len,
                         int output_len) {
  const Passage prefix = writer.opening(prefix_number);
  const Passage own = prefix_len > writer.special_tokens() ? prefix.sequel(number) : writer.opening(number);
  const std::array<PromptWriter::Part, 2> parts = {{{prefix, prefix_len}, {own, prefix_len + own_len}}};
  Session session;
  session.turns.push_back(writer.prompt(parts, output_len));
  return session;
}

Workload fixed_workload(std::vector<Session> sessions, const PromptWriter& writer) {
  Workload workload;
  workload.sessions = std::move(sessions);
  workload.fixed_output_lengths = true;
  writer.add_warnings(workload);
  return workload;
}

}  // namespace

Workload random_workload(const WorkloadOptions& options, const TextTools& tools) {
  const WorkloadOptions::Random& random = options.random;
  const int input_len = options.input_len.value_or(random.input_len);
  const int output_len = options.output_len.value_or(random.output_len);
  require_memory(options.num_prompts, 1.0 * options.num_prompts * (random.prefix_len + input_len));
  PromptWriter writer(tools, options.seed);
  Draws draws(options.seed);
  std::vector<Session> sessions;
  for (int i = 0; i < options.num_prompts; ++i) {
    const int words = draw_length(draws, input_len - writer.special_tokens(), random.range_ratio);
    sessions.push_back(prefixed_request(writer, i, 0, random.prefix_len, words + writer.special_tokens(),
                                        draw_length(draws, output_len, random.range_ratio)));
  }
  return fixed_workload(std::move(sessions), writer);
}

Workload prefix_repetition_workload(const WorkloadOptions& options, const TextTools& tools) {
  const WorkloadOptions::PrefixRepetition& shape = options.prefix_repetition;
  if (options.num_prompts < shape.num_prefixes) {
    fail(ErrorCode::kInvalid,
         "{} prompts cannot use {} prefixes; raise --num-prompts or lower --prefix-repetition-num-prefixes",
         options.num_prompts, shape.num_prefixes);
  }
  require_memory(options.num_prompts, 1.0 * options.num_prompts * (shape.prefix_len + shape.suffix_len));
  PromptWriter writer(tools, options.seed);
  std::vector<Session> sessions;
  for (int i = 0; i < options.num_prompts; ++i) {
    const auto prefix_number = static_cast<int>(int64_t{i} * shape.num_prefixes / options.num_prompts);
    sessions.push_back(prefixed_request(writer, i, prefix_number, shape.prefix_len, shape.suffix_len,
                                        options.output_len.value_or(shape.output_len)));
  }
  if (!options.disable_shuffle) Draws(options.seed).shuffle(sessions);
  return fixed_workload(std::move(sessions), writer);
}

Workload generated_chat_workload(const WorkloadOptions& options, const TextTools& tools) {
  constexpr int kDefaultReplyTokens = 128;
  const WorkloadOptions::MultiTurn& chat = options.multi_turn;
  const int input_len = options.input_len.value_or(chat.input_len);
  const int output_len = options.output_len.value_or(chat.output_len.value_or(kDefaultReplyTokens));
  const double turns = 1.0 * options.num_prompts * chat.num_turns;
  require_memory(turns, turns * input_len + 1.0 * options.num_prompts * chat.system_len);
  PromptWriter writer(tools, options.seed);
  const std::string system =
      writer.later_turn(writer.opening(options.num_prompts), chat.system_len, 0).prompt;
  std::vector<Session> sessions;
  for (int i = 0; i < options.num_prompts; ++i) {
    Session& session = sessions.emplace_back(prefixed_request(writer, i, 0, 0, input_len, output_len));
    session.system = system;
    for (int turn = 1; turn < chat.num_turns; ++turn) {
      session.turns.push_back(writer.later_turn(writer.opening(i).sequel(turn), input_len, output_len));
    }
  }
  return fixed_workload(std::move(sessions), writer);
}

}  // namespace onset::bench
