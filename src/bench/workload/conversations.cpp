// Recorded conversations, in ShareGPT's shape or OpenAI's.
#include <algorithm>

#include "bench/workload/datasets.h"
#include "bench/workload/prompt_text.h"
#include "bench/workload/sampling.h"

namespace onset::bench {
namespace {

const Column kMessages({"conversations", "conversation", "messages"});
const Column kSpeaker({"from", "role"});
const Column kSpeech({"value", "content", "text"});
const Column kCalls({"tool_calls", "function_call"});
const Column kSystemRoles({"system", "developer"});
const Column kUserRoles({"human", "user", "observation", "tool", "function"});

struct Message {
  bool from_user = false;
  std::string text;
};

struct Conversation {
  std::string system;
  std::vector<Message> messages;
};

void add_paragraph(std::string& text, const std::string& paragraph) {
  if (!paragraph.empty()) text += (text.empty() ? "" : "\n\n") + paragraph;
}

std::string speech_of(const Value& message) {
  const bool may_be_silent = message.names(kSpeech) || message.names(kCalls);
  const Value* speech = may_be_silent ? message.find(kSpeech) : &message.at(kSpeech);
  if (speech == nullptr) return {};
  std::string text = speech->text;
  for (const Value& part : speech->items) {
    const Value* part_text = part.find(kSpeech);
    add_paragraph(text, part_text != nullptr ? part_text->text : part.text);
  }
  return text;
}

Conversation read_conversation(const Value& record) {
  const Value& messages = record.at(kMessages);
  const auto is_object = [](const Value& item) { return item.kind == Value::Kind::kObject; };
  if (messages.kind != Value::Kind::kList ||
      !std::all_of(messages.items.begin(), messages.items.end(), is_object)) {
    fail(ErrorCode::kInvalid,
         R"(conversations is not a list of turns; write [{{"from": ..., "value": ...}}])");
  }
  Conversation conversation;
  if (const Value* system = record.find(kSystemRoles)) conversation.system = system->text;
  for (const Value& message : messages.items) {
    const Value* speaker = message.find(kSpeaker);
    const std::string role = speaker != nullptr ? normal_key(speaker->text) : "";
    if (kSystemRoles.matches(role)) {
      if (conversation.messages.empty()) add_paragraph(conversation.system, speech_of(message));
    } else {
      const bool from_user = role.empty() ? conversation.messages.size() % 2 == 0 : kUserRoles.matches(role);
      conversation.messages.push_back({from_user, speech_of(message)});
    }
  }
  return conversation;
}

// Alternates strictly, starting with the user.
std::vector<Message> alternating(const std::vector<Message>& messages) {
  std::vector<Message> merged;
  for (const Message& message : messages) {
    if (message.text.empty() || (merged.empty() && !message.from_user)) continue;
    if (!merged.empty() && merged.back().from_user == message.from_user) {
      add_paragraph(merged.back().text, message.text);
    } else {
      merged.push_back(message);
    }
  }
  return merged;
}

}  // namespace

// The limits are vLLM's. So is taking the first two turns whoever speaks them, and counting BOS in the reply.
Workload sharegpt_workload(const WorkloadOptions& options, const TextTools& tools) {
  constexpr int kLeastTokens = 4;
  constexpr int kMostPromptTokens = 1024;
  constexpr int kMostTotalTokens = 2048;
  const std::optional<int> fixed_len = options.output_len ? options.output_len : options.sharegpt.output_len;
  const auto convert = [&](const Value& record) -> std::optional<Session> {
    std::vector<Message> messages = read_conversation(record).messages;
    if (messages.size() < 2) return std::nullopt;
    const int prompt_tokens = count_prompt_tokens(tools, messages[0].text);
    if (prompt_tokens < kLeastTokens || prompt_tokens > kMostPromptTokens) return std::nullopt;
    const int output_tokens = fixed_len ? *fixed_len : count_prompt_tokens(tools, messages[1].text);
    if (!fixed_len && output_tokens < kLeastTokens) return std::nullopt;
    if (prompt_tokens + output_tokens > kMostTotalTokens) return std::nullopt;
    return Session{{}, {}, {Turn{std::move(messages[0].text), prompt_tokens, output_tokens, {}}}};
  };
  return sample_file(options,
                     {{kMessages},
                      read_conversation,
                      convert,
                      "a prompt of 4 to 1024 tokens and a reply of 4 or more, with 2048 at most in all"});
}

Workload recorded_chat_workload(const WorkloadOptions& options, const TextTools& tools) {
  const WorkloadOptions::MultiTurn& chat = options.multi_turn;
  const std::optional<int> fixed_len = options.output_len ? options.output_len : chat.output_len;
  const auto convert = [&](const Value& record) -> std::optional<Session> {
    Conversation conversation = read_conversation(record);
    std::vector<Message> messages = alternating(conversation.messages);
    const int turns = std::min(static_cast<int>(messages.size() / 2), chat.num_turns);
    if (turns < std::min(chat.num_turns, 2)) return std::nullopt;
    Session session{{}, std::move(conversation.system), {}};
    for (int i = 0; i < turns; ++i) {
      std::string& prompt = messages[2 * i].text;
      const int prompt_tokens = i == 0 ? count_prompt_tokens(tools, prompt) : count_tokens(tools, prompt);
      const int output_tokens = fixed_len ? *fixed_len : count_tokens(tools, messages[2 * i + 1].text);
      session.turns.push_back({std::move(prompt), prompt_tokens, std::max(output_tokens, 1), {}});
    }
    return session;
  };
  return sample_file(options, {{kMessages}, read_conversation, convert, "two user turns with their replies"});
}

}  // namespace onset::bench
