// What a benchmark sends. It is built in full before the clock starts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"

namespace onset {
class ChatTemplate;
class Tokenizer;
}  // namespace onset

namespace onset::bench {

struct Turn {
  std::string prompt;     // The new user text only. Always valid UTF-8.
  int prompt_tokens = 0;  // Of that text, by our own count. The server's `usage` overrules it.
  int output_tokens = 0;
  Duration think_time{};  // From the end of the previous turn's reply.
};

// One request, or a conversation whose turns each carry the earlier prompts and the server's real replies.
struct Session {
  std::optional<Duration>
      start;  // From the run's start. Only a trace sets it; otherwise the request rate does.
  std::string system;
  std::vector<Turn> turns;
};

struct Workload {
  std::vector<Session> sessions;
  bool fixed_output_lengths = false;  // The workload means little unless the server ignores end of text.
  std::vector<std::string> warnings;
};

// What turns text into tokens for the model under test. Either may be null: lengths are then estimated.
struct TextTools {
  const Tokenizer* tokenizer = nullptr;
  const ChatTemplate* chat_template = nullptr;  // Null too when the server applies the template itself.
};

}  // namespace onset::bench
