#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "bench/workload/workload.h"

namespace onset::bench {

// A session in progress: its turns so far, with the server's real answers. The session must outlive it.
class Conversation {
 public:
  explicit Conversation(const Session& session) : session_(&session) {}

  // The turn to send next.
  const Turn& turn() const { return session_->turns[answers_.size()]; }
  // Moves on to the next turn. After the last it forgets everything, and returns false.
  bool advance(std::string answer, int answer_tokens);

  Json messages() const;
  // For a server that takes plain text. A lone prompt stays as it is. Throws if the template fails.
  std::string prompt(const TextTools& tools) const;
  // Of the earlier prompts and answers, by our own count.
  int history_tokens() const { return history_tokens_; }

 private:
  const Session* session_;
  std::vector<std::string> answers_;
  int history_tokens_ = 0;
};

}  // namespace onset::bench
