// The user's own prompts.
#include <utility>

#include "bench/workload/datasets.h"
#include "bench/workload/prompt_text.h"
#include "bench/workload/sampling.h"

namespace onset::bench {
namespace {

const Column kOwnPrompt({"prompt", "text", "question"});
const Column kOwnSystem({"system", "system_prompt"});
const Column kOwnOutput({"output_tokens", "output_length", "output_len", "max_tokens", "max_new_tokens"});

constexpr int kDefaultOutputTokens = 256;
constexpr int kRowsOwnLength = -1;

const std::string& text_of(const Value& value, const Column& column) {
  if (value.kind == Value::Kind::kList || value.kind == Value::Kind::kObject) {
    fail(ErrorCode::kInvalid, "{} is not text; write a string, or use --dataset-name multi_turn for messages",
         column.label);
  }
  return value.text;
}

int output_tokens_of(const Value& record, std::optional<int> asked) {
  if (asked && *asked != kRowsOwnLength) return *asked;
  const Value* own = asked ? &record.at(kOwnOutput) : record.find(kOwnOutput);
  const int tokens = own != nullptr ? as_token_count(*own, kOwnOutput) : kDefaultOutputTokens;
  if (tokens == 0) fail(ErrorCode::kInvalid, "{} is 0; ask for at least one token", kOwnOutput.label);
  return tokens;
}

Session read_own_request(const Value& record, std::optional<int> output_len) {
  const bool is_bare_prompt = record.kind == Value::Kind::kText && !trimmed(record.text).empty();
  const Value* system = record.find(kOwnSystem);
  Session session;
  if (system != nullptr) session.system = text_of(*system, kOwnSystem);
  Turn& turn = session.turns.emplace_back();
  turn.prompt = is_bare_prompt ? record.text : text_of(record.at(kOwnPrompt), kOwnPrompt);
  turn.output_tokens = output_tokens_of(record, output_len);
  return session;
}

}  // namespace

Workload custom_workload(const WorkloadOptions& options, const TextTools& tools) {
  const std::optional<int> output_len = options.output_len ? options.output_len : options.custom.output_len;
  int64_t with_length = 0;
  int64_t without_length = 0;
  const auto check = [&](const Value& record) {
    read_own_request(record, output_len);
    ++(record.find(kOwnOutput) != nullptr ? with_length : without_length);
  };
  const auto convert = [&](const Value& record) {
    Session session = read_own_request(record, output_len);
    Turn& turn = session.turns.front();
    if (tools.chat_template != nullptr) {
      turn.prompt = in_chat_template(tools, turn.prompt, std::exchange(session.system, {}));
    }
    turn.prompt_tokens = count_prompt_tokens(tools, turn.prompt);
    return session;
  };
  Workload workload = sample_file(options, {{kOwnPrompt}, check, convert, "a prompt"});
  if (!output_len && with_length > 0 && without_length > 0) {
    workload.warnings.push_back(
        fmt::format("{} of the dataset's {} records have no output_tokens, and ask for {}", without_length,
                    with_length + without_length, kDefaultOutputTokens));
  }
  return workload;
}

}  // namespace onset::bench
