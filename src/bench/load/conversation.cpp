#include "bench/load/conversation.h"

#include <algorithm>

#include "base/json.h"
#include "bench/workload/prompt_text.h"
#include "text/chat_template.h"

namespace onset::bench {

bool Conversation::advance(std::string answer, int answer_tokens) {
  if (answers_.size() + 1 == session_->turns.size()) {
    answers_ = std::vector<std::string>();
    return false;
  }
  constexpr int64_t kMostTokens = 1 << 30;
  history_tokens_ = static_cast<int>(
      std::min(int64_t{history_tokens_} + turn().prompt_tokens + answer_tokens, kMostTokens));
  answers_.push_back(std::move(answer));
  return true;
}

Json Conversation::messages() const {
  Json list = Json::array();
  const auto add = [&](const char* role, const std::string& content) {
    list.push_back({{"role", role}, {"content", content}});
  };
  if (!session_->system.empty()) add("system", session_->system);
  for (size_t i = 0; i < answers_.size(); ++i) {
    add("user", session_->turns[i].prompt);
    add("assistant", answers_[i]);
  }
  add("user", turn().prompt);
  return list;
}

std::string Conversation::prompt(const TextTools& tools) const {
  if (session_->system.empty() && session_->turns.size() == 1) return turn().prompt;
  if (tools.chat_template != nullptr) {
    Json list = messages();
    if (tools.chat_template->takes_content_parts()) {
      for (Json& message : list) {
        message["content"] = Json::array({Json{{"type", "text"}, {"text", message["content"]}}});
      }
    }
    return without_added_bos(tools, tools.chat_template->render(list, {}).or_throw());
  }

  // Each prompt starts with the last one and its answer, so a prefix cache can hit.
  std::string text = session_->system.empty() ? "" : session_->system + "\n\n";
  for (size_t i = 0; i < answers_.size(); ++i) {
    text.append(session_->turns[i].prompt).append(answers_[i]).append("\n\n");
  }
  return text + turn().prompt;
}

}  // namespace onset::bench
